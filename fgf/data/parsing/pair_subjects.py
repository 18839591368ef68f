"""Infer the subjects of paired images from their paths, and the labels of pairs that have none."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fgf.data.datasets.directory_layout import infer_identities
from fgf.errors import FgfError

MAX_MISLABELED_FRACTION = 0.05  # Of the genuine pairs, and of the impostor pairs. Published lists have a few.


def infer_subject_names(paths: list[str], pairs: np.ndarray, is_genuine: np.ndarray) -> list[str] | None:
    """Return each path's subject, by the first rule that agrees with `is_genuine`, or None if no rule does.

    `pairs` has (pairs, 2) indices of `paths`.
    """
    for names in _generate_candidate_names(paths):
        _, subjects = np.unique(names, return_inverse=True)
        is_mislabeled = (subjects[pairs[:, 0]] == subjects[pairs[:, 1]]) != is_genuine
        agrees_with_labels = all(
            is_mislabeled[mask].sum() <= MAX_MISLABELED_FRACTION * mask.sum() for mask in (is_genuine, ~is_genuine)
        )
        if all(names) and agrees_with_labels:
            return names
    return None


def infer_pair_labels(file: Path, paths: list[str], pairs: np.ndarray) -> np.ndarray:
    """Return whether both images of each of the unlabeled `pairs` in `file` are in one subject's directory."""
    if all("/" in path for path in paths):
        _, subjects = np.unique(infer_identities(paths), return_inverse=True)
        is_genuine = subjects[pairs[:, 0]] == subjects[pairs[:, 1]]
        if is_genuine.any() and not is_genuine.all():
            return is_genuine
    raise FgfError(
        f"{file} has no labels, and paths such as {paths[0]} do not show which pairs are genuine. Add a column with "
        "the header label: 1 for a genuine pair, and 0 for an impostor pair."
    )


def _generate_candidate_names(paths: list[str]) -> Iterator[list[str]]:
    """Yield each directory level, the file names without a trailing number, and the same without their last word."""
    components = [path.split("/") for path in paths]
    for level in range(min(map(len, components)) - 1):
        yield [parts[level] for parts in components]
    for suffix_pattern in (r"[_ -]*\d*\.\w+$", r"[_ -][^_ -]*$"):
        yield [re.sub(suffix_pattern, "", parts[-1]) for parts in components]
