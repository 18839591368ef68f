"""Joining a table of groups to a benchmark's images."""

import pytest

from fgf import FgfError
from fgf.data.conditions import GroupTable
from testbed.builders import write_file

PATHS = ["1/1.jpg", "1/2.jpg", "2/1.jpg", "2/2.jpg"]


def join_table(directory, text):
    table = GroupTable(write_file(directory / "groups.csv", text))
    conditions = table.get_conditions(PATHS, [[path[0]] for path in PATHS])
    return {attribute: "".join(label or "-" for label in labels) for attribute, labels in conditions.items()}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id,gender\n1,f\n2,m", {"gender": "ffmm"}),
        ("1.0,f\n2.0,m", {"group": "ffmm"}),
        ("1,\n2,m", {"group": "--mm"}),
        ("1,f\n2,m\n1/2.jpg,x", {"group": "fxmm"}),
        ("file,pose\n1,a\n2,b", {"pose": "abab"}),
        ("path,person,gender\n1/1.jpg,1,f\n1/2.jpg,1,f\n2/1.jpg,2,m", {"gender": "ffm-"}),
        ("person,path,mask\n1,1/1.jpg,y\n1,1/2.jpg,n", {"mask": "yn--"}),
        ("path,person,gender\nother/7.jpg,1,f\nother/8.jpg,2,m", {"gender": "ffmm"}),
        (",name,id,gender\n0,Ada,1,f\n1,Bo,2,m", {"gender": "ffmm"}),
    ],
)
def test_subjects_and_images_are_matched_separately(tmp_path, text, expected):
    assert join_table(tmp_path, text) == expected


def test_conflicting_rows_are_rejected(tmp_path):
    with pytest.raises(FgfError, match="two different lines for 1"):
        join_table(tmp_path, "1,f\n1,m")
