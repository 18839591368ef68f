"""Determine what each column of a score file holds, from its header or its first row."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from fgf.data.folders import is_image
from fgf.data.parsing.text import (
    Row,
    find_header,
    find_label_column,
    is_spreadsheet_error,
    normalize_column_name,
    read_rows,
)
from fgf.errors import FgfError, format_suggestion, format_truncated_list
from fgf.metrics.pair_labels import parse_pair_label

SCORE_COLUMN_NAMES = (
    *("score", "scores", "similarity", "sim", "cosine", "cosinesimilarity"),
    *("distance", "dist", "cosinedistance"),
)
GROUP_COLUMN_NAMES = ("group", "condition", "race", "ethnicity", "gender", "sex", "agegroup", "demographic")
PAIR_ID_COLUMN_NAMES = ("pair", "pairid", "pairname")
DECISION_COLUMN_NAME = "decision"  # DeepFace's name for the true label. Other programs use it for the prediction.
SUBJECT_COLUMN_PATTERN = re.compile(
    r"(subject|person|identity|id|name)(id)?[12ab]|(probe|reference|bioref|gallery|enrol+)(subject|person)(id)?"
)
IMAGE_COLUMN_PATTERN = re.compile(
    r"(path|file|image|img|photo|template)(id|name|path)?[12abxy]|(image|img)[12](id|name|path)"
    r"|(probe|reference|bioref|gallery|enrol+)(path|file|image|template)?(id)?"
)
DISTANCE_WORD_PATTERN = re.compile(r"dist(ance)?s?(?![a-z])|D(ist(ance)?s?(?![a-z])|IST(ANCE)?S?(?![A-Z]))")
NUMBER_PATTERN = re.compile(r"[-+\u2212]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)")


@dataclass(frozen=True)
class ColumnLayout:
    """The index of each column of a score file."""

    score: int
    label: int | None  # If None, a pair is genuine when its subjects are equal.
    subjects: tuple[int, ...] = ()  # Two columns, or none.
    images: tuple[int, ...] = ()  # Two columns, or none.
    pair_id: tuple[int, ...] = ()  # Columns that identify a pair in every model's file.
    groups: dict[str, int] = field(default_factory=dict)
    is_distance: bool = False
    has_decision_labels: bool = False  # Whether the labels may be the model's own decisions.


def detect_layout(file: Path, column: str | None) -> tuple[ColumnLayout, Iterator[Row]]:
    """Return the layout and the data rows. A header is required if the score's `column` is given."""
    table = find_header(
        read_rows(file, allow_spaces=True),
        is_header=_is_header,
        is_data=lambda cells: not column and _infer_headerless_layout(cells) is not None,
    )
    if table is None:
        raise FgfError(
            f"{file} is no score file that fgf knows. Give it a header with the columns label and score. For two files "
            "of bare scores, write '{genuine:FILE,impostor:FILE}'."
        )
    first_row = next(table.rows, None)
    if first_row is None:
        raise FgfError(f"{file} has a header, but no pairs.")
    _, first_cells = first_row
    if _is_header(table.header):
        return _parse_header(file, table.header, first_cells, column), chain([first_row], table.rows)
    layout = _infer_headerless_layout(first_cells)
    assert layout is not None
    incomplete_rows = [row for row in table.skipped_rows if is_incomplete_row(row[1])]
    return layout, chain(incomplete_rows, [first_row], table.rows)


def is_number(cell: str) -> bool:
    """Return whether `cell` is a number, NaN or infinity. It may have a decimal comma."""
    return NUMBER_PATTERN.fullmatch(cell.lower()) is not None


def is_incomplete_row(cells: list[str]) -> bool:
    """Return whether a row above a file's first complete one is a pair that lacks a value, rather than a title."""
    values = [cell for cell in cells if cell.lower() not in ("", "na", "n/a", "null", "none")]
    if any(map(is_spreadsheet_error, values)):
        return True
    if any(map(is_image, values)):
        return len(cells) > 1
    return all(_is_noninteger_number(value) or parse_pair_label(value) is not None for value in values)


def _is_header(cells: list[str]) -> bool:
    if len(cells) < 2 or any(map(is_number, cells)):
        return False
    names = list(map(normalize_column_name, cells))
    has_pair_columns = any(
        _find_column_pair(names, pattern) for pattern in (SUBJECT_COLUMN_PATTERN, IMAGE_COLUMN_PATTERN)
    )
    return has_pair_columns or find_label_column(cells) is not None or DECISION_COLUMN_NAME in names


def _find_column_pair(names: list[str], pattern: re.Pattern[str]) -> tuple[int, ...]:
    """Return the two columns whose `names` match `pattern`, or () if there are not exactly two."""
    columns = tuple(index for index, name in enumerate(names) if pattern.fullmatch(name))
    return columns if len(columns) == 2 else ()


def _find_path_columns(cells: list[str]) -> tuple[int, ...]:
    """Return the two columns of a data row that have image paths, or () if there are not exactly two."""
    columns = tuple(index for index, cell in enumerate(cells) if is_image(cell))
    return columns if len(columns) == 2 else ()


def _parse_header(file: Path, header: list[str], first_cells: list[str], column: str | None) -> ColumnLayout:
    names = list(map(normalize_column_name, header))
    images = _find_path_columns(first_cells) or _find_column_pair(names, IMAGE_COLUMN_PATTERN)
    subjects = _find_column_pair(names, SUBJECT_COLUMN_PATTERN)
    if set(subjects) & set(images):
        subjects = ()
    label = find_label_column(header)
    has_decision_labels = label is None and not subjects and DECISION_COLUMN_NAME in names
    if has_decision_labels:
        label = names.index(DECISION_COLUMN_NAME)
    pair_id = tuple(index for index, name in enumerate(names) if name in PAIR_ID_COLUMN_NAMES)
    groups = {name: index for index, name in enumerate(names) if name in GROUP_COLUMN_NAMES}
    assigned_columns = {label, *subjects, *images, *pair_id, *groups.values()}
    other_names = [name for index, name in enumerate(names) if name and index not in assigned_columns]

    if column:
        score_name = normalize_column_name(column)
        if score_name not in names:
            raise FgfError(f"{file} has no column {column}.{format_suggestion(column, other_names)}")
    else:
        candidates = [name for name in other_names if name in SCORE_COLUMN_NAMES] or other_names
        if not candidates:
            raise FgfError(f"{file} has no column of scores. Give that column the header score.")
        if len(candidates) > 1:
            raise FgfError(
                f"Which column of {file} has the scores: {format_truncated_list(candidates)}? "
                "Write '{path:FILE,column:NAME}'."
            )
        score_name = candidates[0]
    score = names.index(score_name)
    is_distance = DISTANCE_WORD_PATTERN.search(header[score]) is not None
    return ColumnLayout(score, label, subjects, images, pair_id, groups, is_distance, has_decision_labels)


def _infer_headerless_layout(cells: list[str]) -> ColumnLayout | None:
    """Recognize a label and a score in either order, with or without two paths, or bob's four or five columns."""
    images = _find_path_columns(cells)
    other_columns = [column for column in range(len(cells)) if column not in images]
    if len(other_columns) == 2:
        for label, score in (other_columns, other_columns[::-1]):
            if parse_pair_label(cells[label]) is not None and is_number(cells[score]):
                return ColumnLayout(score, label, images=images)
    if not is_number(cells[-1]) or any(map(_is_noninteger_number, cells[:-1])):
        return None
    if len(cells) == 4:  # The claimed subject, the real subject, the probe and the score.
        return ColumnLayout(score=3, label=None, subjects=(0, 1), pair_id=(0, 2))
    if len(cells) == 5:  # The same, with the enrolled model after the claimed subject.
        return ColumnLayout(score=4, label=None, subjects=(0, 2), pair_id=(0, 1, 3))
    return None


def _is_noninteger_number(cell: str) -> bool:
    return is_number(cell) and not cell.lstrip("-").isdecimal()
