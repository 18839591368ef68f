"""Parse lists of identities: VGGFace2's, MS-Celeb-1M's, and plain lists of names."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path
from typing import Literal

from fgf.data.names import VGGFACE2_ID_PATTERN, normalize_name
from fgf.data.parsing.text import MAX_TITLE_ROWS, Row, find_header, read_lines, read_rows
from fgf.errors import FgfError

# Names contain unquoted commas, and re-saved copies have extra quotes, so a CSV parser cannot read these two formats.
_IDENTITY_META_PATTERN = re.compile(
    r'"?(?P<id>n\d{6})["\s]*[,;\t|]'
    r'["\s]*(?P<name>[^"\s,;|].*?)["\s]*[,;\t|]'
    r'["\s]*\d+[."\s0]*[,;\t|]'  # The image count.
    r'["\s]*(?P<flag>[01])\b'
)
_MID_NAME_PATTERN = re.compile(
    r'"?(?P<mid>m\.[0-9a-z_]+)"?\s*[\t,;|]'
    r'["\s]*(?P<name>.*?)'
    r'(?:"*@(?P<language>[a-z-]+)"?\s*(?:[\t,;|].*)?|["\t,;|]*)$',
    re.IGNORECASE,
)
_NUMBER_PATTERN = re.compile(r"[-+\d.,\s]*(\d[eE][-+]?\d+)?")
_FULL_NAME_COLUMNS = {"name", "names", "fullname", "subject", "person", "identity"}
_GIVEN_NAME_COLUMNS = {"name", "first", "firstname", "givenname", "forename"}
_FAMILY_NAME_COLUMNS = {"surname", "last", "lastname", "familyname"}


def detect_list_format(path: Path) -> Literal["vggface2", "msceleb", "plain"]:
    """Return the format of the identity list at `path`, from its first lines."""
    for _, line in islice(read_lines(path), MAX_TITLE_ROWS):
        normalized_line = normalize_name(line)
        if _IDENTITY_META_PATTERN.match(line) or ("classid" in normalized_line and "flag" in normalized_line):
            return "vggface2"
        match = _MID_NAME_PATTERN.match(line)
        if match and match["name"] and not match["name"].isdigit():
            return "msceleb"
    return "plain"


def read_identity_meta(path: Path) -> dict[str, tuple[str, bool]]:
    """Read VGGFace2's identity_meta.csv as id -> (name, whether the identity is in the training split)."""
    identities: dict[str, tuple[str, bool]] = {}
    for line_number, line in read_lines(path):
        if match := _IDENTITY_META_PATTERN.match(line):
            identities[match["id"]] = match["name"], match["flag"] == "1"
        elif VGGFACE2_ID_PATTERN.search(line):
            raise FgfError(
                f"{path}, line {line_number}: expected Class_ID, Name, Sample_Num, Flag (0 or 1), but found "
                f"{line[:80]}\nIts columns have shifted. Use an unedited copy of identity_meta.csv."
            )
    if not identities:
        raise FgfError(f"{path} has no row of Class_ID, Name, Sample_Num, Flag.")
    return identities


def read_mid_names(path: Path, mids: Collection[str] | None = None) -> dict[str, str]:
    """Read MS-Celeb-1M's name list as MID -> its English name, or else its first name. `mids` restricts the result."""
    names: dict[str, str] = {}
    english_mids: set[str] = set()
    for _, line in read_lines(path):
        match = _MID_NAME_PATTERN.match(line)
        if not match or not match["name"]:
            continue
        mid = match["mid"].lower()
        if mid in english_mids or (mids is not None and mid not in mids):
            continue
        if (match["language"] or "").lower() == "en":
            names[mid] = match["name"]
            english_mids.add(mid)
        else:
            names.setdefault(mid, match["name"])
    return names


def read_name_list(path: Path) -> list[str]:
    """Read one name from each line. Other columns must be numeric, unless a header identifies the name columns."""
    names: list[str] = []
    for line_number, cells in _read_name_cells(path):
        candidates = [cell for cell in cells if not _NUMBER_PATTERN.fullmatch(cell)] or cells[:1]
        if len(candidates) > 1:
            raise FgfError(
                f"{path}, line {line_number}: both {candidates[0]!r} and {candidates[1]!r} could be the name. "
                "Give the right column the header 'name', or keep one name on each line."
            )
        names += filter(None, candidates)
    if not names:
        raise FgfError(f"{path} has no names. It should have one on each line.")
    return names


def _read_name_cells(path: Path) -> Iterator[Row]:
    """Yield each row with only its name, or with all cells if the file has no header."""
    rows = list(read_rows(path))
    table = find_header(rows, is_header=lambda cells: bool(_find_name_columns(cells)))
    if table is None:
        yield from rows
        return
    columns = _find_name_columns(table.header)
    for line_number, cells in table.rows:
        name_parts = [cells[column] for column in columns if column < len(cells)]
        yield line_number, [" ".join(name_parts).strip()]


def _find_name_columns(cells: list[str]) -> list[int]:
    """Return the columns of the given and family names, or of the full name. Return [] if `cells` is not a header."""
    header = list(map(normalize_name, cells))

    def find_columns(column_names: set[str]) -> list[int]:
        return [column for column, name in enumerate(header) if name in column_names]

    given_columns = find_columns(_GIVEN_NAME_COLUMNS)
    family_columns = find_columns(_FAMILY_NAME_COLUMNS)
    if given_columns and family_columns:
        # "name" is the given name only if no column is more specific.
        given_columns.sort(key=lambda column: header[column] == "name")
        return [given_columns[0], family_columns[0]]
    return find_columns(_FULL_NAME_COLUMNS)[:1]
