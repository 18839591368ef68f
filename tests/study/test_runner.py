"""The runner trains each stage once, for repeated commands and for concurrent jobs."""

import signal
from unittest.mock import Mock

from fgf.cli import train
from fgf.study import runner
from fgf.study import workspace as workspace_module
from testbed.builders import make_jpeg, write_file
from testbed.programs import QUIET_OPTIONS, TINY_OPTIONS, start_training, wait_for_exit, wait_until
from tests.study.custom_study import train_custom_stage


def test_repeated_command_trains_nothing_until_an_image_changes(
    role_datasets, pretrain_stage, tmp_path, monkeypatch, capsys
):
    train_stage = Mock(wraps=runner.train_stage)
    monkeypatch.setattr(runner, "train_stage", train_stage)
    options = [f"init={pretrain_stage}", "data.new.boxes=false", "benchmark.root=old"]  # So new/ is all trained on.
    stage = train_custom_stage(*options)
    assert train_stage.call_count == 1

    assert train_custom_stage(*options) == stage
    assert f"Already finished: {tmp_path / stage}" in capsys.readouterr().out
    assert train_stage.call_count == 1

    assert train_custom_stage(*options, "seed=1") != stage
    assert train_custom_stage(*options) == stage  # It is the study's latest stage again.
    assert train_stage.call_count == 2

    write_file(min(tmp_path.glob("new/*/*.jpg")), make_jpeg(identity=99))
    assert train_custom_stage(*options) != stage
    assert train_stage.call_count == 3


def test_concurrent_sweeps_train_their_shared_stage_once(workspace, monkeypatch, capsys):
    """The other job is suspended during pretraining, until this one has found the stage locked."""
    options = ["-m", *TINY_OPTIONS, *QUIET_OPTIONS, "pretrain.steps=60"]
    other_job = start_training(*options, "strategy=naive")

    def log_and_continue_other_job(message):
        print(message)
        other_job.send_signal(signal.SIGCONT)

    monkeypatch.setattr(workspace_module, "log_message", log_and_continue_other_job)
    wait_until(lambda: any(workspace.glob("pretrain-*/curves.json")), other_job)
    other_job.send_signal(signal.SIGSTOP)
    try:
        train.main([*options, "strategy=l2sp"])
    finally:
        other_job.send_signal(signal.SIGCONT)

    output = capsys.readouterr().out
    assert "Another job is training pretrain-" in output
    output += wait_for_exit(other_job)
    for training_notice in ("pretrain: 432 images", "finetune: ", "finetune-l2sp: "):
        assert output.count(training_notice) == 1
