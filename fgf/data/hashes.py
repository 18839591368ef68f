"""Hashes of encoded images, which identify an image in any set."""

import hashlib
from pathlib import Path

import numpy as np

from fgf.data.cache import MIN_CACHED_ROWS, load_or_build_arrays
from fgf.data.face_set import FaceSet, UnreadableImageError
from fgf.utils.console import report_progress
from fgf.utils.filesystem import compute_array_digest, get_stat_signature

UNREADABLE_HASH = 0


def compute_image_hashes(faces: FaceSet, workspace: Path) -> np.ndarray:
    """Return an int64 hash of each image's bytes, or `UNREADABLE_HASH`.

    A large set's hashes are cached in `workspace` until the size or timestamp of one of its files changes.
    """
    if len(faces) < MIN_CACHED_ROWS:
        return _hash_images(faces)
    rows = faces.get_store_rows()
    files = faces.store.get_files(rows)
    if not files:  # The images are in memory.
        return _hash_images(faces)
    signature_hasher = hashlib.sha256()
    with report_progress(f"Checking {faces.source.name} for changes", len(faces)) as advance:
        for file in files:
            signature = get_stat_signature(file) if file.exists() else str(file)
            signature_hasher.update(ascii(signature).encode())
            advance(1)
    key = signature_hasher.hexdigest(), compute_array_digest(rows)
    return load_or_build_arrays(workspace, "hashes", key, lambda: {"hashes": _hash_images(faces)})["hashes"]


def _hash_images(faces: FaceSet) -> np.ndarray:
    def hash_image(index: int) -> int:
        try:
            digest = hashlib.sha256(faces.read_bytes(index)).digest()
        except UnreadableImageError:
            return UNREADABLE_HASH
        return int.from_bytes(digest[:8], "little", signed=True)

    return np.array(faces.map_in_threads(hash_image, range(len(faces))), np.int64)
