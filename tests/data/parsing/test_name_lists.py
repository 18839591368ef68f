"""Name lists, in their published formats and as spreadsheets and editors save them."""

import pytest

from fgf import FgfError
from fgf.data.names import normalize_name
from fgf.data.parsing.name_lists import read_identity_meta, read_name_list
from fgf.data.parsing.text import read_lines
from testbed.builders import IDENTITY_META, write_file


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(IDENTITY_META, id="published"),
        pytest.param(IDENTITY_META.partition("\n")[2], id="no_header"),
        pytest.param(IDENTITY_META.replace("\n", ", 7\r\n"), id="extra_column"),
        pytest.param(IDENTITY_META.replace(', "', '," ""').replace('", ', '""",'), id="escaped_quotes"),
    ],
)
def test_identity_meta_variants(tmp_path, text):
    expected = {"n000001": ("Zoë_Ash,_Jr.", True), "n000002": ("Bo_Elm", False)}
    assert read_identity_meta(write_file(tmp_path / "meta.csv", text)) == expected


def test_real_identity_meta(real_data):
    def read_training_names(file_name):
        metadata = read_identity_meta(real_data / "names" / file_name)
        return {key: normalize_name(name) for key, (name, is_in_training) in metadata.items() if is_in_training}

    published_names = read_training_names("identity_meta.csv")
    assert len(published_names) == 8631
    assert read_training_names("identity_meta.resaved.csv") == published_names
    with pytest.raises(FgfError, match="line 653"):
        read_training_names("identity_meta.damaged.csv")


@pytest.mark.parametrize(
    "content",
    [
        pytest.param("Zoë Ash\nBo Elm, Jr.\nCy\n", id="plain"),
        pytest.param('\ufeffZoë Ash\r\n\r\n"Bo Elm, Jr."\r\nCy', id="bom_and_quotes"),
        pytest.param("Zoë Ash\t3\nBo Elm, Jr.\t1\nCy\t2\n", id="count_column"),
        pytest.param("My list;;\n;;\nID;NAME;Note\n1;Zoë Ash;x\n2;Bo Elm, Jr.;y\n3;Cy;z\n", id="title_and_header"),
        pytest.param("Zoë Ash\nBo Elm, Jr.\nCy\n".encode("utf-16"), id="utf16"),
        pytest.param("Zoë Ash\nBo Elm, Jr.\nCy\n".encode("cp1252"), id="cp1252"),
    ],
)
def test_name_list_variants(tmp_path, content):
    assert read_name_list(write_file(tmp_path / "names.txt", content)) == ["Zoë Ash", "Bo Elm, Jr.", "Cy"]


def test_two_name_columns_without_a_header_are_rejected(tmp_path):
    with pytest.raises(FgfError, match="line 1: both 'Ash' and 'Zoë'"):
        read_name_list(write_file(tmp_path / "names.csv", "Ash,Zoë\nElm,Bo\n"))


@pytest.mark.parametrize(
    "text", ["Name,Surname\nZoë,Ash\n", "id;Last name;First name\n1;Ash;Zoë\n", "name,first,last\nz,Zoë,Ash"]
)
def test_given_and_family_names_are_joined(tmp_path, text):
    assert read_name_list(write_file(tmp_path / "names.csv", text)) == ["Zoë Ash"]


@pytest.mark.parametrize(
    ("name", "encoding"),
    [("Иван Петров", "cp1251"), ("王伟", "gbk"), ("山田太郎", "shift_jis"), ("北野武", "cp932")],
)
def test_other_code_pages_are_rejected_instead_of_misdecoded(tmp_path, name, encoding):
    text = f"Al Ash\n{name}\nBo Elm\n"
    assert read_name_list(write_file(tmp_path / "names.txt", text))[1] == name
    with pytest.raises(FgfError, match="Save it as UTF-8"):
        read_name_list(write_file(tmp_path / "names.txt", text.encode(encoding)))


def test_line_numbers_continue_across_batches_and_line_count_is_limited(tmp_path, monkeypatch):
    path = write_file(tmp_path / "names.txt", "a\r\n\r\nb\rc\n# note\nd")
    monkeypatch.setattr("fgf.data.parsing.text.LINES_PER_STEP", 2)
    assert list(read_lines(path)) == [(1, "a"), (3, "b"), (4, "c"), (6, "d")]
    monkeypatch.setattr("fgf.data.parsing.text.MAX_LINES", 4)
    with pytest.raises(FgfError, match="more than 4 lines"):
        read_name_list(path)
