"""Parse long lists with fixed columns, such as IJB's 16 million pairs."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from fgf.data.parsing.text import find_header, read_rows
from fgf.errors import FgfError


def read_columns(file: Path, column_types: Sequence[type], is_csv: bool = False) -> list[np.ndarray]:
    """Return one array for each of `column_types`, which are `str`, `int` or `float`.

    The published files are space-separated, without a header. With `is_csv` they are comma-separated, with a header
    and with further columns that are ignored. A file that was saved in another way takes a slower parser.
    """
    import polars

    polars_types = {str: polars.String, int: polars.Int32, float: polars.Float64}
    schema = {str(index): polars_types[column_type] for index, column_type in enumerate(column_types)}
    with suppress(polars.exceptions.PolarsError):
        table = polars.read_csv(
            file,
            has_header=False,
            skip_rows=int(is_csv),
            separator="," if is_csv else " ",
            schema=schema,
            truncate_ragged_lines=is_csv,
            quote_char=None,
            glob=False,
        )
        if len(table) and not any(table.null_count().row(0)):
            return [column.to_numpy() for column in table]
    return _parse_columns_leniently(file, column_types, allow_extra_columns=is_csv)


def _parse_columns_leniently(file: Path, column_types: Sequence[type], allow_extra_columns: bool) -> list[np.ndarray]:
    column_count = len(column_types)
    table = find_header(read_rows(file, allow_spaces=True), is_data=_is_data_row, max_rows=None)
    if table is None:
        raise FgfError(f"{file} is empty, or has no line of {column_count} values.")
    columns: list[list] = [[] for _ in column_types]
    for line_number, cells in table.rows:
        used_cells = cells[:column_count] if allow_extra_columns else cells
        try:
            for column, column_type, cell in zip(columns, column_types, used_cells, strict=True):
                column.append(column_type(cell.replace(",", ".") if column_type is float else cell))
        except ValueError as error:
            raise FgfError(
                f"{file}, line {line_number}: expected {column_count} values, not {' '.join(cells)!r}."
            ) from error
    dtypes = [np.int32 if column_type is int else column_type for column_type in column_types]
    return [np.array(column, dtype) for column, dtype in zip(columns, dtypes, strict=True)]


def _is_data_row(cells: list[str]) -> bool:
    """Return whether the second cell starts with a number, as it does in each of IJB's lists."""
    cell = cells[1] if len(cells) > 1 else cells[0]
    return cell.lstrip("-")[:1].isdecimal()
