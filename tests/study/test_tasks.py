"""The subsets, held-out benchmarks and reference faces of a study."""

from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest

import fgf
from fgf.study import runner
from testbed.builders import make_jpeg, write_file, write_identity_directories
from testbed.programs import train_tiny_stage
from tests.study.custom_study import (
    SMALL_MODEL,
    create_names,
    evaluate_latest_study,
    read_holdout_paths,
    read_table,
    train_custom_stage,
    train_scratch_stage,
)


def test_subset_options_are_applied_and_recorded_with_their_seed(workspace, demo):
    excluded_name = fgf.open_faces(demo / "vggface2").identities[-1]
    write_file(Path("excluded.txt"), excluded_name.lower())
    options = ["people=8", "images_per_person=3", "without_benchmark=true", "exclude=excluded.txt"]
    stage = train_tiny_stage(workspace, "stage=scratch", *(f"data.new.{option}" for option in options))

    (training_set,) = fgf.load_model(stage).card.lineage
    assert len(training_set.ids) == 8
    assert training_set.images == 24
    assert training_set.subset["people"] == 8
    assert training_set.subset["seed"] == 0
    assert set(training_set.names).isdisjoint({excluded_name, *fgf.open_faces(demo / "dfw").identities})


@pytest.mark.usefixtures("skip_figure_rendering")
def test_each_dataset_has_an_independent_holdout_and_a_separate_curve(role_datasets):
    train_scratch_stage()
    expected_paths = read_holdout_paths()["new"]
    write_identity_directories(Path("more"), create_names("more", 6), first_identity=70)
    other_datasets = ["data.old.root=old", "data.general.root=general", "benchmarks.more.root=more"]
    stage = train_custom_stage(*SMALL_MODEL, *other_datasets, "trainer.verifications=1")
    assert read_holdout_paths()["new"] == expected_paths

    evaluate_latest_study("fars=[0.01]", "benchmarks.again.root=more", "report=true")
    results = read_table("results")
    assert results.benchmark.unique().tolist() == ["new", "old", "general", "more", "again"]
    gars = results.query("model == 'finetune' and subset == 'all'").set_index("benchmark").gar
    final_metrics = pd.read_csv(stage / "metrics.csv").iloc[-1]
    for name, prefix in {"new": "", "old": "old/", "general": "general/", "more": "more/"}.items():
        assert final_metrics[f"{prefix}gar/all/p3_far1e-2"] == pytest.approx(gars[name])
    assert Path("out/report_parts/general_forgetting_curve.pdf").exists()


def test_holdout_omits_excluded_identities_and_needs_only_two_images_each():
    names = create_names("new", 24)
    write_identity_directories(Path("new"), names, images_per_identity=2)
    write_file(Path("excluded.txt"), "\n".join(names[:12]))
    stage = train_scratch_stage("data.new.exclude=excluded.txt")

    held_out_names = set(read_holdout_paths()["new"])
    trained_names = set(fgf.load_model(stage).card.classes)
    assert len(held_out_names) == 3
    assert len(trained_names) == 9
    assert held_out_names | trained_names == set(names[12:])


def test_unlabeled_general_set_gives_only_reference_faces(role_datasets, monkeypatch):
    for index in range(5):
        write_file(Path(f"unlabeled/{index}.jpg"), make_jpeg(80 + index))
    train_stage = Mock(wraps=runner.train_stage)
    monkeypatch.setattr(runner, "train_stage", train_stage)
    train_scratch_stage("data.general.root=unlabeled")

    data = train_stage.call_args.args[0].data
    assert list(data.benchmarks) == ["new"]
    assert len(data.reference) == 5


def test_model_without_lineage_is_assumed_to_have_trained_on_the_complete_old_set(role_datasets, external_model_file):
    train_custom_stage(f"init={external_model_file}", "data.old.root=old", "data.old.people=3")
    evaluate_latest_study()
    assert len(read_table("overlap").query("benchmark == 'old' and set == 'old'")) == 12
