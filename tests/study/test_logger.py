"""The curves in a stage's metrics.csv."""

from pathlib import Path

import pandas as pd
import pytest

from fgf.utils.tracking import format_gar_key
from tests.study.custom_study import evaluate_latest_study


def read_metrics(stage):
    return pd.read_csv(stage / "metrics.csv", index_col="step")


def test_pretraining_loss_decreases(pretrain_stage):
    losses = read_metrics(pretrain_stage).loss.dropna()
    assert len(losses) > 1
    assert losses.is_monotonic_decreasing


def test_gar_curve_continues_from_pretraining_and_ends_at_the_evaluated_gar(study, pretrain_stage):
    key = format_gar_key("old_only", 3, 0.01)
    curve = read_metrics(next(study.glob("finetune-*")))[key].dropna()
    assert curve.index.tolist() == [40, 60, 80]
    assert curve[40] == read_metrics(pretrain_stage)[key][40]
    results = pd.read_csv(study / "out" / "results.csv").set_index(["model", "subset", "protocol", "far_target"])
    assert curve[80] == pytest.approx(results.gar["finetune", "msceleb_only", 3, 0.01], abs=0.01)


@pytest.mark.usefixtures("skip_figure_rendering")
def test_report_omits_the_curve_of_another_benchmark(study, demo):
    assert (study / "out/report_parts/forgetting_curve.pdf").exists()
    evaluate_latest_study(f"workspace={study}", f"benchmark.root={demo / 'dfw/Training_data'}", "report=true")
    assert Path("out/report.html").exists()
    assert not Path("out/report_parts/forgetting_curve.pdf").exists()
