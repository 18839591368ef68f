"""Parse lists of image pairs, in the formats of LFW, CALFW and CPLFW, or as two paths and an optional label."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fgf.data.folders import is_image, normalize_path
from fgf.data.parsing.pair_subjects import infer_pair_labels
from fgf.data.parsing.path_lists import require_relative_path
from fgf.data.parsing.text import Row, find_header, find_label_column, read_lines, read_rows
from fgf.errors import FgfError
from fgf.metrics.pair_labels import parse_pair_label
from fgf.metrics.tenfold import FOLD_COUNT

SUPPORTED_FORMATS = (
    "'name i j' or 'name i name j' as in LFW; 'path path label'; or two lines of 'path label' as in CPLFW"
)


@dataclass(frozen=True)
class PairList:
    """Labeled pairs of image paths, in the order of their folds."""

    paths: list[str]  # Pair i is paths[2 * i] and paths[2 * i + 1].
    is_genuine: list[bool]
    has_assumed_suffixes: bool = False  # Whether the file omits suffixes, so that `paths` assume ".jpg".
    get_subjects: Callable[[list[str]], list[str]] | None = None  # Maps paths to subjects, if the format defines that.


def read_pairs(file: Path) -> PairList:
    """Read a list of pairs. Lines above the first pair are skipped as a title."""
    rows = read_rows(file, allow_spaces=True)
    table = find_header(rows, is_data=lambda cells: any(map(is_image, cells)), max_rows=None)
    if table is None:
        return _read_lfw_pairs(file)
    return _distribute_over_folds(_parse_path_rows(file, table.header, list(table.rows)))


def _parse_path_rows(file: Path, header: list[str], rows: list[Row]) -> PairList:
    """Parse rows of two paths, or two consecutive rows of one path for each pair. Labels are optional."""
    path_columns, label_column = _find_columns(file, header, widest_cells=max((cells for _, cells in rows), key=len))
    has_one_path = len(path_columns) == 1
    paths: list[str] = []
    path_labels: list[bool] = []
    for line_number, cells in rows:
        is_genuine = None
        if all(column < len(cells) and is_image(cells[column]) for column in path_columns):
            is_genuine = False if label_column is None else _parse_label(cells, label_column, has_one_path)
        if is_genuine is None:
            expected = "a path" if has_one_path else "two paths"
            if label_column is not None:
                expected += " and a label" if has_one_path else ", and 1 or 0"
            raise _create_line_error(file, line_number, expected, " ".join(cells))
        if len(paths) % 2 and is_genuine != path_labels[-1]:
            raise FgfError(
                f"{file}, line {line_number}: the two lines of a pair have different labels. Is a line missing?"
            )
        for column in path_columns:
            paths.append(normalize_path(require_relative_path(cells[column], file, line_number)))
            path_labels.append(is_genuine)
    if len(paths) % 2:
        raise FgfError(f"{file} has two lines for each pair, but its last pair has one. Is it truncated?")
    if label_column is None:
        return PairList(paths, infer_pair_labels(file, paths, np.arange(len(paths)).reshape(-1, 2)).tolist())
    return PairList(paths, path_labels[::2])


def _parse_label(cells: list[str], column: int, has_one_path: bool) -> bool | None:
    label = cells[column] if column < len(cells) else ""
    is_genuine = parse_pair_label(label)
    if is_genuine is None and has_one_path and label.isdecimal():
        return True  # CALFW labels a genuine pair with its fold, from 1 to 10.
    return is_genuine


def _find_columns(file: Path, header: list[str], widest_cells: list[str]) -> tuple[list[int], int | None]:
    """Return the path columns, and the label column or None if the list has only paths."""
    path_columns = [column for column, cell in enumerate(widest_cells) if is_image(cell)]
    other_columns = [column for column in range(len(widest_cells)) if column not in path_columns]
    if len(path_columns) not in (1, 2):
        raise FgfError(
            f"{file} has {len(path_columns)} image paths in the row {' '.join(widest_cells)[:80]!r}. "
            f"The supported formats are {SUPPORTED_FORMATS}."
        )
    label_column = other_columns[0] if len(other_columns) == 1 else find_label_column(header)
    if label_column is None and other_columns:
        raise FgfError(f"{file} does not say which column marks genuine pairs. Give that column the header label.")
    return path_columns, label_column


def _distribute_over_folds(pairs: PairList) -> PairList:
    """If all genuine pairs come first, reorder so that each fold has a tenth of the genuine and impostor pairs."""
    is_genuine = np.array(pairs.is_genuine)
    genuine_indices = np.flatnonzero(is_genuine)
    impostor_indices = np.flatnonzero(~is_genuine)
    is_sorted = is_genuine[: len(genuine_indices)].all()
    if not is_sorted or len(genuine_indices) % FOLD_COUNT or len(impostor_indices) % FOLD_COUNT:
        return pairs
    folds = np.hstack([np.split(genuine_indices, FOLD_COUNT), np.split(impostor_indices, FOLD_COUNT)])
    order = folds.ravel()
    return PairList(np.reshape(pairs.paths, (-1, 2))[order].ravel().tolist(), is_genuine[order].tolist())


def _read_lfw_pairs(file: Path) -> PairList:
    """Parse LFW's format. Its optional header has the fold count, and the pair count for each fold and label."""
    paths: list[str] = []
    is_genuine: list[bool] = []
    numeric_rows = []
    rows = [(line_number, line, re.findall(r'[^\s,;|"]+', line)) for line_number, line in read_lines(file)]
    has_labels = any(_is_lfw_pair(cells[:-1]) and parse_pair_label(cells[-1]) is not None for _, _, cells in rows)
    for line_number, line, cells in rows:
        if not paths and len(cells) <= 2 and all(map(str.isdecimal, cells)):
            numeric_rows.append(cells)
            continue
        resembles_pair = len(cells) >= 3 and cells[1].isdecimal()
        label = parse_pair_label(cells.pop()) if has_labels and len(cells) > 3 else None
        if len(cells) == 3:  # "name i j" abbreviates "name i name j".
            cells.insert(2, cells[0])
        if _is_lfw_pair(cells) and (label is not None or not has_labels):
            for name, image_number in (cells[:2], cells[2:]):
                paths.append(require_relative_path(f"{name}/{name}_{int(image_number):04}.jpg", file, line_number))
            is_genuine.append(cells[0] == cells[2] if label is None else label)
        elif paths or (has_labels and resembles_pair):
            expected = "'name i j' or 'name i name j'" + (", and 1 or 0" if has_labels else "")
            raise _create_line_error(file, line_number, expected, line)
    if not paths:
        hint = " For CFP's lists of numbers, keep its Protocol directory unchanged." if len(numeric_rows) > 1 else ""
        raise FgfError(f"{file} lists no pair in a supported format: {SUPPORTED_FORMATS}.{hint}")
    if numeric_rows:
        expected_count = 2 * np.prod([int(cell) for cell in numeric_rows[-1]])
        if expected_count != len(is_genuine):
            raise FgfError(f"{file} has {len(is_genuine):,} pairs, but should have {expected_count}. Is it truncated?")
    return PairList(paths, is_genuine, has_assumed_suffixes=True)


def _is_lfw_pair(cells: list[str]) -> bool:
    """Return whether `cells` are 'name i name j'."""
    return len(cells) == 4 and cells[1].isdecimal() and cells[3].isdecimal()


def _create_line_error(file: Path, line_number: int, expected: str, line: str) -> FgfError:
    return FgfError(f"{file}, line {line_number}: expected {expected}, not {line[:80]!r}.")
