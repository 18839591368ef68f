"""Read users' text files as lines or table rows. Every parser of text goes through this module."""

import csv
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from statistics import median_low

from fgf.errors import FgfError
from fgf.utils.console import track_progress
from fgf.utils.filesystem import require_existing_path
from fgf.utils.formatting import format_list

MAX_BYTES = 2**30  # The largest real list, VGGFace2's landmarks, has about 350 MB.
MAX_LINES = 20_000_000  # IJB-C has 16 million pairs.
LINES_PER_STEP = 100_000  # Of the progress bar.
MAX_TITLE_ROWS = 20  # The number of rows that are searched for a header.
SEPARATOR_SAMPLE_LINES = 200
SEPARATORS = "\t;|,"  # In order of precedence.

MAX_LINES_PER_ROW = 100
MULTILINE_CELL_PATTERN = re.compile(r'(^|[\t;|,]) *"([^"\n]|"")*\n([^"]|"")*" *([\t;|,]|$)')
# A spreadsheet's error value in any language, such as #DIV/0!, #NAME?, #N/A or #NV, at the start of a line or cell.
SPREADSHEET_ERROR_PATTERN = re.compile(r'#([¡¿]?[A-Z][A-Z/0]*[!?]|N/?[ADVB])(?![^\s;|,"])')

# Without this restriction, charset-normalizer takes many short Windows-1252 lists for another code page.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Its limit on implausible character sequences. The default of 0.2 more often accepts Cyrillic or CJK as Windows-1252.
MAX_MESS_RATIO = 0.05

LABEL_COLUMN_NAMES = (
    *("label", "labels", "same", "issame", "sameperson", "genuine", "isgenuine"),
    *("target", "match", "mated", "ytrue", "truth"),
)

type Line = tuple[int, str]  # The line number, from 1, and the text.
type Row = tuple[int, list[str]]  # The line number, from 1, and the cells.
type RowPredicate = Callable[[list[str]], bool]


@dataclass(frozen=True)
class Table:
    """A header's cells, which are empty if there is none, and the data rows below it."""

    header: list[str]
    rows: Iterator[Row]
    skipped_rows: list[Row]  # The last few above the row that `find_header` recognized.


def read_lines(path: Path) -> Iterator[Line]:
    """Yield (line number, stripped text), except for comments and lines of only spaces and separators."""
    for line_number, line in _read_raw_lines(path):
        text = line.strip()
        if _has_content(text) and (not text.startswith("#") or SPREADSHEET_ERROR_PATTERN.match(text)):
            yield line_number, text


def read_rows(path: Path, allow_spaces: bool = False) -> Iterator[Row]:
    """Yield (line number, cells) without trailing empty cells. A newline in a quoted cell becomes a space.

    Lines are split at the first of `SEPARATORS` that most of them contain. If there is none, they are split at spaces
    with `allow_spaces`, and otherwise at tabs.
    """
    lines = (line for line in _join_quoted_lines(_read_raw_lines(path)) if _has_content(line[1].strip()))
    sample = list(islice(lines, SEPARATOR_SAMPLE_LINES))
    separator = _find_separator([line.strip() for _, line in sample]) or (" " if allow_spaces else "\t")
    # A leading tab is an empty cell, unless it indents every line.
    has_tab_cells = sum("\t" in line.strip() for _, line in sample) > len(sample) / 2
    keeps_leading_tabs = has_tab_cells and not all(line.startswith("\t") for _, line in sample)
    rows = _split_lines(path, chain(sample, lines), separator, keeps_leading_tabs)
    sample_rows = list(islice(rows, len(sample)))
    yield from _remove_comment_rows(path, chain(sample_rows, rows), [cells for _, cells in sample_rows], separator)


def is_spreadsheet_error(cell: str) -> bool:
    """Return whether `cell` is an error value, such as #DIV/0! or #N/A."""
    return SPREADSHEET_ERROR_PATTERN.fullmatch(cell) is not None


def find_header(
    rows: Iterable[Row],
    *,
    is_header: RowPredicate | None = None,
    is_data: RowPredicate | None = None,
    max_rows: int | None = MAX_TITLE_ROWS,
) -> Table | None:
    """Skip a table's title rows, and separate its header from its data. Return None if no row matches.

    Args:
        rows: The rows of a file. An iterator is consumed only up to the matching row.
        is_header: Recognizes the header by its cells. The data starts below it.
        is_data: Recognizes the first data row by its cells. The row above it, if any, is taken as the header.
        max_rows: The number of rows to search, or None for all.
    """
    remaining_rows = iter(rows)
    skipped_rows: list[Row] = []
    for line_number, cells in islice(remaining_rows, max_rows):
        if is_header and is_header(cells):
            return Table(cells, remaining_rows, skipped_rows)
        if is_data and is_data(cells):
            header = skipped_rows[-1][1] if skipped_rows else []
            return Table(header, chain([(line_number, cells)], remaining_rows), skipped_rows)
        skipped_rows.append((line_number, cells))
        del skipped_rows[:-MAX_TITLE_ROWS]
    return None


def read_named_columns(path: Path, names: Sequence[str], template: str) -> Iterator[Row]:
    """Yield the cells under `names` in each row below the header. `template` is the file of fgf's that it copies."""
    keys = [normalize_column_name(name) for name in names]
    table = find_header(read_rows(path), is_header=lambda cells: set(keys) <= set(map(normalize_column_name, cells)))
    if table is None:
        raise FgfError(f"{path} needs a header with {format_list(list(names))}, as {template} has.")
    header = [normalize_column_name(cell) for cell in table.header]
    columns = [header.index(key) for key in keys]
    for line_number, cells in table.rows:
        yield line_number, [cells[column] if column < len(cells) else "" for column in columns]


def normalize_column_name(cell: str) -> str:
    """Return a header cell in lowercase, with only its letters and digits.

    >>> normalize_column_name("Subject 1"), normalize_column_name("probe_subject-ID")
    ('subject1', 'probesubjectid')
    """
    return re.sub(r"[\W_]", "", cell.lower())


def normalize_integer(cell: str) -> str:
    """Remove the zero decimals that a spreadsheet adds to an integer id. Other text is unchanged.

    >>> normalize_integer("17.0"), normalize_integer("017")
    ('17', '017')
    """
    return re.sub(r"^(\d+)[.,]0+$", r"\1", cell)


def find_label_column(header: list[str]) -> int | None:
    """Return the index of the column in `header` that labels pairs as genuine or impostor, or None."""
    names = list(map(normalize_column_name, header))
    return next((names.index(name) for name in LABEL_COLUMN_NAMES if name in names), None)


def split_trailing_numbers(line: str, count: int) -> tuple[str, list[float]] | None:
    """Split `line` into its leading text and its last `count` numbers, or return None if it has fewer.

    >>> split_trailing_numbers('"Al Gore/1.jpg", 4 -5.5', 2)
    ('Al Gore/1.jpg', [4.0, -5.5])
    """
    has_decimal_commas = ";" in line or "\t" in line
    separator_pattern = r'[\s;|"]+' if has_decimal_commas else r'[\s,|"]+'
    # The leading text may contain separators, and re.split only splits from the left, so the line is reversed.
    reversed_line = line.rstrip(SEPARATORS + '" ')[::-1]
    *reversed_numbers, reversed_text = re.split(separator_pattern, reversed_line, maxsplit=count)
    numbers = [number[::-1] for number in reversed(reversed_numbers)]
    try:
        values = [float(number.replace(",", ".")) for number in numbers]
    except ValueError:
        return None
    return (reversed_text[::-1].strip('" '), values) if len(values) == count else None


def _read_raw_lines(path: Path) -> Iterator[Line]:
    lines = _read_text(path).split("\n")
    starts = range(0, len(lines), LINES_PER_STEP)
    for start in track_progress(f"Reading {path.name}", starts, enabled=len(starts) > 1):
        yield from enumerate(lines[start : start + LINES_PER_STEP], start + 1)


def _has_content(text: str) -> bool:
    """Return whether a stripped line has more than separators, and is not certainly a comment or a directive."""
    is_comment = text.startswith(("# ", "##", "sep=", "```")) or text == "#"
    return not is_comment and bool(text.strip(SEPARATORS + '" '))


def _join_quoted_lines(lines: Iterator[Line]) -> Iterator[Line]:
    """Join the lines that one quoted cell spans. A line with a stray quote is left as it is."""
    lookahead: deque[Line] = deque()
    while line := (lookahead.popleft() if lookahead else next(lines, None)):
        line_number, text = line
        if text.count('"') % 2:
            lookahead.extend(islice(lines, MAX_LINES_PER_ROW - len(lookahead)))
            joined_text = text
            for line_count, (_, next_text) in enumerate(lookahead, 1):
                joined_text += f"\n{next_text}"
                if joined_text.count('"') % 2 == 0:
                    if MULTILINE_CELL_PATTERN.search(joined_text):
                        text = joined_text.replace("\n", " ")
                        lookahead = deque(islice(lookahead, line_count, None))
                    break
        yield line_number, text


def _split_lines(path: Path, lines: Iterable[Line], separator: str, keeps_leading_tabs: bool) -> Iterator[Row]:
    for line_number, line in lines:
        text = line.rstrip() if keeps_leading_tabs else line.strip()
        try:
            cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise FgfError(f"{path}, line {line_number}: {error}.") from error
        cells = [cell.strip(' "') for cell in cells]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            yield line_number, cells


def _remove_comment_rows(path: Path, rows: Iterable[Row], sample: list[list[str]], separator: str) -> Iterator[Row]:
    """Drop the rows that start with "#" and are comments. Raise FgfError for one that could also be data."""
    column_count = median_low(map(len, sample)) if sample else 0
    has_hash_values = sum(cells[0].startswith("#") for cells in sample) > len(sample) / 2

    def is_full_row(cells: list[str]) -> bool:
        return len(cells) >= max(column_count, 2) and (separator != " " or len(cells) == column_count)

    is_first_full_row = True
    for line_number, cells in rows:
        if cells[0].startswith("#") and not is_spreadsheet_error(cells[0]):
            if not is_full_row(cells):
                continue
            if not has_hash_values and not is_first_full_row:  # The first may be a header.
                raise FgfError(
                    f"{path}, line {line_number}: the row that starts with {cells[0]!r} could be data or a comment. "
                    "Remove the #, or put a space after it to skip the line."
                )
        is_first_full_row = is_first_full_row and not is_full_row(cells)
        yield line_number, cells


def _read_text(path: Path) -> str:
    """Decode the file at `path`, and normalize its newlines and non-breaking spaces."""
    from charset_normalizer import from_path

    if not require_existing_path(path).is_file():
        raise FgfError(f"{path} is a directory, but a text file is needed here.")
    if path.stat().st_size > MAX_BYTES:
        raise FgfError(f"{path} is larger than 1 GiB, the limit for a list. Is it the right file?")
    decoded = from_path(path, cp_isolation=ENCODINGS, threshold=MAX_MESS_RATIO, preemptive_behaviour=False).best()
    if decoded is None:
        raise FgfError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8 (in Excel, CSV UTF-8).")
    text = str(decoded)
    if "\0" in text:
        raise FgfError(f"{path} is not a text file. Save it as CSV or plain text, in UTF-8.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text.count("\n") > MAX_LINES:
        raise FgfError(f"{path} has more than {MAX_LINES:,} lines, the limit for a list. Is it the right file?")
    return text.replace("\ufeff", "").replace("\xa0", " ").replace("\x1a", "")  # \x1a is the DOS end-of-file mark.


def _find_separator(lines: list[str]) -> str | None:
    for separator in SEPARATORS:
        if sum(separator in line for line in lines) > len(lines) / 2:
            return separator
    return None
