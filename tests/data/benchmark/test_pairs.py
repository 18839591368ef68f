"""Benchmarks that are lists of pairs."""

import numpy as np
import pytest

import fgf
from fgf.data.conditions import GroupTable
from testbed.builders import make_jpeg, write_file

ADA_1 = "Ada_North/Ada_North_0001.png"
ADA_2 = "Ada_North/Ada_North_0002.png"
BO_1 = "Bo_East/Bo_East_0001.png"


@pytest.fixture
def root(tmp_path):
    for path in (ADA_1, ADA_2, BO_1):
        write_file(tmp_path / "faces" / path, make_jpeg())
    return tmp_path / "faces"


@pytest.mark.parametrize(
    "text",
    [
        "1\nAda_North 1 2\nAda_North 1 Bo_East 1",
        f"{ADA_1} {ADA_2} 1\n{ADA_1} {BO_1} 0",
        f"Our pairs\r\nfirst;second;same\r\n{ADA_1};{ADA_2};TRUE\r\n;;\r\n{ADA_1};{BO_1};FALSE".replace("/", "\\"),
        f"label,note,a,b\n1.0,x,{ADA_1},{ADA_2}\n0.0,x,{ADA_1},{BO_1}",
        f"name same_person\n{ADA_1} 7\n{ADA_2} 7\n{ADA_1} 0\n{BO_1} 0",
        f"{ADA_1}\n{ADA_2}\n{ADA_1}\n{BO_1}",
        f"{ADA_1},{ADA_2}\n{ADA_1},{BO_1}",
        "name1,number1,name2,number2,label\nAda_North,1,Ada_North,2,1\nAda_North,1,Bo_East,1,0",
        "Ada_North 1 2 1\nAda_North 1 Bo_East 1 0",
    ],
    ids=["lfw", "paths", "spreadsheet", "extra_column", "calfw", "sllfw", "unlabeled", "lfw_table", "lfw_labeled"],
)
def test_every_format_gives_the_same_pairs(open_with_options, root, tmp_path, text):
    benchmark = open_with_options(root=root, pairs=write_file(tmp_path / "list.txt", text))
    assert np.array(benchmark.paths)[benchmark.pairs].tolist() == [[ADA_1, ADA_2], [ADA_1, BO_1]]
    assert benchmark.same.tolist() == [True, False]
    assert benchmark.subjects == ["Ada_North", "Bo_East"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("3\nAda_North 1 2", "should have 6"),
        ("5,1\n8,4", "For CFP's lists"),
        (f"{ADA_1} 1\n{ADA_2} 1\n{ADA_1} 0", "last pair has one"),
        (f"{ADA_1} 1\n{ADA_2} 0", "line 2: the two lines of a pair have different labels"),
        (f"{ADA_1} {ADA_2} 1\n{ADA_1} {BO_1} maybe", "line 2: expected two paths, and 1 or 0"),
        (f"{ADA_1},{ADA_2},\n{ADA_1},{BO_1},0", "line 1: expected two paths, and 1 or 0"),
        (f"{ADA_1}\n{ADA_2} 1\n{ADA_1} 0\n{BO_1} 0", "line 1: expected a path and a label"),
        ("Ada_North,1,Ada_North,2,\nAda_North,1,Bo_East,1,0", "line 1: expected .* and 1 or 0"),
        ("1.jpg 2.jpg\n1.jpg 3.jpg", "has no labels"),
        (f"../{ADA_1} {ADA_2} 1", "leaves the dataset's root"),
        ("Cy_West 1 2", "lacks the images"),
    ],
)
def test_invalid_list_is_rejected_with_its_cause(open_with_options, root, tmp_path, text, message):
    with pytest.raises(fgf.FgfError, match=message):
        open_with_options(root=root, pairs=write_file(tmp_path / "list.txt", text))


def test_images_are_found_in_the_only_split_and_missing_ones_are_private(open_with_options, tmp_path):
    for path in (ADA_1, ADA_2):
        write_file(tmp_path / "download/test" / path, make_jpeg())
    file = write_file(tmp_path / "list.txt", f"{ADA_1} {ADA_2} 1\n{ADA_1} {BO_1} 0")
    (note,) = open_with_options(root=tmp_path / "download", pairs=file).notes
    assert BO_1 in note
    assert note.anonymous.endswith("The others lack an image.")


def test_list_without_names_gets_its_subjects_from_genuine_pairs(open_with_options, tmp_path):
    file = write_file(tmp_path / "list.txt", "x/1.jpg x/2.jpg 1\nx/2.jpg x/3.jpg 1\nx/3.jpg x/4.jpg 0")
    benchmark = open_with_options(pairs=file)
    assert benchmark.faces.labels.tolist() == [0, 0, 0, 1]
    assert not benchmark.has_ids


@pytest.mark.parametrize("file", ["lfw_pairs.txt", "pair_lists/lfw_test_pair.txt", "pair_lists/pairs_CPLFW.txt"])
def test_real_list_has_ten_balanced_folds_and_named_subjects(open_with_options, real_data, file):
    benchmark = open_with_options(pairs=real_data / file)
    assert benchmark.same.reshape(10, 600).sum(axis=1).tolist() == [300] * 10
    assert "Tony_Blair" in benchmark.subjects
    if file == "lfw_pairs.txt":
        assert benchmark.paths[benchmark.pairs[0, 1]] == "Abel_Pacheco/Abel_Pacheco_0004.jpg"


def test_pairs_with_missing_images_are_dropped_with_a_note(open_with_options, real_data):
    benchmark = open_with_options(root=real_data / "lfw", pairs=real_data / "lfw_pairs.txt")
    assert f"Only {len(benchmark.pairs):,} of the list's 6,000" in benchmark.notes[0]
    assert not benchmark.is_complete
    assert all((real_data / "lfw" / path).exists() for path in benchmark.paths)


def test_mfr2_opens_with_its_pairs_and_mask_labels(open_with_options, real_data):
    benchmark = open_with_options(kind="pairs", root=real_data / "mfr2")
    assert len(benchmark.pairs) == 848
    assert benchmark.notes == ()
    table = GroupTable(real_data / "mfr2" / "mfr2_labels.txt")
    labels = table.get_conditions(benchmark.paths, [()] * len(benchmark.paths))["group"]
    assert labels[benchmark.paths.index("AdrianDunbar/AdrianDunbar_0002.png")] == "no-mask"
    assert all(labels)
