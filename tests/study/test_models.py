"""How an evaluation names, pairs and pools the stages of a study."""

import shutil

import pytest

from fgf.cli import train
from testbed.programs import QUIET_OPTIONS, TINY_OPTIONS, train_tiny_stage
from tests.study.custom_study import WORKSPACE, evaluate_latest_study, read_table


@pytest.mark.usefixtures("skip_figure_rendering")
def test_stages_of_a_sweep_are_named_paired_by_seed_and_pooled(workspace):
    train.main(["-m", *TINY_OPTIONS, *QUIET_OPTIONS, "stage=finetune,scratch", "strategy=naive,distill", "seed=0,1"])
    train_tiny_stage(workspace, "strategy=distill", "strategy.distill.strength=0.5")
    stage_names = sorted(file.parent.name.partition("-")[0] for file in workspace.glob("*/model.safetensors"))
    assert stage_names == ["finetune"] * 5 + ["pretrain"] * 2 + ["scratch"] * 2

    evaluate_latest_study("bootstrap=50", "report=true")
    operating_point = "protocol == 3 and far_target == 0.01"
    gars = read_table("results").query(f"{operating_point} and subset == 'all'").set_index("model").gar
    contrasts = read_table("contrasts").query(f"{operating_point} and quantity == 'change_all'")
    changes = contrasts.set_index("model").estimate
    assert {"pretrain", "scratch-s1", "finetune-s1", "finetune-distill-strength=0.5"} <= set(gars.index)
    assert changes["finetune-s1"] == pytest.approx(gars["finetune-s1"] - gars["pretrain-s1"])
    assert changes["finetune-pooled"] == pytest.approx((changes["finetune"] + changes["finetune-s1"]) / 2)
    assert len(read_table("remedies")) == 3


@pytest.mark.usefixtures("skip_figure_rendering")
def test_contrasts_with_the_control_pool_only_the_seeds_that_have_one(study, capsys):
    shutil.copytree(study, WORKSPACE, ignore=shutil.ignore_patterns("wandb", "out"))
    train_tiny_stage(WORKSPACE, "recipe.steps=40", "seed=1")
    evaluate_latest_study("bootstrap=50", "far=0.1", "report=true")
    assert "rest on 1 of the 2 seeds" in " ".join(capsys.readouterr().out.split())
    acquired = read_table("contrasts").query("protocol == 3 and far_target == 0.1 and quantity == 'acquired'")
    assert acquired.model.tolist() == ["finetune", "finetune-pooled"]
    assert acquired.estimate.nunique() == 1
