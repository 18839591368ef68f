"""Path validation, digests and atomic writes."""

import errno

import pytest

from fgf import FgfError
from fgf.utils.filesystem import compute_digest, require_existing_path, write_atomically, write_text


def test_missing_path_error_suggests_a_similar_name(tmp_path):
    write_text(tmp_path / "pairs.txt", "")
    with pytest.raises(FgfError, match=r"pair\.txt does not exist\. Did you mean pairs\.txt\?"):
        require_existing_path(tmp_path / "pair.txt")


def test_digest_ignores_key_order_but_not_values():
    assert compute_digest({"a": 1, "b": 2}) == compute_digest({"b": 2, "a": 1}) != compute_digest({"a": 2, "b": 1})


def test_failed_write_keeps_the_old_content_and_leaves_no_temporary_file(tmp_path):
    path = tmp_path / "results.csv"
    write_text(path, "old")
    with pytest.raises(OSError, match="the disk is full"), write_atomically(path) as temporary_path:
        temporary_path.write_text("partial")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]
