"""Find training images that are also in a benchmark, and so would pass for memory of the identity."""

from pathlib import Path

import numpy as np

from fgf.data.benchmark import Benchmark
from fgf.data.duplicates import compute_thumbnails, find_near_duplicates
from fgf.data.face_set import FaceSet
from fgf.data.hashes import UNREADABLE_HASH, compute_image_hashes
from fgf.overlap.subject_table import match_with_aliases

# In a larger dataset, only the benchmark's own subjects are searched for near duplicates.
MAX_FULLY_SEARCHED_IMAGES = 50_000


def find_benchmark_duplicates(faces: FaceSet, hashes: np.ndarray, benchmark: Benchmark, workspace: Path) -> np.ndarray:
    """Return (N, 2) pairs of an index into `faces` and one into `benchmark`. `hashes` are those of `faces`."""
    benchmark_hashes = compute_image_hashes(benchmark.faces, workspace)
    exact_indices = np.flatnonzero(np.isin(hashes, benchmark_hashes) & (hashes != UNREADABLE_HASH))
    order = benchmark_hashes.argsort()
    benchmark_indices = order[np.searchsorted(benchmark_hashes[order], hashes[exact_indices])]
    pairs = [np.stack([exact_indices, benchmark_indices], axis=1)]

    is_candidate = np.ones(len(faces), bool)
    if len(faces) > MAX_FULLY_SEARCHED_IMAGES:
        shared_names = {match.match for match in match_with_aliases(benchmark, faces.identities).values()}
        is_candidate = np.array([name in shared_names for name in faces.identities])[faces.labels]
    is_candidate[exact_indices] = False
    candidates = np.flatnonzero(is_candidate)
    if len(candidates):
        thumbnails = compute_thumbnails(faces.take(candidates), workspace)
        near_pairs = find_near_duplicates(thumbnails, compute_thumbnails(benchmark.faces, workspace))
        pairs.append(np.stack([candidates[near_pairs[:, 0]], near_pairs[:, 1]], axis=1))
    return np.concatenate(pairs)
