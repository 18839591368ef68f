"""Decoding text files, and finding a table's header."""

import pytest

from fgf import FgfError
from fgf.data.parsing.text import find_header, read_lines, read_rows
from testbed.builders import make_jpeg, write_file

WESTERN_NAMES = ["Zoë Ash", "José Núñez", "Björk Guðmundsdóttir", "François Œuvray", "Miloš Forman", "Al O\u2019Neil"]
NON_LATIN_NAMES = ["Иван Петров", "王伟", "山田太郎", "Lech Wałęsa"]
ROWS = list(enumerate([["Title"], ["path", "label"], ["a.jpg", "1"], ["b.jpg", "0"]], 1))


def read_encoded_lines(directory, lines, encoding):
    file = write_file(directory / "list.txt", "\r\n".join(lines).encode(encoding))
    return [line for _, line in read_lines(file)]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_western_names_are_decoded_even_alone(tmp_path, encoding):
    for lines in (WESTERN_NAMES, *([name] for name in WESTERN_NAMES)):
        assert read_encoded_lines(tmp_path, lines, encoding) == lines


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_unicode_names_are_decoded_even_alone(tmp_path, encoding):
    for lines in (NON_LATIN_NAMES, *([name] for name in NON_LATIN_NAMES)):
        assert read_encoded_lines(tmp_path, lines, encoding) == lines


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_single_accent_at_the_end_of_a_long_list_is_decoded(tmp_path, encoding):
    lines = [f"n{number:06}/0001_01.jpg" for number in range(2000)] + ["Zoë/1.jpg"]
    assert read_encoded_lines(tmp_path, lines, encoding) == lines


@pytest.mark.parametrize(
    ("names", "encoding"),
    [
        (["Иван Петров", "Ольга Смирнова"], "cp1251"),
        (["王伟", "李娜", "张艺谋"], "gbk"),
        (["山田太郎", "北野武"], "cp932"),
    ],
)
def test_cyrillic_and_cjk_code_pages_are_rejected(tmp_path, names, encoding):
    with pytest.raises(FgfError, match="Save it as UTF-8"):
        read_encoded_lines(tmp_path, names, encoding)


@pytest.mark.parametrize("content", [make_jpeg(), "Al Ash\nBo Elm\n".encode("utf-16-le")], ids=["jpeg", "no_bom"])
def test_binary_content_is_rejected(tmp_path, content):
    with pytest.raises(FgfError, match=r"list\.txt is not .*text"):
        list(read_lines(write_file(tmp_path / "list.txt", content)))


def test_empty_file_has_no_lines(tmp_path):
    assert list(read_lines(write_file(tmp_path / "list.txt", ""))) == []


@pytest.mark.parametrize(
    "predicate",
    [{"is_header": lambda cells: "label" in cells}, {"is_data": lambda cells: cells[0].endswith(".jpg")}],
    ids=["is_header", "is_data"],
)
def test_find_header_skips_the_title_within_max_rows(predicate):
    table = find_header(ROWS, **predicate)
    assert table.header == ["path", "label"]
    assert list(table.rows) == ROWS[2:]
    assert find_header(ROWS, **predicate, max_rows=1) is None


def test_find_header_returns_an_empty_header_if_data_comes_first():
    table = find_header(ROWS[2:], is_data=lambda cells: True)
    assert table.header == []
    assert list(table.rows) == ROWS[2:]


def test_mostly_ascii_list_in_a_cyrillic_code_page_is_read_as_windows_1252(tmp_path):
    lines = [f"n{number:06}/0001_01.jpg" for number in range(2000)] + ["Иван/1.jpg"]
    assert read_encoded_lines(tmp_path, lines, "cp1251")[-1] == "Èâàí/1.jpg"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('a,"x\n\n# y\n",1\nb,z,0', [(1, ["a", "x  # y", "1"]), (5, ["b", "z", "0"])]),
        ('a;"x\ny"\nb;"say ""z""\nw"', [(1, ["a", "x y"]), (3, ["b", 'say "z" w'])]),
        ('a,5" disk\nb,3" disk', [(1, ["a", '5" disk']), (2, ["b", '3" disk'])]),
        ("# note, more\n#note\na,1\n#DIV/0!,0", [(3, ["a", "1"]), (4, ["#DIV/0!", "0"])]),
        ("#,name\n1,Ada", [(1, ["#", "name"]), (2, ["1", "Ada"])]),
        ("#1,Ada\n#2,Bo", [(1, ["#1", "Ada"]), (2, ["#2", "Bo"])]),
        ("Ada\n#Bo", [(1, ["Ada"])]),
        ("\ta\tb\n0\tx\ty", [(1, ["", "a", "b"]), (2, ["0", "x", "y"])]),
        ("\ta\t1\n\tb\t0", [(1, ["a", "1"]), (2, ["b", "0"])]),
    ],
    ids=[
        "newline",
        "last_cell",
        "stray_quote",
        "error",
        "hash_header",
        "hash_ids",
        "one_column",
        "empty_cell",
        "indent",
    ],
)
def test_rows_keep_their_cells_and_line_numbers(tmp_path, text, expected):
    assert list(read_rows(write_file(tmp_path / "table.csv", text))) == expected


def test_row_that_could_be_a_comment_is_rejected(tmp_path):
    with pytest.raises(FgfError, match="line 2: the row that starts with '#b' could be data or a comment"):
        list(read_rows(write_file(tmp_path / "table.csv", "a,1\n#b,2\nc,3")))
