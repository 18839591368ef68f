import pandas as pd
import pytest

from fgf.cli import train
from fgf.utils.tracking import format_gar_key
from testbed.programs import TINY_OPTIONS, read_wandb_runs


def test_sweep_has_one_finished_run_for_each_stage(study):
    runs = read_wandb_runs(study)
    assert sorted(run["run"].job_type for run in runs) == ["evaluate", "finetune", "pretrain", "scratch"]
    assert len({run["run"].run_group for run in runs}) == 1
    for run in runs:
        assert run["exits"] == [0]
        assert list(run["run"].tags) == ["synthetic"]
    runs_by_type = {run["run"].job_type: run for run in runs}
    assert runs_by_type["pretrain"]["config"]["pretrain"]["steps"] == 40

    key = format_gar_key("all", 3, 0.01)
    logged_gars = {row["step"]: row[key] for row in runs_by_type["finetune"]["history"] if key in row}
    metrics = pd.read_csv(next(study.glob("finetune-*/metrics.csv")), index_col="step")
    assert logged_gars == pytest.approx(metrics[key].dropna().to_dict())
    assert min(logged_gars) == 40  # The fine-tune's steps continue from the pretraining's.


def test_diverged_job_is_marked_failed(workspace):
    with pytest.raises(SystemExit) as exit_info:
        train.main([*TINY_OPTIONS, "recipe.optimizer=sgd", "recipe.lr=1e9", "loss=softmax", "trainer.verifications=0"])
    assert exit_info.value.code
    assert [run["exits"] for run in read_wandb_runs(workspace)] == [[1]]
