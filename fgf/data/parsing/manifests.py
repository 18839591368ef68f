"""Parse manifests: tables, or JSON lines, of image paths and identities."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fgf.data.folders import is_image, normalize_path
from fgf.data.parsing.path_lists import require_relative_path
from fgf.data.parsing.text import (
    Row,
    find_header,
    is_spreadsheet_error,
    normalize_column_name,
    normalize_integer,
    read_lines,
    read_rows,
)
from fgf.errors import FgfError
from fgf.metrics.pair_labels import parse_pair_label

IDENTITY_COLUMN_NAMES = (  # In order of precedence.
    *("identity", "person", "personid", "subject", "subjectid"),
    *("label", "class", "classid", "name", "id"),
)
ONE_HOT_FILE_NAME = "_classes.csv"  # Roboflow's table, which has a column of 0 and 1 for each class.


def read_manifest(file: Path) -> tuple[list[str], list[str]]:
    """Return the distinct paths, and the identity of each."""
    table = find_header(read_manifest_rows(file), is_data=lambda cells: any(map(is_image, cells)), max_rows=None)
    if table is None:
        raise FgfError(f"{file} is not a dataset. A table should have an image's path and its identity on each line.")
    header = table.header
    rows = list(table.rows)
    if file.name.lower() == ONE_HOT_FILE_NAME:
        class_names = next((cells for _, cells in table.skipped_rows if "filename" in cells), header)
        rows = [_decode_one_hot_row(file, class_names, row) for row in rows]
        header = []
    path_column, identity_column = _find_columns(file, header, rows)
    identity_by_path: dict[str, str] = {}
    for line_number, cells in rows:
        if len(cells) <= max(path_column, identity_column) or not is_image(cells[path_column]):
            raise FgfError(
                f"{file}, line {line_number}: expected an image's path and its identity, not {' '.join(cells)!r}."
            )
        path = normalize_path(require_relative_path(cells[path_column], file, line_number))
        identity = normalize_integer(cells[identity_column])
        if not identity or is_spreadsheet_error(identity):
            raise FgfError(f"{file}, line {line_number}: {path} has no identity.")
        if identity_by_path.setdefault(path, identity) != identity:
            raise FgfError(
                f"{file}, line {line_number}: {path} has two identities, {identity_by_path[path]!r} and {identity!r}."
            )
    return list(identity_by_path), list(identity_by_path.values())


def read_manifest_rows(file: Path) -> Iterator[Row]:
    """Yield the rows of a table. For JSON lines, the first object's keys are a header."""
    if file.suffix.lower() != ".jsonl":
        yield from read_rows(file, allow_spaces=True)
        return
    keys: list[str] = []
    for line_number, line in read_lines(file):
        record = None
        with suppress(ValueError):
            record = json.loads(line)
        if not isinstance(record, dict):
            raise FgfError(f"{file}, line {line_number}: expected a JSON object, not {line[:80]!r}.")
        if not keys:
            keys = list(record)
            yield line_number, keys
        yield line_number, ["" if record.get(key) is None else str(record[key]) for key in keys]


def _decode_one_hot_row(file: Path, header: list[str], row: Row) -> Row:
    """Return `row` as its path and the name of its only class."""
    line_number, cells = row
    class_names = [name for name, cell in zip(header, cells, strict=False) if parse_pair_label(cell)]
    if len(class_names) != 1:
        raise FgfError(f"{file}, line {line_number}: expected 1 in exactly one column, not {' '.join(cells)[:80]!r}.")
    return line_number, [next(filter(is_image, cells), ""), *class_names]


def _find_columns(file: Path, header: list[str], rows: list[Row]) -> tuple[int, int]:
    """Return the path column and the identity column."""
    _, first_cells = rows[0]
    path_column = next(column for column, cell in enumerate(first_cells) if is_image(cell))
    column_by_name = {
        normalize_column_name(cell): column for column, cell in enumerate(header) if column != path_column
    }
    for name in IDENTITY_COLUMN_NAMES:
        if name in column_by_name and len(header) > 1:
            return path_column, column_by_name[name]
    column_count = max(len(cells) for _, cells in rows)
    other_columns = [column for column in range(column_count) if column != path_column]
    if len(other_columns) == 1:
        return path_column, other_columns[0]
    if file.suffix == ".lst" and other_columns == [0, 1]:  # im2rec's columns: index, label, path.
        return path_column, 1
    raise FgfError(f"{file} does not say which column is the identity. Give that column the header person.")
