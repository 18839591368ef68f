"""Match the rows of two score files that list the same pairs, possibly in different orders."""

import numpy as np

from fgf.data.datasets.directory_layout import count_common_directories
from fgf.data.folders import is_image
from fgf.data.parsing.score_files import ImagePairs, ScoreTable
from fgf.errors import FgfError


def match_rows(table: ScoreTable, name: str, reference: ScoreTable, reference_name: str) -> np.ndarray:
    """Return, for each pair of `reference`, its row in `table`. The names identify the tables in error messages.

    Rows are matched by their images, or else by their pairs' names, or else by their order within each label.
    """
    counts = np.bincount(table.is_genuine)
    expected_counts = np.bincount(reference.is_genuine)
    if not np.array_equal(counts, expected_counts):
        raise FgfError(
            f"{name} has {counts[1]:,} genuine and {counts[0]:,} impostor scores, but {reference_name} has "
            f"{expected_counts[1]:,} and {expected_counts[0]:,}. Score files must be of the same pairs."
        )
    if table.images and reference.images:
        return _match_by_images(table, name, reference, reference_name)
    if table.pair_ids is not None and reference.pair_ids is not None:
        rows = _match_sorted_keys([table.pair_ids, table.is_genuine], [reference.pair_ids, reference.is_genuine])
        if np.array_equal(table.pair_ids[rows], reference.pair_ids):
            return rows
    rows = _match_sorted_keys([table.is_genuine], [reference.is_genuine])
    if column_name := _find_differing_column(table, rows, reference):
        raise FgfError(
            f"{name} and {reference_name} must list the same pairs in the same order, but differ in {column_name}. "
            "Sort them alike, or add the columns path1 and path2 to both."
        )
    return rows


def _match_sorted_keys(keys: list[np.ndarray], reference_keys: list[np.ndarray]) -> np.ndarray:
    """Return the row that has the same index in sorted order as each reference row. Ties keep their order."""
    rows = np.empty(len(keys[0]), np.int64)
    rows[np.lexsort(reference_keys)] = np.lexsort(keys)
    return rows


def _match_by_images(table: ScoreTable, name: str, reference: ScoreTable, reference_name: str) -> np.ndarray:
    assert table.images and reference.images
    _, codes = np.unique(_get_image_keys(table.images) + _get_image_keys(reference.images), return_inverse=True)
    image_codes, reference_codes = np.split(codes, [len(table.images.paths)])
    pairs = np.sort(image_codes[table.images.indices], axis=1)
    reference_pairs = np.sort(reference_codes[reference.images.indices], axis=1)
    keys = np.column_stack([pairs, table.is_genuine])
    reference_keys = np.column_stack([reference_pairs, reference.is_genuine])
    rows = _match_sorted_keys(list(keys.T), list(reference_keys.T))
    if np.array_equal(keys[rows], reference_keys):
        return rows
    known_keys = set(map(tuple, keys.tolist()))
    missing_row = next((row for row, key in enumerate(reference_keys.tolist()) if tuple(key) not in known_keys), None)
    cause = "repeats other pairs"
    if missing_row is not None:
        first, second = (reference.images.paths[index] for index in reference.images.indices[missing_row])
        cause = f"lacks the pair of {first} and {second}, or labels it differently"
    raise FgfError(f"{name} must list the same pairs as {reference_name}, but {cause}.")


def _get_image_keys(images: ImagePairs) -> list[str]:
    """Return the paths without their common directory and their suffix, in which two copies of a set may differ."""
    components = [(path.rpartition(".")[0] if is_image(path) else path).split("/") for path in images.paths]
    prefix_length = count_common_directories(components)
    return ["/".join(parts[prefix_length:]) for parts in components]


def _find_differing_column(table: ScoreTable, rows: np.ndarray, reference: ScoreTable) -> str | None:
    """Return the name of a column which shows that `rows` of `table` are not the pairs of `reference`, or None."""
    columns = [("subjects", table.subjects, reference.subjects)]
    columns += [(name, table.groups.get(name), labels) for name, labels in reference.groups.items()]
    for name, actual, expected in columns:
        if actual is not None and expected is not None and not np.array_equal(actual[rows], expected):
            return name
    # A file may be sorted by label, but two files that both mix the labels must do so alike.
    has_mixed_labels = all(np.count_nonzero(np.diff(each.is_genuine)) > 1 for each in (table, reference))
    return "labels" if has_mixed_labels and not np.array_equal(table.is_genuine, reference.is_genuine) else None
