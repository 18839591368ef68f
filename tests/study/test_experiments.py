"""The `experiment` choices that run on the demo's datasets."""

import json
from pathlib import Path

import pytest

import fgf
from fgf.cli import train
from testbed.programs import QUIET_OPTIONS, TINY_OPTIONS, get_latest_stage
from tests.study.custom_study import evaluate_latest_study, read_table

REMEDY_NAMES = ("distill", "lwf", "l2sp", "ewc", "frozen", "wise", "replay", "generative")


@pytest.mark.usefixtures("skip_figure_rendering")
def test_remedies_experiment_shares_one_pretraining_control_and_upper_bound(workspace, monkeypatch):
    fast_options = ["recipe.steps=4", "strategy.ewc.samples=10", "strategy.generative.iterations=2"]
    train.main(["-m", "experiment=remedies", *TINY_OPTIONS, *QUIET_OPTIONS, *fast_options])
    for stage_name in ("pretrain", "scratch", "joint"):
        assert len(list(workspace.glob(f"{stage_name}-*"))) == 1

    # The remedies are in the report's overview. The benchmark's own panels are slow with this many models.
    monkeypatch.setattr("fgf.report.html.list_benchmark_panels", lambda *_: {})
    evaluate_latest_study("bootstrap=50", "report=true")
    remedies = read_table("remedies")
    assert {f"finetune-{name}" for name in REMEDY_NAMES} <= set(remedies.model)
    assert remedies.model[remedies.upper_bound].tolist() == ["joint"]
    assert "(upper bound)" in Path("out/report.html").read_text()


@pytest.mark.parametrize(
    ("experiment", "stage_name", "loss_name", "has_center_loss"),
    [("ddrnet", "scratch", "softmax", True), ("disguisenet", "finetune", "contrastive", False)],
)
def test_training_experiment_uses_its_loss_and_no_test_subject(
    workspace, demo, experiment, stage_name, loss_name, has_center_loss
):
    options = ["data.people=60", "data.large_benchmark=false", "recipe.steps=2", "recipe.batch_size=8"]
    train.main([f"experiment={experiment}", *options, *QUIET_OPTIONS])
    stage = get_latest_stage(workspace)
    card = fgf.load_model(stage).card
    assert set(card.lineage[-1].names).isdisjoint(fgf.open_faces(demo / "dfw").identities)
    assert card.loss.name == loss_name
    assert (card.loss.centre > 0) == has_center_loss
    assert json.loads((stage / "stage.json").read_text())["stage"] == stage_name


@pytest.mark.parametrize(
    ("experiment", "model_name"),
    [("mira_face", "finetune-pca"), ("aefrl", "pretrain+scratch+finetune"), ("umdnets", "pretrain+scratch+finetune")],
)
def test_evaluation_experiment_adds_a_model_that_is_better_than_chance(study, experiment, model_name):
    far = 0.01  # Random scores have a GAR that equals the FAR.
    evaluate_latest_study(f"experiment={experiment}", f"workspace={study}", f"fars=[{far}]")
    gars = read_table("results").query("subset == 'all' and protocol == 3").set_index("model").gar
    assert gars[model_name] > far
