"""Determining which directory level is the identity."""

from string import ascii_uppercase

import pytest

import fgf
from fgf import FgfError
from fgf.data.benchmark import BenchmarkSettings, open_benchmark
from testbed.builders import write_file, write_identity_directories


def test_two_unnamed_splits_are_rejected_as_ambiguous(tmp_path):
    for split in ("a", "b"):
        write_identity_directories(tmp_path / "set" / split, ["x", "y"], 1)
    with pytest.raises(FgfError, match="either level could be the identities"):
        fgf.open_faces(tmp_path / "set")


def test_groups_of_identities_are_rejected_unless_subfolders_is_set(tmp_path):
    for group in "abcd":
        write_identity_directories(tmp_path / "set" / group, [group * 2, group * 3], 1)
    with pytest.raises(FgfError, match="subfolders=true"):
        fgf.open_faces(tmp_path / "set")
    assert fgf.open_faces(tmp_path / "set", subfolders=True).ids == list("abcd")


@pytest.mark.parametrize(
    ("splits", "benchmark_split"),
    [(["train", "test"], "test"), (["train", "val"], "val"), (["Train", "val", "test"], "test")],
)
def test_benchmark_opens_the_test_split_and_training_opens_the_train_split(tmp_path, splits, benchmark_split):
    for split in splits:
        write_identity_directories(tmp_path / "set" / split, ["x", "y"], 1)
    assert open_benchmark(BenchmarkSettings(root=tmp_path / "set"), tmp_path).faces.source.name == benchmark_split
    assert fgf.open_faces(tmp_path / "set").source.name == splits[0]


def write_empty_images(root, directories):
    for directory in directories:
        write_file(root / directory / "1.jpg", b"")
    return root


@pytest.mark.parametrize(
    "directories",
    [
        [f"{letter}/{letter}{ending}" for letter in ascii_uppercase for ending in ("da", "nn")],
        [f"{letter}land/{letter}da_{surname}" for letter in ascii_uppercase for surname in ("Ash", "Elm")],
        [f"batch_{batch}/{batch}{index}" for batch in range(20) for index in range(2)],
        ["docs", "images/Ada", "images/Bo", "images/Cy"],
        ["men", "men/Bo", "men/Cy", "women", "women/Ada", "women/Di"],
    ],
    ids=["initials", "countries", "batches", "figure", "cover_images"],
)
def test_root_one_level_too_high_is_rejected(tmp_path, directories):
    with pytest.raises(FgfError, match="either level could be the identities"):
        fgf.open_faces(write_empty_images(tmp_path / "set", directories))


@pytest.mark.parametrize("name_format", ["{}da_Ash", "id{1:05}", "{}da"])
def test_videos_of_many_identities_are_accepted(tmp_path, name_format):
    names = [name_format.format(letter, index) for index, letter in enumerate(ascii_uppercase)]
    directories = [f"{name}/video{index}{clip}" for index, name in enumerate(names) for clip in range(2)]
    assert fgf.open_faces(write_empty_images(tmp_path / "set", directories)).ids == names


@pytest.mark.parametrize("identity_count", [3, 30])
@pytest.mark.parametrize("stray_name", ["train", "Test", "unsorted"])
def test_unlabeled_directory_beside_identities_is_rejected(tmp_path, identity_count, stray_name):
    root = write_empty_images(tmp_path / "set", [stray_name, *(f"s{index}" for index in range(identity_count))])
    with pytest.raises(FgfError, match=f"has {stray_name}/ beside the identities"):
        fgf.open_faces(root)
    assert len(fgf.open_faces(root, subfolders=True).ids) == identity_count + 1


def test_given_names_are_not_splits(tmp_path):
    assert fgf.open_faces(write_empty_images(tmp_path / "set", ["Ada", "Dev", "Val"])).ids == ["Ada", "Dev", "Val"]


def test_benchmark_needs_no_train_split(tmp_path):
    root = write_empty_images(tmp_path / "set", ["test/Ada", "test/Bo"])
    assert open_benchmark(BenchmarkSettings(root=root), tmp_path).subjects == ["Ada", "Bo"]
