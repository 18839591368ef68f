"""The datasets behind data=lfw, data.general.download and data=sketches."""

import shutil
from pathlib import Path

import timm
from sklearn.datasets import _lfw

from fgf.cli import evaluate, train
from testbed.builders import make_jpeg, write_file, write_identity_directories
from testbed.programs import QUIET_OPTIONS, train_tiny_stage
from tests.study.custom_study import (
    create_names,
    evaluate_latest_study,
    read_holdout_paths,
    read_table,
    train_custom_stage,
    train_scratch_stage,
)

SHA256_HEX_LENGTH = 64


def test_lfw_is_downloaded_with_scikit_learn_and_a_modified_copy_is_rejected(monkeypatch, run_expecting_error):
    names = create_names("lfw", 24)

    def fetch_lfw_people(data_home, funneled, **_):
        assert not funneled
        assert len(_lfw.ARCHIVE.checksum) == SHA256_HEX_LENGTH  # fgf relies on scikit-learn to verify the archive.
        write_identity_directories(data_home / "lfw_home" / "lfw", names)

    monkeypatch.setattr("sklearn.datasets.fetch_lfw_people", fetch_lfw_people)
    train.main(["data=lfw", "recipe.steps=12", "recipe.batch_size=16", "model.args.width=8", *QUIET_OPTIONS])
    evaluate_latest_study()
    assert set(read_table("overlap").how) == {"lineage"}

    held_out_path = read_holdout_paths()["held-out"][names[0]][0]
    write_file(Path("runs/cache/lfw/lfw_home/lfw", held_out_path), make_jpeg(identity=99))
    assert "has changed since" in run_expecting_error(evaluate)


def test_general_set_can_be_downloaded(role_datasets, monkeypatch):
    def fetch_lfw_people(data_home, **_):
        shutil.copytree("general", data_home / "lfw_home" / "lfw")

    monkeypatch.setattr("sklearn.datasets.fetch_lfw_people", fetch_lfw_people)
    train_scratch_stage("data.general.download=true")
    assert list(read_holdout_paths()) == ["new", "general"]


def test_sketches_study_reuses_the_pretraining_of_the_demo(workspace):
    train_tiny_stage(workspace, "stage=pretrain")
    train_tiny_stage(workspace, "data=sketches", "finetune.steps=2")
    assert len(list(workspace.glob("pretrain-*"))) == 1
    evaluate_latest_study()
    assert set(read_table("results").benchmark) == {"new", "general"}


def test_pretrained_timm_model_needs_no_old_set(role_datasets, monkeypatch):
    create_model = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, pretrained, **options: create_model(name, **options))
    train_custom_stage("model=timm", "model.name=test_resnet", "model.pretrained=true", "model.size=32")
    assert sorted(path.parent.name.split("-")[0] for path in Path("runs").glob("*/stage.json")) == ["finetune", "init"]
