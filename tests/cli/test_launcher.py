"""Sweeps that a Hydra launcher submits."""

from pathlib import Path

from fgf.cli import train
from fgf.cli.errors import ERROR_EXIT_CODE
from testbed.builders import write_file
from testbed.programs import QUIET_OPTIONS, TINY_OPTIONS, start_training, wait_for_exit

LOCAL_LAUNCHER_CONFIG = """# @package _global_
defaults:
  - override /hydra/launcher: submitit_local
"""
FAILING_SLURM_COMMAND = """#!/bin/sh
echo 'invalid partition specified' >&2
exit 1
"""


def submit_local_sweep(*arguments):
    """Start train.py with submitit's local executor, which runs each job in a subprocess."""
    write_file(Path("my_conf/launcher/local.yaml"), LOCAL_LAUNCHER_CONFIG)
    return start_training("-m", "--config-dir", "my_conf", "launcher=local", *TINY_OPTIONS, *QUIET_OPTIONS, *arguments)


def test_shared_stages_are_submitted_first(workspace):
    wait_for_exit(submit_local_sweep())
    log_files = sorted(workspace.rglob("*_log.out"), key=lambda file: file.stat().st_mtime)
    first_log, second_log = (file.read_text() for file in log_files)
    assert "pretrain: " in first_log
    assert "finetune: " not in first_log
    assert "pretrain: " not in second_log
    assert "finetune: " in second_log


def test_error_of_submitted_ranks_is_reported_by_the_submitting_process():
    two_ranks = ["hydra.launcher.tasks_per_node=2", "+hydra.job.env_set.SLURM_STEP_NUM_TASKS=2"]
    output = wait_for_exit(submit_local_sweep(*two_ranks, "recipe.lr=-1"), ERROR_EXIT_CODE)
    assert "a job of the sweep failed. recipe.lr=-1 is not valid" in output


def test_slurm_launcher_requires_srun(run_expecting_error, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "login node" in run_expecting_error(train, "-m", "launcher=slurm")


def test_error_of_sbatch_is_reported(run_expecting_error, monkeypatch, tmp_path):
    for command in ("srun", "sbatch"):
        write_file(tmp_path / command, FAILING_SLURM_COMMAND).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "invalid partition" in run_expecting_error(train, "-m", "launcher=slurm")
