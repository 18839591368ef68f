"""A cache of memory-mapped arrays in the workspace."""

import json
import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from pathlib import Path

import numpy as np
from filelock import FileLock

from fgf.utils.filesystem import compute_digest, write_atomically, write_text

VERSION = 2  # Part of every key. Increment it when the same key would give other arrays.
MIN_CACHED_ROWS = 20_000  # A smaller index is rebuilt as fast as it is read.

type Arrays = dict[str, np.ndarray]


def load_or_build_arrays(
    workspace: Path, kind: str, key: object, build: Callable[[], Arrays], always: bool = False
) -> Arrays:
    """Return the arrays cached for `key`, or else call `build` and cache its result, unless `workspace` is read-only.

    Args:
        workspace: The directory that contains `cache/`.
        kind: The prefix of the entry's directory name.
        key: JSON-like values that determine the arrays.
        build: Computes the arrays.
        always: Cache the result even if its first array has fewer than `MIN_CACHED_ROWS` rows.
    """
    directory = workspace / "cache" / f"{kind}-{compute_digest(VERSION, key)}"
    if arrays := _read_entry(directory):
        return arrays
    if not _is_writable(directory):
        return build()
    # The lock makes concurrent jobs build an entry once. It is skipped if there is no cache directory yet, so that
    # opening a small set creates no workspace.
    with FileLock(directory.with_suffix(".lock")) if directory.parent.is_dir() else nullcontext():
        if arrays := _read_entry(directory):
            return arrays
        arrays = build()
        if not always and len(next(iter(arrays.values()))) < MIN_CACHED_ROWS:
            return arrays
        _write_entry(directory, arrays)
    return _read_entry(directory)


def _is_writable(directory: Path) -> bool:
    """Return whether this process may write to `directory`, or create it."""
    existing_directory = next(path for path in (directory, *directory.absolute().parents) if path.exists())
    return os.access(existing_directory, os.W_OK, effective_ids=os.access in os.supports_effective_ids)


def _write_entry(directory: Path, arrays: Arrays) -> None:
    for name, array in arrays.items():
        with write_atomically(directory / f"{name}.npy") as temporary_path:
            np.save(temporary_path, array)
    write_text(directory / "contents.json", json.dumps(list(arrays)))  # Written last: it marks a complete entry.


def _read_entry(directory: Path) -> Arrays:
    """Return the entry's arrays, or an empty dict if it is missing or corrupt."""
    with suppress(OSError, ValueError, EOFError):
        names = json.loads((directory / "contents.json").read_bytes())
        return {name: np.asarray(np.load(directory / f"{name}.npy", mmap_mode="c")) for name in names}
    return {}
