"""W&B runs: the real client, against a mock server on the loopback interface."""

import re
import shlex
import time
from pathlib import Path

import pytest
import wandb

from fgf.cli import train
from fgf.utils.tracking import LoggerSettings, open_wandb_run, select_wandb_mode
from testbed.builders import write_file
from testbed.programs import TINY_OPTIONS, read_wandb_runs


@pytest.mark.parametrize(
    ("option_mode", "environment_mode", "stored_mode", "expected_mode"),
    [
        ("auto", None, "offline", "offline"),
        ("online", "online", "offline", "offline"),
        ("offline", "online", None, "offline"),
        ("online", "offline", "online", "offline"),
        ("offline", None, "disabled", "disabled"),
    ],
)
def test_most_private_mode_takes_precedence(
    wandb_server, tmp_path, monkeypatch, option_mode, environment_mode, stored_mode, expected_mode
):
    if environment_mode:
        monkeypatch.setenv("WANDB_MODE", environment_mode)
    if stored_mode:  # `wandb offline` writes this file.
        write_file(tmp_path / "wandb/settings", f"[default]\nmode = {stored_mode}\n")
    with open_wandb_run(LoggerSettings(wandb=True, mode=option_mode), tmp_path / "runs", synthetic=False) as run:
        assert (run.settings.mode if run else "disabled") == expected_mode
    assert not wandb_server.requests


def test_online_mode_requires_a_login(wandb_server, monkeypatch):
    assert select_wandb_mode(LoggerSettings(wandb=True)) == "online"
    monkeypatch.delenv("WANDB_API_KEY")
    wandb.teardown()
    assert select_wandb_mode(LoggerSettings(wandb=True)) == "offline"


def test_online_run_uses_the_configured_project_and_keeps_its_id(wandb_server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_PROJECT", "from-environment")
    id_file = tmp_path / "wandb_id"
    run_ids = []
    for project, expected_project in [(None, "from-environment"), ("from-option", "from-option")]:
        settings = LoggerSettings(wandb=True, project=project)
        with open_wandb_run(settings, tmp_path, synthetic=False, id_file=id_file) as run:
            assert run.settings.mode == "online"
            assert run.project == expected_project
            run_ids.append(run.id)
    assert run_ids == [id_file.read_text()] * 2


def test_only_the_requested_stage_has_the_run_id_of_a_sweep(wandb_server, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    monkeypatch.setenv("WANDB_RUN_ID", "assigned")
    monkeypatch.setenv("WANDB_TAGS", "mine, too")
    run_ids = []
    for joins_sweep in (False, True, True):  # Pretraining, the fine-tune, and a later run of the same process.
        with open_wandb_run(LoggerSettings(wandb=True), tmp_path, synthetic=True, joins_sweep=joins_sweep) as run:
            assert run.tags == ("mine", "too", "synthetic")
            run_ids.append(run.id)
    assert run_ids[1] == "assigned"
    assert len(set(run_ids)) == 3


def test_unreachable_server_gives_an_offline_run_and_a_sync_command(wandb_server, tmp_path, capsys):
    wandb_server.stop()
    workspace = tmp_path / "my runs"  # The space needs quoting.
    with open_wandb_run(LoggerSettings(wandb=True), workspace, synthetic=False):
        pass
    _, _, run_directory = shlex.split(re.search("wandb sync .*", capsys.readouterr().out)[0])
    assert [run["folder"] for run in read_wandb_runs(workspace)] == [Path(run_directory)]


def test_upload_times_out_in_an_outage_after_the_model_is_saved(wandb_server, workspace, capsys):
    wandb_server.fails_after_run_start = True
    start_time = time.monotonic()
    train.main([*TINY_OPTIONS, "stage=scratch", "trainer.verifications=0"])
    assert time.monotonic() - start_time < 60  # By default, W&B retries for days.
    output = capsys.readouterr().out
    assert output.index("Saved") < output.index("W&B did not take the whole run")
