"""Training on several ranks."""

import shutil

import pandas as pd
import pytest
import torch

from fgf.cli import evaluate, train
from fgf.cli.errors import ERROR_EXIT_CODE
from fgf.training.cluster import LauncherEnvironment
from fgf.training.distributed import DistributedContext
from fgf.utils.tracking import format_gar_key
from testbed.programs import (
    QUIET_OPTIONS,
    TINY_OPTIONS,
    get_latest_stage,
    read_wandb_runs,
    start_slurm_ranks,
    start_training,
    train_tiny_stage,
    wait_for_exit,
)


def mock_gpus(monkeypatch, gpu_count):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: gpu_count)


def test_two_ranks_skip_a_finished_stage_and_log_the_single_process_gar(workspace, demo, tmp_path):
    benchmark = shutil.copytree(demo / "dfw" / "Testing_data", tmp_path / "odd")
    next(benchmark.glob("*/*.jpg")).unlink()  # An odd image count gives the ranks unequal shards.
    options = [f"benchmark.root={benchmark}", "trainer.verifications=1"]
    train_tiny_stage(workspace, "stage=pretrain", *options)

    options += ["stage=pretrain,finetune", "strategy=[replay,distill]", "trainer.devices=2", "trainer.accelerator=cpu"]
    wait_for_exit(start_training("-m", *TINY_OPTIONS, *options))
    assert [(run["run"].job_type, run["exits"]) for run in read_wandb_runs(workspace)] == [("finetune", [0])]

    final_metrics = pd.read_csv(get_latest_stage(workspace) / "metrics.csv").iloc[-1]
    evaluate.main(["out=out", "logger=csv", "report=false", "bootstrap=0"])
    expected = pd.read_csv("out/results.csv").query("model.str.startswith('finetune') and subset == 'all'")
    logged_gars = [final_metrics[format_gar_key("all", 3, far)] for far in expected.far_target]
    assert logged_gars
    assert logged_gars == pytest.approx(expected.gar.tolist())


def test_slurm_ranks_with_different_stages_exit_with_an_error(workspace):
    options = ["-m", *TINY_OPTIONS, *QUIET_OPTIONS, "stage=scratch"]
    processes = start_slurm_ranks(2, *options, get_rank_arguments=lambda rank: [f"seed=0,{rank + 1}"])
    for process in processes:
        assert "different stages" in wait_for_exit(process, ERROR_EXIT_CODE)
    assert len(list(workspace.glob("*/model.safetensors"))) == 1  # The sweep's first job, which has seed 0 on both.


@pytest.mark.parametrize(("gpu_count", "expected_index"), [(1, 0), (4, 3)])
def test_slurm_task_selects_its_gpu_among_the_visible_ones(monkeypatch, gpu_count, expected_index):
    monkeypatch.setenv("SLURM_LOCALID", "3")
    mock_gpus(monkeypatch, gpu_count)
    assert DistributedContext(LauncherEnvironment()).select_device("auto") == torch.device("cuda", expected_index)


def test_more_devices_than_gpus_are_rejected(workspace, run_expecting_error, monkeypatch):
    mock_gpus(monkeypatch, 1)
    message = run_expecting_error(train, *TINY_OPTIONS, "trainer.devices=2")
    assert "needs a GPU for each process, but torch sees 1" in message
