"""Conditions and groups: labels for each image, from its subdirectory or a user's table, never from its pixels."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fgf.data.folders import get_path_key, is_image, normalize_path
from fgf.data.names import normalize_name
from fgf.data.parsing.text import find_header, normalize_column_name, normalize_integer, read_rows
from fgf.errors import FgfError, format_truncated_list

MIN_SUBJECTS_PER_CONDITION = 5  # A subdirectory name is a condition if at least this many subjects have it.
MAX_SUBDIRECTORY_CONDITIONS = 8
MAX_LABELS_PER_COLUMN = 32
IMAGE_COLUMN_NAMES = {"path", "file", "filename", "filepath", "image", "imageid", "imagename", "imagepath"}
SUBJECT_COLUMN_NAMES = {"person", "subject", "name", "id", "identity", "personid", "subjectid", "classid"}
MISSING_VALUES = {"", "na", "n/a", "#n/a", "nan", "null"}

type Conditions = dict[str, np.ndarray]  # Attribute name -> the label of each row, or "" for none.


def get_subdirectory_conditions(paths: Sequence[str], subjects: np.ndarray) -> Conditions:
    """Label each image with its parent directory, if those directories are conditions and not subjects.

    `subjects` has the integer label of each of `paths`.
    """
    parent_names = np.array([path.rpartition("/")[0].rpartition("/")[2].casefold() for path in paths])
    names, name_indices = np.unique(parent_names, return_inverse=True)
    name_subject_pairs = np.unique(name_indices * len(paths) + subjects)  # Each pair is encoded as one integer.
    subject_counts = np.bincount(name_subject_pairs // len(paths), minlength=len(names))
    is_condition = subject_counts >= MIN_SUBJECTS_PER_CONDITION
    if not 2 <= is_condition.sum() <= MAX_SUBDIRECTORY_CONDITIONS:
        return {}
    return {"subfolder": np.where(is_condition[name_indices], parent_names, "")}


@dataclass(frozen=True)
class _KeyColumn:
    """The labels of a group table's rows, by one column's values. An image and a subject may have the same key."""

    labels_by_image: dict[str, list[str]]
    labels_by_subject: dict[str, list[str]]
    conflicting_keys: list[str]  # Those with two rows whose labels differ.

    @classmethod
    def from_rows(cls, keys: list[str], label_rows: list[list[str]], has_images: bool) -> Self:
        """Index `label_rows` by `keys`. Unless `has_images`, a key without an image's suffix names a subject."""
        column = cls({}, {}, [])
        for key, labels in zip(keys, label_rows, strict=True):
            if not key:
                continue
            if has_images or is_image(key):
                stored_labels = column.labels_by_image.setdefault(_normalize_image_key(key), labels)
            else:
                stored_labels = column.labels_by_subject.setdefault(normalize_name(normalize_integer(key)), labels)
            if stored_labels != labels:
                column.conflicting_keys.append(key)
        return column

    def find_labels(self, path: str, subject_names: Sequence[str]) -> list[str] | None:
        """Return the labels of the image at `path`, or else of its subject, or None."""
        if self.labels_by_image:
            for key in (_normalize_image_key(path), get_path_key(path), _normalize_image_key(path.rpartition("/")[2])):
                if key in self.labels_by_image:
                    return self.labels_by_image[key]
        subject_keys = map(normalize_name, subject_names)
        return next((self.labels_by_subject[key] for key in subject_keys if key in self.labels_by_subject), None)


class GroupTable:
    """The table that the `groups` option names.

    A key column has subject names or image paths, and each other column has the labels of one attribute. The key
    column is the first, unless a header names others. MFR2's format, `name, image number, label`, is also accepted.

    Attributes:
        file: The table's path.
        attributes: The names of the label columns.
        labels: Normalized key -> its label for each of `attributes`, for the first key column.
    """

    def __init__(self, file: Path) -> None:
        self.file = file
        header, rows = _read_table(file)
        column_count = len(header) or max(map(len, rows), default=0)
        rows = [cells + [""] * (column_count - len(cells)) for cells in rows]
        key_columns = _find_key_columns(header) or [0]
        label_columns = [column for column in range(column_count) if column not in key_columns]
        if header:  # A column without a name is a row index.
            label_columns = [column for column in label_columns if header[column]]
        if not label_columns or not rows:
            raise FgfError(f"{file} should have a person or an image's path on each line, and then their group.")
        if header:
            self.attributes = [header[column] for column in label_columns]
        elif len(label_columns) == 1:
            self.attributes = ["group"]
        else:
            self.attributes = [f"column {column + 1}" for column in label_columns]
        label_rows = [[cells[column] for column in label_columns] for cells in rows]
        self._key_columns = []
        for column in key_columns:
            has_images = bool(header) and normalize_column_name(header[column]) in IMAGE_COLUMN_NAMES
            self._key_columns.append(_KeyColumn.from_rows([cells[column] for cells in rows], label_rows, has_images))
        self.labels = self._key_columns[0].labels_by_image | self._key_columns[0].labels_by_subject

    def get_conditions(self, paths: Sequence[str], subject_names: Sequence[Sequence[str]]) -> Conditions:
        """Return the labels of each of `paths`, for each attribute that labels any of them.

        `subject_names` has the alternative names of each path's subject. An image's row overrides its subject's.
        """
        rows = self._join_rows(paths, subject_names)
        conditions: Conditions = {}
        for column, attribute in enumerate(self.attributes):
            labels = merge_label_spellings([row[column] if row else "" for row in rows])
            distinct_labels = sorted(set(labels) - {""})
            if len(distinct_labels) > MAX_LABELS_PER_COLUMN:
                raise FgfError(
                    f"{self.file}: {attribute} has {len(distinct_labels):,} different values "
                    f"({format_truncated_list(distinct_labels)}), and the limit is {MAX_LABELS_PER_COLUMN}. "
                    "Put them in ranges, or remove the column."
                )
            if distinct_labels:
                conditions[attribute] = np.array(labels)
        return conditions

    def _join_rows(self, paths: Sequence[str], subject_names: Sequence[Sequence[str]]) -> list[list[str] | None]:
        """Return each path's labels, by a key column of images that matches any, or else the one that matches most."""
        candidates = []
        for column in self._key_columns:
            rows = [column.find_labels(path, names) for path, names in zip(paths, subject_names, strict=True)]
            match_count = len(rows) - rows.count(None)
            if match_count:
                priority = bool(column.labels_by_image), match_count
                candidates.append((priority, column, rows))
        if not candidates:
            return [None] * len(paths)
        _, column, rows = max(candidates, key=lambda candidate: candidate[0])
        if column.conflicting_keys:
            raise FgfError(f"{self.file} has two different lines for {column.conflicting_keys[0]}.")
        return rows


def merge_label_spellings(labels: Sequence[str]) -> list[str]:
    """Give labels that differ only in case, character width or a final period their first spelling.

    >>> merge_label_spellings(["Mask", "mask.", "N/A"])
    ['Mask', 'Mask', '']
    """
    normalized = {label: unicodedata.normalize("NFKC", label).casefold().rstrip(".") for label in set(labels)}
    first_spellings = dict.fromkeys(MISSING_VALUES, "")
    return [first_spellings.setdefault(normalized[label], label) for label in labels]


def _read_table(file: Path) -> tuple[list[str], list[list[str]]]:
    """Return the header, which is empty if there is none, and the data rows."""
    numbered_rows = list(read_rows(file, allow_spaces=True))
    if table := find_header(numbered_rows, is_header=lambda cells: len(cells) > 1 and bool(_find_key_columns(cells))):
        return table.header, [cells for _, cells in table.rows]

    rows = [cells for _, cells in numbered_rows]
    labeled_rows = [cells for cells in rows if len(cells) > 1]
    is_mfr2_format = all(len(cells) == 3 and cells[1].isdecimal() for cells in labeled_rows)
    if is_mfr2_format:
        return [], [[f"{name}/{name}_{int(number):04}.jpg", label] for name, number, label in labeled_rows]
    return [], rows


def _find_key_columns(header: list[str]) -> list[int]:
    """Return the columns that identify an image or a subject."""
    key_names = IMAGE_COLUMN_NAMES | SUBJECT_COLUMN_NAMES
    return [column for column, cell in enumerate(header) if normalize_column_name(cell) in key_names]


def _normalize_image_key(key: str) -> str:
    return normalize_path(key).rpartition(".")[0] if is_image(key) else normalize_path(key)
