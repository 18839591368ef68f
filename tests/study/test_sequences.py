"""data.sequence: several datasets that are learnt in turn."""

import shutil
from pathlib import Path

import pytest

import fgf
from fgf.cli import train
from fgf.study.workspace import StageRecord
from testbed.programs import get_latest_stage
from tests.study.custom_study import WORKSPACE, evaluate_latest_study, read_table


def test_continual_measures_follow_from_the_gar_matrix(finetune_options, custom_datasets):
    sequence = f"data.sequence=[{custom_datasets / 'first'},{{root:{custom_datasets / 'second'},name:later}}]"
    train.main(["-m", *finetune_options, sequence, "stage=joint,finetune", "strategy=nullspace", "joint.steps=10"])
    assert fgf.load_model(get_latest_stage(WORKSPACE)).covariances
    evaluate_latest_study("bootstrap=100", "report=true")

    matrix = read_table("matrix").query("model == 'finetune-nullspace-later'")
    gars = matrix.pivot(index="stage", columns="benchmark", values="gar")
    assert list(gars) == ["first", "general", "later"]
    assert len(gars) == 3  # The initial model, and the model after each dataset.
    first = gars["first"]
    later = gars["later"]
    expected = {
        "average": (first[2] + later[2]) / 2,
        "gain": (first[2] + later[2] - first[0] - later[0]) / 2,
        "backward_transfer": first[2] - first[1],
        "forward_transfer": later[1] - later[0],
        "forgetting": first[1] - first[2],
    }
    measures = read_table("continual")
    assert measures.query("model != 'joint'").set_index("quantity").estimate.to_dict() == pytest.approx(expected)
    assert measures.query("model == 'joint'").quantity.tolist() == ["average", "gain"]
    assert (measures.low < measures.high).all()
    assert Path("out/report_parts/sequence_1.pdf").exists()


def test_auto_tries_only_its_most_constrained_strategies_on_each_dataset(finetune_options, custom_datasets):
    sequence = f"data.sequence=[{custom_datasets / 'first'},{custom_datasets / 'second'}]"
    train.main([*finetune_options, sequence, "strategy=auto", "budget=0.2", "finetune.steps=3"])
    records = [StageRecord.read(file) for file in WORKSPACE.glob("trial-*/stage.json")]
    assert [record.settings["nullspace"]["damping"] for record in records] == [0.01, 0.01]


def test_subjects_that_two_datasets_share_are_reported(finetune_options, custom_datasets, capsys):
    shutil.copytree(custom_datasets / "first", "again")
    sequence = f"data.sequence=[{custom_datasets / 'first'},again]"
    train.main([*finetune_options, sequence, "strategy=naive", "finetune.steps=1"])
    assert "test subjects of again are also trained on in first" in capsys.readouterr().out


def test_dataset_with_a_reserved_name_is_rejected(finetune_options, custom_datasets, run_expecting_error):
    message = run_expecting_error(train, *finetune_options, f"data.sequence=[{custom_datasets / 'general'}]")
    assert "The name general is taken" in message
