"""CFP's protocols, from its published lists."""

import pytest


@pytest.fixture
def split_directory(real_data, tmp_path):
    """Protocol/Split in a copy of CFP without images, so that no pair is dropped."""
    (tmp_path / "cfp" / "Data").mkdir(parents=True)
    for path in ("Protocol", "Data/list_name.txt"):
        (tmp_path / "cfp" / path).symlink_to(real_data / "cfp" / path)
    return tmp_path / "cfp/Protocol/Split"


@pytest.mark.parametrize("protocol", ["FP", "FF"])
def test_protocol_has_ten_balanced_folds_of_500_subjects(open_with_options, split_directory, protocol):
    benchmark = open_with_options(pairs=split_directory / protocol)
    assert benchmark.same.reshape(10, 700).sum(axis=1).tolist() == [350] * 10
    first_subjects, second_subjects = benchmark.faces.labels[benchmark.pairs.T]
    assert ((first_subjects == second_subjects) == benchmark.same).all()
    assert len(benchmark.subjects) == 500


def test_file_of_a_fold_selects_that_fold(open_with_options, split_directory):
    assert len(open_with_options(pairs=split_directory / "FP/01/same.txt").pairs) == 700


def test_subjects_are_named(open_with_options, real_data):
    assert "50 Cent" in open_with_options(kind="cfp", root=real_data / "cfp").subjects
