"""The cache of arrays in the workspace."""

import os
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from fgf.data.cache import load_or_build_arrays

NOBODY_USER_ID = 65534


@contextmanager
def make_read_only(directory):
    """Remove write permission from `directory`, and run as a user to whom permissions apply."""
    user_id = os.geteuid()
    Path().chmod(0o755)
    directory.chmod(0o555)
    os.seteuid(user_id or NOBODY_USER_ID)
    try:
        yield
    finally:
        os.seteuid(user_id)
        directory.chmod(0o755)


@pytest.mark.skipif(os.name != "posix", reason="It needs POSIX permissions")
@pytest.mark.parametrize("always", [False, True])
def test_read_only_workspace_serves_its_entries_and_builds_others_in_memory(always):
    def get_values(key, values, always):
        arrays = load_or_build_arrays(Path("runs"), "test", key, lambda: {"values": np.array(values)}, always)
        return arrays["values"].tolist()

    get_values("cached", [1], always=True)
    initial_files = set(Path("runs").rglob("*"))
    with make_read_only(Path("runs/cache")):
        assert get_values("cached", [2], always) == [1]
        assert get_values("missing", [3], always) == [3]
    assert set(Path("runs").rglob("*")) == initial_files
