"""Checkpoints on a timer and on a signal."""

import shutil
import signal
import sys

import pandas as pd
import pytest
import torch

from fgf.cli import train
from fgf.training.lightning_module import FaceLightningModule
from fgf.utils.tracking import format_gar_key
from testbed.programs import (
    QUIET_OPTIONS,
    TINY_OPTIONS,
    has_same_weights,
    read_wandb_runs,
    start_slurm_ranks,
    start_training,
    train_tiny_stage,
    wait_for_exit,
    wait_until,
)

SIGTERM_EXIT_CODE = 128 + signal.SIGTERM


def read_checkpoint_step(workspace):
    return torch.load(next(workspace.glob("scratch-*/checkpoint.pt")))["global_step"]


def read_gar_curve(stage):
    return pd.read_csv(stage / "metrics.csv")[["step", format_gar_key("all", 3, 0.01)]]


def test_run_resumes_exactly_after_sigkill_and_sigterm(workspace, tmp_path, capsys):
    options = ["stage=scratch", "recipe.steps=140", "trainer.verifications=4"]
    expected_stage = train_tiny_stage(shutil.copytree(workspace, tmp_path / "uninterrupted"), *options)
    stage = workspace / expected_stage.name

    def is_replacing_checkpoint():
        return (stage / "checkpoint.pt").exists() and any(stage.glob(".partial-*checkpoint.pt"))

    process = start_training(*TINY_OPTIONS, *options, "logger=csv", "trainer.checkpoint_seconds=0")
    wait_until(is_replacing_checkpoint, process)
    process.kill()
    wait_for_exit(process, -signal.SIGKILL)

    process = start_training(*TINY_OPTIONS, *options, "trainer.workers=1")
    wait_until(lambda: read_gar_curve(stage).step.max() >= 70, process)
    process.terminate()
    assert "The same command resumes" in wait_for_exit(process, SIGTERM_EXIT_CODE)
    saved_step = read_checkpoint_step(workspace)
    assert saved_step >= 70

    train.main([*TINY_OPTIONS, *options])
    assert f"resuming at step {saved_step}\n" in capsys.readouterr().out
    assert has_same_weights(stage, expected_stage)
    pd.testing.assert_frame_equal(read_gar_curve(stage), read_gar_curve(expected_stage), check_exact=True)
    assert not list(stage.glob(".partial-*"))
    assert not (stage / "checkpoint.pt").exists()
    terminated_run, resumed_run = read_wandb_runs(workspace)
    assert terminated_run["run"].run_id != resumed_run["run"].run_id  # Syncing one would otherwise replace the other.
    assert terminated_run["exits"] == [1]
    assert resumed_run["exits"] == [0]


@pytest.mark.parametrize("signaled_ranks", [[1], [0, 1]], ids=["one_rank", "all_ranks"])
def test_sigterm_to_any_slurm_rank_saves_and_stops_all_ranks(workspace, signaled_ranks):
    options = ["stage=scratch", "recipe.steps=100000", "trainer.checkpoint_seconds=0.5", "trainer.workers=1"]
    processes = start_slurm_ranks(2, *TINY_OPTIONS, *QUIET_OPTIONS, *options)
    wait_until(lambda: any(workspace.glob("scratch-*/checkpoint.pt")), processes[0])
    for rank in signaled_ranks:
        processes[rank].terminate()
    outputs = [wait_for_exit(process, SIGTERM_EXIT_CODE) for process in processes]
    assert f"Stopped at step {read_checkpoint_step(workspace):,}." in outputs[0]


def test_time_limit_signal_saves_before_submitit_requeues_the_job(workspace, monkeypatch):
    def requeue_job(*_):
        sys.exit(f"requeued at step {read_checkpoint_step(workspace)}")

    def send_signal_in_fifth_step(module, batch, batch_index):
        if batch_index == 4:
            signal.raise_signal(signal.SIGUSR2)

    monkeypatch.setenv("SUBMITIT_EXECUTOR", "slurm")
    monkeypatch.setattr(FaceLightningModule, "on_train_batch_start", send_signal_in_fifth_step)
    original_handler = signal.signal(signal.SIGUSR2, requeue_job)
    try:
        with pytest.raises(SystemExit, match=r"^requeued at step 5$"):
            train_tiny_stage(workspace, "stage=scratch")
        assert signal.getsignal(signal.SIGUSR2) is requeue_job
    finally:
        signal.signal(signal.SIGUSR2, original_handler)
