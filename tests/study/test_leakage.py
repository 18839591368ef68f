"""No image is both trained on and scored."""

import shutil
from pathlib import Path

import pytest

import fgf
from testbed.builders import make_jpeg, write_file
from tests.study.custom_study import create_names, read_holdout_paths, train_scratch_stage

FIRST_NEW_IDENTITY = Path("new", create_names("new", 1)[0])
DUPLICATE_NOTICE = "1 training photographs are also in the benchmark"


@pytest.fixture
def duplicate_image(role_datasets):
    """Copy an image of old/ into new/."""
    shutil.copy(min(Path("old").glob("*/0.jpg")), FIRST_NEW_IDENTITY / "copy.jpg")


def test_duplicate_of_a_benchmark_image_is_excluded_from_training(duplicate_image, capsys):
    stage = train_scratch_stage("benchmark.root=old")
    assert DUPLICATE_NOTICE in capsys.readouterr().out
    assert fgf.load_model(stage).card.lineage[0].images == 12 * 6


def test_large_dataset_is_searched_for_duplicates_and_its_key_covers_every_image(duplicate_image, monkeypatch, capsys):
    for size_limit in (
        "fgf.study.leakage.MAX_FULLY_SEARCHED_IMAGES",
        "fgf.data.face_set.MAX_FULLY_HASHED_IMAGES",
        "fgf.legacy.MAX_FULLY_HASHED_IMAGES",
        "fgf.data.cache.MIN_CACHED_ROWS",
        "fgf.data.hashes.MIN_CACHED_ROWS",
    ):
        monkeypatch.setattr(size_limit, 10)
    monkeypatch.setattr("fgf.data.face_set.FINGERPRINT_SAMPLE_SIZE", 2)

    stage = train_scratch_stage("benchmark.root=old")
    assert DUPLICATE_NOTICE in capsys.readouterr().out
    assert train_scratch_stage("benchmark.root=old") == stage
    write_file(FIRST_NEW_IDENTITY / "3.jpg", make_jpeg(identity=99))
    assert train_scratch_stage("benchmark.root=old") != stage


def test_evaluation_on_the_training_set_scores_only_the_held_out_images(role_datasets):
    evaluation = fgf.evaluate([train_scratch_stage()], "new", bootstrap=0)
    held_out_paths = {path for paths in read_holdout_paths()["new"].values() for path in paths}
    assert set(evaluation.benchmark.paths) == held_out_paths
    assert "27 photographs are left out, because a model was trained on them." in evaluation.notes


def test_evaluation_on_only_training_images_is_rejected(role_datasets):
    stage = train_scratch_stage("benchmark.root=old")
    with pytest.raises(fgf.FgfError, match="was trained on the photographs"):
        fgf.evaluate([stage], "new")
