"""Reading a training set's identity names."""

import pytest

from fgf import FgfError
from fgf.overlap.identity_list import read_identity_names
from testbed.builders import write_file


def test_full_msceleb_name_list_requires_trained_ids(tmp_path):
    path = write_file(tmp_path / "Top1M_MidList.Name.tsv", 'm.0a\t"Al Ash"@en\nm.0b\t"Bo Elm"@en\n')
    assert read_identity_names(path, tmp_path) is None
    assert read_identity_names(path, tmp_path, trained_ids=["m.0b"]) == ["Bo Elm"]


def test_mid_name_list_may_have_an_extra_column(tmp_path):
    path = write_file(tmp_path / "names.csv", 'M.0A;Zoé@fr;x\nm.0a;"""Zoë Ash""@EN";checked\nm.0b;Bo Elm\n')
    assert read_identity_names(path, tmp_path) == ["Zoë Ash", "Bo Elm"]


@pytest.mark.parametrize(
    ("text", "message"),
    [("id,name\n", "has no names"), ("Name,Class_ID,Flag\nAl,n000001,0\n", "line 2: expected Class_ID")],
)
def test_malformed_name_list_is_rejected(tmp_path, text, message):
    with pytest.raises(FgfError, match=message):
        read_identity_names(write_file(tmp_path / "names.csv", text), tmp_path)
