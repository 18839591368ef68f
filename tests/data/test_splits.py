"""Splitting a face set into training, validation and benchmark sets."""

import numpy as np
import pytest

import fgf
from fgf.data.splits import split_general_set, split_holdout, split_identities, split_validation
from testbed.builders import write_file

SEEDS = range(3)


@pytest.fixture(scope="module")
def faces(tmp_path_factory):
    """40 identities with 7 images each. The files are empty, because splitting reads no image."""
    root = tmp_path_factory.mktemp("faces")
    for identity in range(40):
        for image_index in range(7):
            write_file(root / f"Person {identity}" / f"{image_index}.jpg", b"")
    return fgf.open_faces(root)


@pytest.mark.parametrize("seed", SEEDS)
def test_split_identities_gives_disjoint_images_and_four_groups(faces, seed):
    old, new, benchmark = split_identities(faces, seed)
    paths = old.get_paths() + new.get_paths() + benchmark.get_paths()
    assert len(set(paths)) == len(paths)
    assert len(set(old.ids) & set(new.ids)) == 4
    assert len(set(benchmark.ids) - {*old.ids, *new.ids}) == 10


@pytest.mark.parametrize("seed", SEEDS)
def test_split_identities_is_determined_by_the_seed(faces, seed):
    first, repeated, other = (split_identities(faces, value)[2].get_paths() for value in (seed, seed, seed + 1))
    assert repeated == first
    assert other != first


@pytest.mark.parametrize("seed", SEEDS)
def test_split_holdout_excludes_benchmark_images_and_a_quarter_of_identities(faces, seed):
    training, benchmark = split_holdout(faces, seed)
    assert set(training.get_paths()).isdisjoint(benchmark.get_paths())
    assert len(set(benchmark.ids) - set(training.ids)) == 10


@pytest.mark.parametrize("seed", SEEDS)
def test_split_general_set_partitions_the_identities(faces, seed):
    id_sets = [set(split.ids) for split in split_general_set(faces, seed)]
    assert list(map(len, id_sets)) == [8, 8, 24]
    assert len(set().union(*id_sets)) == 40


def test_split_validation_partitions_the_identities(faces):
    training, validation = split_validation(faces)
    assert len(validation.ids) == 10
    assert sorted(training.ids + validation.ids) == faces.ids


def test_too_few_identities_are_rejected(faces):
    with pytest.raises(fgf.FgfError, match=r"has 7 identities with 2 or more images, .* takes 8"):
        split_holdout(faces.take(faces.labels < 7), seed=0)


@pytest.mark.parametrize("image_count", [2, 5, 7])
def test_eight_identities_suffice_for_a_holdout_and_a_validation_set(faces, image_count):
    remainder, _ = split_holdout(faces.take((faces.labels < 8) & (faces.rank_within_identity(0) < image_count)), seed=0)
    training, validation = split_validation(remainder)
    assert (len(training.ids), len(validation.ids)) == (4, 2)
    assert np.bincount(validation.labels).min() >= 2


def test_split_validation_needs_four_identities(faces):
    assert [len(split.ids) for split in split_validation(faces.take(faces.labels < 4))] == [2, 2]
    with pytest.raises(fgf.FgfError, match=r"has 3 identities .* takes 4"):
        split_validation(faces.take(faces.labels < 3))
