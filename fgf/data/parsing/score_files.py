"""Parse pair scores that another program computed: tables with a header, and the formats of bob.measure and pyeer."""

import math
import re
from array import array
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path

import numpy as np

from fgf.data.conditions import merge_label_spellings
from fgf.data.folders import normalize_path
from fgf.data.parsing.pair_subjects import MAX_MISLABELED_FRACTION, infer_pair_labels, infer_subject_names
from fgf.data.parsing.score_layouts import ColumnLayout, detect_layout, is_incomplete_row, is_number
from fgf.data.parsing.text import MAX_TITLE_ROWS, Row, find_header, normalize_column_name, read_lines, read_rows
from fgf.errors import FgfError
from fgf.metrics.pair_labels import parse_pair_label

SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".scores")


@dataclass(frozen=True)
class ImagePairs:
    """The two images of each pair."""

    paths: list[str]
    indices: np.ndarray  # (pairs, 2) indices of `paths`.


@dataclass
class ScoreTable:
    """One row for each pair, in the file's order."""

    scores: np.ndarray  # float64. Higher means more similar.
    is_genuine: np.ndarray
    subjects: np.ndarray | None = None  # (pairs, 2) names, if the file has them or its paths show them.
    groups: dict[str, np.ndarray] = field(default_factory=dict)  # Column name -> each pair's label.
    is_distance: bool = False  # Whether the file has distances, so that `scores` are its values negated.
    images: ImagePairs | None = None
    pair_ids: np.ndarray | None = None  # The hash of each pair's name, which is valid only in this process.


def read_scores(file: Path, impostor_file: Path | None, column: str | None, distance: bool | None) -> ScoreTable:
    """Read a score file.

    Args:
        file: A table of labeled scores, or only the genuine scores if `impostor_file` is given.
        impostor_file: The impostor scores, in pyeer's format.
        column: The name of the score column. None selects it from the header.
        distance: Whether the values are distances, which are negated. None infers it from the column's name.
    """
    table = _read_pyeer_files(file, impostor_file) if impostor_file else _read_table(file, column)
    if table.is_genuine.all() or not table.is_genuine.any():
        raise FgfError(f"{file} needs both genuine and impostor pairs.")
    if distance is not None:
        table.is_distance = distance
    if table.is_distance:
        table.scores *= -1
    if distance is None:
        _check_score_direction(file, table)
    return table


def read_column_names(file: Path) -> list[str]:
    """Return the normalized cells of all the rows of `file` that could be its header."""
    rows = islice(read_rows(file, allow_spaces=True), MAX_TITLE_ROWS)
    return [normalize_column_name(cell) for _, cells in rows for cell in cells]


def _check_score_direction(file: Path, table: ScoreTable) -> None:
    if np.median(table.scores[table.is_genuine]) < np.quantile(table.scores[~table.is_genuine], 0.25):
        raise FgfError(
            f"In {file}, genuine pairs score lower than impostors. If these are distances, give it as "
            "'{path:FILE,distance:true}'; if they are similarities, with distance:false."
        )


def _read_table(file: Path, column: str | None) -> ScoreTable:
    layout, rows = detect_layout(file, column)
    table = _parse_rows(file, layout, rows)
    if layout.label is None and not layout.subjects:
        if table.images is None:
            raise FgfError(f"{file} does not say which pairs are genuine. Give that column the header label.")
        table.is_genuine = infer_pair_labels(file, table.images.paths, table.images.indices)
    _discard_contradicted_subjects(file, table)
    if table.images and table.subjects is None:
        names = infer_subject_names(table.images.paths, table.images.indices, table.is_genuine)
        table.subjects = np.array(names)[table.images.indices] if names else None
    if layout.has_decision_labels and table.subjects is None and _is_separable(table):
        raise FgfError(
            f"In {file}, a threshold on the scores reproduces the column decision, so it may be the model's output. "
            "Give the column of true labels the header label."
        )
    return table


def _discard_contradicted_subjects(file: Path, table: ScoreTable) -> None:
    """Reinterpret the subject columns as image names if they differ within genuine pairs."""
    if table.subjects is None:
        return
    has_equal_names = table.subjects[:, 0] == table.subjects[:, 1]
    if (table.is_genuine & ~has_equal_names).sum() <= MAX_MISLABELED_FRACTION * table.is_genuine.sum():
        return
    if (~table.is_genuine & has_equal_names).sum() > MAX_MISLABELED_FRACTION * (~table.is_genuine).sum():
        first, second = table.subjects[table.is_genuine & ~has_equal_names][0]
        raise FgfError(
            f"In {file}, the labels contradict the subjects: {first} and {second} are a genuine pair. The label must "
            "be 1 for two images of one subject, and 0 otherwise."
        )
    names, indices = np.unique(table.subjects, return_inverse=True)
    table.images = table.images or ImagePairs(list(map(normalize_path, names)), indices.reshape(-1, 2))
    table.subjects = None


def _is_separable(table: ScoreTable) -> bool:
    """Return whether the labels change only once in the order of the scores."""
    return np.count_nonzero(np.diff(table.is_genuine[table.scores.argsort()])) == 1


def _parse_rows(file: Path, layout: ColumnLayout, rows: Iterator[Row]) -> ScoreTable:
    """Parse the data rows. Without a label or subjects, every pair is marked as an impostor pair."""
    scores = array("d")
    labels = array("b")
    subjects = []
    index_by_path: dict[str, int] = {}
    image_indices = array("q")
    pair_ids = array("q")
    groups: dict[str, list[str]] = {name: [] for name in layout.groups}
    name_columns = *layout.subjects, *layout.images, *layout.pair_id, *layout.groups.values()
    column_count = 1 + max(layout.score, layout.label or 0, *name_columns)
    for line_number, cells in rows:
        cells += [""] * (column_count - len(cells))
        pair_subjects = [cells[column] for column in layout.subjects]
        if layout.label is None:
            is_genuine: bool | None = len(set(pair_subjects)) == 1
        else:
            is_genuine = parse_pair_label(cells[layout.label])
        if is_genuine is None:
            raise FgfError(
                f"{file}, line {line_number}: expected 1 for a genuine pair, or 0 or -1: {' '.join(cells)!r}."
            )
        if not all(pair_subjects):
            raise FgfError(f"{file}, line {line_number}: expected two subjects, not {pair_subjects}.")
        scores.append(_parse_score(cells[layout.score], file, line_number))
        labels.append(is_genuine)
        subjects += pair_subjects
        for column in layout.images:
            image_indices.append(index_by_path.setdefault(cells[column], len(index_by_path)))
        if layout.pair_id:
            pair_ids.append(hash(tuple(cells[column] for column in layout.pair_id)))
        for name, column in layout.groups.items():
            groups[name].append(cells[column])
    paths = list(map(normalize_path, index_by_path))
    return ScoreTable(
        scores=np.array(scores),
        is_genuine=np.array(labels, bool),
        subjects=np.reshape(subjects, (-1, 2)) if subjects else None,
        groups={name: np.array(merge_label_spellings(values)) for name, values in groups.items()},
        is_distance=layout.is_distance,
        images=ImagePairs(paths, np.reshape(image_indices, (-1, 2))) if paths else None,
        pair_ids=np.array(pair_ids) if pair_ids else None,
    )


def _read_pyeer_files(genuine_file: Path, impostor_file: Path) -> ScoreTable:
    genuine_scores, genuine_ids = _read_unlabeled_scores(genuine_file)
    impostor_scores, impostor_ids = _read_unlabeled_scores(impostor_file)
    pair_ids = np.array(genuine_ids + impostor_ids)
    return ScoreTable(
        scores=np.array(genuine_scores + impostor_scores),
        is_genuine=np.repeat([True, False], [len(genuine_scores), len(impostor_scores)]),
        pair_ids=pair_ids if len(np.unique(pair_ids)) > 1 else None,
    )


def _read_unlabeled_scores(file: Path) -> tuple[array[float], array[int]]:
    """Read pyeer's format, in which each line ends with a score. Return the scores, and a hash of each line's rest."""
    rows = [(line_number, _split_pyeer_line(line)) for line_number, line in read_lines(file)]
    column_count = Counter(len(cells) for _, cells in rows).most_common(1)[0][0] if rows else 0
    table = find_header(rows, is_data=lambda cells: len(cells) == column_count and is_number(cells[-1]), max_rows=None)
    if table is None:
        raise FgfError(f"{file} has no scores. Each line should end in one.")
    incomplete_rows = [row for row in table.skipped_rows if is_incomplete_row(row[1])]
    scores = array("d")
    pair_ids = array("q")
    for line_number, cells in chain(incomplete_rows, table.rows):
        scores.append(_parse_score(cells[-1], file, line_number))
        pair_ids.append(hash(tuple(cells[:-1])))
    return scores, pair_ids


def _split_pyeer_line(line: str) -> list[str]:
    *cells, last_cell = re.split(r'[\s;|"]+', line.strip(' \t;|,"'))
    # A comma is a column separator if the cell has a decimal point, and otherwise a decimal comma.
    return cells + (last_cell.rsplit(",", 1) if "." in last_cell else [last_cell])


def _parse_score(cell: str, file: Path, line_number: int) -> float:
    score = float(cell.replace(",", ".").replace("\u2212", "-")) if is_number(cell) else math.nan
    if not math.isfinite(score):
        raise FgfError(f"{file}, line {line_number}: expected a score, not {cell!r}. Remove the pairs that have none.")
    return score
