"""Read embeddings from any framework: an .npz file with the arrays `paths` and `embeddings`."""

import zipfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fgf.data.folders import get_path_key, normalize_path
from fgf.errors import FgfError, format_truncated_list

MAX_BYTES = 2**33  # Uncompressed.


def convert_to_embeddings(array: Any, source_name: str) -> Tensor:
    """Convert an (images, dimensions) array or tensor to a CPU tensor: float64 for 64-bit input, and else float32.

    `source_name` identifies the input in error messages.
    """
    if isinstance(array, Tensor):
        array = array.detach().to("cpu", torch.promote_types(array.dtype, torch.float32))
    array = np.asarray(array)
    if array.dtype.kind not in "iuf" or array.ndim != 2:
        raise FgfError(f"{source_name}: embeddings must be numbers, one row an image, not {array.dtype} {array.shape}.")
    dtype = np.float64 if array.itemsize > 4 else np.float32
    return torch.from_numpy(np.require(array, dtype, ["C_CONTIGUOUS", "WRITEABLE"]))


def read_npz(file: Path) -> tuple[list[str], Tensor]:
    """Return the image paths in `file`, and their (images, dimensions) embeddings."""
    try:
        paths, array = _load_arrays(file)
    except Exception as error:  # zipfile, zlib and NumPy each raise their own exception types.
        cause = str(error).rstrip(".")
        if "pickle" in cause:
            cause = "its arrays hold Python objects. Save np.array(paths, dtype=str)"
        raise FgfError(f"Cannot read {file}: {cause}.") from error
    embeddings = convert_to_embeddings(array, str(file))
    if len(paths) != len(embeddings):
        raise FgfError(f"{file} has {len(paths):,} paths but {len(embeddings):,} embeddings.")
    _check_unique_paths(paths, file)
    return paths, embeddings


def find_embedding_rows(requested_paths: Sequence[str], stored_paths: Sequence[str], file: Path) -> list[int]:
    """Return the index in `stored_paths`, which come from `file`, of each of `requested_paths`.

    A path without an exact match is matched by its parent directory and stem, if those are unique in both lists.
    """
    normalized_paths = list(map(normalize_path, stored_paths))
    _check_unique_paths(normalized_paths, file)
    row_by_path = {path: row for row, path in enumerate(normalized_paths)}
    rows = [row_by_path.get(normalize_path(path), -1) for path in requested_paths]
    if -1 in rows:
        rows_by_key = _match_by_path_key(requested_paths, stored_paths)
        rows = [key_row if row < 0 else row for row, key_row in zip(rows, rows_by_key, strict=True)]
    missing_paths = [path for path, row in zip(requested_paths, rows, strict=True) if row < 0]
    if missing_paths:
        example = stored_paths[0] if stored_paths else "nothing"
        raise FgfError(
            f"{file} has no embedding for {format_truncated_list(missing_paths)}. Its paths look like {example}, "
            "and should be relative to the benchmark's root."
        )
    return rows


def _load_arrays(file: Path) -> tuple[list[str], np.ndarray]:
    with zipfile.ZipFile(file) as archive:
        uncompressed_bytes = sum(entry.file_size for entry in archive.infolist())
    if uncompressed_bytes > MAX_BYTES:
        raise ValueError("it unpacks to more than 8 GiB, the limit")
    with np.load(file) as arrays:
        if not {"paths", "embeddings"} <= set(arrays):
            array_names = format_truncated_list(arrays) or "none"
            raise ValueError(f"it needs the arrays paths and embeddings, but has {array_names}")
        paths = arrays["paths"]
        embeddings = arrays["embeddings"]
    paths = np.char.decode(paths, "utf-8") if paths.dtype.kind == "S" else paths.astype(str)
    return paths.ravel().tolist(), embeddings


def _match_by_path_key(requested_paths: Sequence[str], stored_paths: Sequence[str]) -> list[int]:
    """Return the index of the stored path that has each requested path's key, or -1 if there is no unique one."""
    requested_keys = list(map(get_path_key, requested_paths))
    stored_keys = list(map(get_path_key, stored_paths))
    if not any("/" in key for key in requested_keys):  # A flat directory, whose name the stored paths may include.
        stored_keys = [key.rpartition("/")[2] for key in stored_keys]
    max_counts = Counter(stored_keys) | Counter(requested_keys)
    row_by_key = {key: row for row, key in enumerate(stored_keys) if max_counts[key] == 1}
    return [row_by_key.get(key, -1) for key in requested_keys]


def _check_unique_paths(paths: list[str], file: Path) -> None:
    if len(set(paths)) < len(paths):
        duplicates = (path for path, count in Counter(paths).items() if count > 1)
        raise FgfError(f"{file} has more than one embedding for {format_truncated_list(duplicates)}.")
