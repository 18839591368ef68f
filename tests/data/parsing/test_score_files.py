"""Files of pair scores."""

import pytest

from fgf import FgfError
from fgf.data.parsing.score_alignment import match_rows
from fgf.data.parsing.score_files import read_scores
from testbed.builders import write_file


@pytest.fixture
def read_text(tmp_path):
    """A function that reads its first argument as a score file."""

    def read(text, column=None, distance=None):
        return read_scores(write_file(tmp_path / "scores.csv", text), None, column, distance)

    return read


@pytest.mark.parametrize(
    ("column", "distance", "expected"),
    [("distance", None, True), ("score", True, True), ("distance", False, False)],
)
def test_table_records_whether_its_scores_were_negated(read_text, column, distance, expected):
    table = read_text(f"label,{column}\n1,0.25\n0,0.75", distance=distance)
    assert table.is_distance is expected
    assert table.scores.tolist() == ([-0.25, -0.75] if expected else [0.25, 0.75])


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        *((name, True) for name in ("dist", "L2_Distance", "cosDist", "DISTANCE", "dist_before")),
        *((name, False) for name in ("distilled", "DistilFace", "with_distractors", "UNDISTORTED")),
    ],
)
def test_only_the_word_distance_negates_a_column(read_text, column, expected):
    assert read_text(f"label,{column}\n1,0.5\n0,0.5").is_distance is expected


@pytest.mark.parametrize(
    "text",
    [
        "al m1 al al/2 0.75\nal m1 bo bo/1 0.25",
        "name1,name2,label,score\nal/1.jpg,al/2.jpg,1,0.75\nal/1.jpg,bo/1.jpg,0,0.25",
        "name1,name2,label,score\nal_1,al_2,1,0.75\nal_1,bo_1,0,0.25",
        "path1,path2,score\nal/1.jpg,al/2.jpg,0.75\nal/1.jpg,bo/1.jpg,0.25",
        "al/1.jpg al/2.jpg 1 0.75\nal/1.jpg bo/1.jpg 0 0.25",
        "file_x,file_y,Decision,cosine\nal_a.jpg,al_b.jpg,Yes,0.75\nal_a.jpg,bo_b.jpg,No,0.25",
        "subject1,subject2,decision,score\nal,al,no,0.75\nal,bo,no,0.25",
        "\tsubject1\tsubject2\tscore\n0\tal\tal\t0.75\n1\tal\tbo\t0.25",
    ],
    ids=["bob_five", "paths", "image_ids", "unlabeled", "headerless", "deepface", "prediction", "pandas_index"],
)
def test_every_dialect_gives_the_same_table(read_text, text):
    table = read_text(text)
    assert table.scores.tolist() == [0.75, 0.25]
    assert table.is_genuine.tolist() == [True, False]
    assert table.subjects.tolist() == [["al", "al"], ["al", "bo"]]


def test_image_names_are_not_subjects_even_if_few_pairs_are_genuine(read_text):
    impostor_rows = [f"{name}/1.jpg,{name * 2}/1.jpg,0,0.25" for name in "abcdefghijklmnopqrstuvwxyz"]
    table = read_text("\n".join(["name1,name2,label,score", "a/1.jpg,b/x.jpg,1,0.75", *impostor_rows]))
    assert table.subjects is None


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (",0.5\n1,0.75\n0,0.25", "line 1: expected 1 for a genuine pair"),
        ("0.5,\n0.75,1\n0.25,0", "line 1: expected 1 for a genuine pair"),
        ("1,\n1,0.75\n0,0.25", "line 1: expected a score"),
        ("#DIV/0!,1\n0.75,1\n0.25,0", "line 1: expected a score, not '#DIV/0!'"),
        ("score,label\n0.75,1\n#DIV/0!,0\n0.25,0", "line 3: expected a score"),
        ("subject1,subject2,label,score\nal,al,0,0.25\nal,bo,1,0.75", "labels contradict the subjects: al and bo"),
        ("decision,score\n1,0.75\n0,0.25", "may be the model's output"),
        ("path1,path2,score\n1.jpg,2.jpg,0.75\n1.jpg,3.jpg,0.25", "has no labels"),
    ],
)
def test_invalid_file_is_rejected_with_its_cause(read_text, text, message):
    with pytest.raises(FgfError, match=message):
        read_text(text)


@pytest.mark.parametrize("text", ["#DIV/0!\n0.5\n0.75", "0.5\n#N/A\n0.75"])
def test_spreadsheet_error_among_bare_scores_is_rejected(tmp_path, text):
    file = write_file(tmp_path / "genuine.txt", text)
    with pytest.raises(FgfError, match="expected a score, not '#"):
        read_scores(file, file, None, None)


@pytest.mark.parametrize(
    ("header", "rows"),
    [
        ("path1,path2,label,score", ["a/1.jpg,a/2.jpg,1,4", "a/1.jpg,b/1.jpg,0,1", "a/2.jpg,b/1.jpg,0,2"]),
        ("pair_id,label,score", ["7,1,4", "8,0,1", "9,0,2"]),
        ("", ["a a a/2 4", "a b b/1 1", "a b b/2 2"]),
    ],
    ids=["paths", "pair_id", "bob"],
)
def test_rows_in_another_order_are_matched(read_text, header, rows):
    reference = read_text("\n".join([header, *rows]))
    table = read_text("\n".join([header, *rows[::-1]]))
    assert match_rows(table, "after", reference, "before").tolist() == [2, 1, 0]


def test_rows_are_matched_across_roots_suffixes_and_sides(read_text):
    reference = read_text("/x/a/1.jpg,/x/a/2.jpg,1,0.9\n/x/a/1.jpg,/x/b/1.jpg,0,0.1")
    table = read_text("b/1.png,a/1.png,0,0.1\na/2.png,a/1.png,1,0.9")
    assert match_rows(table, "after", reference, "before").tolist() == [1, 0]


@pytest.mark.parametrize(
    ("reference_text", "text", "message"),
    [
        ("1,0.9\n0,0.1\n1,0.8\n0,0.2", "0,0.2\n1,0.8\n1,0.9\n0,0.1", "same order, but differ in labels"),
        (
            "a/1.jpg,a/2.jpg,1,0.9\na/1.jpg,b/1.jpg,0,0.1",
            "a/1.jpg,a/2.jpg,1,0.9\na/1.jpg,b/2.jpg,0,0.1",
            "lacks the pair of a/1.jpg and b/1.jpg",
        ),
    ],
)
def test_files_of_other_pairs_are_rejected(read_text, reference_text, text, message):
    with pytest.raises(FgfError, match=message):
        match_rows(read_text(text), "after", read_text(reference_text), "before")
