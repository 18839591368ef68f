"""Lists of paths with numbers."""

import pytest

from fgf import FgfError
from fgf.data.parsing.path_lists import read_numbers_by_path
from testbed.builders import write_file


def test_decimal_commas_are_accepted_among_semicolons(tmp_path):
    file = write_file(tmp_path / "boxes.csv", "a/1.jpg;1,5;-2")
    assert read_numbers_by_path(file, 2, ["a/1.jpg"]).tolist() == [[1.5, -2]]


def test_another_decimal_point_on_the_line_resolves_a_period(tmp_path):
    file = write_file(tmp_path / "boxes.csv", "a/1.jpg;10.125;2.5")
    assert read_numbers_by_path(file, 2, ["a/1.jpg"]).tolist() == [[10.125, 2.5]]


@pytest.mark.parametrize("number", ["1.134", "10.134", "100.134", "-1.134"])
def test_possible_thousands_separator_is_rejected(tmp_path, number):
    file = write_file(tmp_path / "boxes.csv", f"a/1.jpg;{number};2")
    with pytest.raises(FgfError, match=r"line 1: the period in \d+\.134 could be a decimal point or a thousands"):
        read_numbers_by_path(file, 2, ["a/1.jpg"])
