"""MS-Celeb-1M: its TSV of base64 images, which is read without extraction, or the extracted MID directories."""

import base64
import codecs
import mmap
import os
import re
from array import array
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fgf.data import folders
from fgf.data.cache import Arrays, load_or_build_arrays
from fgf.data.face_set import FaceSet
from fgf.data.images import open_image
from fgf.data.names import MID_PATTERN
from fgf.data.parsing.name_lists import read_mid_names
from fgf.data.parsing.path_lists import require_relative_path
from fgf.data.parsing.text import read_lines
from fgf.data.stores import MAX_IMAGE_BYTES, ImageStore
from fgf.errors import FgfError
from fgf.utils.console import log_message, report_progress
from fgf.utils.filesystem import get_stat_signature

NAME_LIST_PATTERN = r"Top1M_MidList\.Name\.tsv"
FACE_COLUMN_COUNT = 7  # The face releases: MID, search rank, two URLs, face id, box, image.
THUMBNAIL_COLUMN_COUNT = 6  # The thumbnail release: MID, name, search rank, two URLs, image.
MMAP_WINDOW_BYTES = 2**28  # The file is mapped in windows, to limit the process's resident memory.


@dataclass(frozen=True)
class TsvStore(ImageStore):
    """One base64 image on each line of a TSV file."""

    file: Path
    line_offsets: np.ndarray  # (lines + 1,) byte offsets. The last is the file's size.

    def __len__(self) -> int:
        return len(self.line_offsets) - 1

    def read_fields(self, row: int, max_bytes: int = MAX_IMAGE_BYTES) -> list[bytes]:
        """Return the fields in the first `max_bytes` of line `row`."""
        with self.file.open("rb", buffering=0) as stream:
            stream.seek(self.line_offsets[row])
            return stream.read(min(self._get_line_length(row), max_bytes)).strip().split(b"\t")

    def read_bytes(self, row: int) -> bytes:
        """Decode the last field of line `row`."""
        if self._get_line_length(row) > MAX_IMAGE_BYTES:
            raise ValueError("its line is longer than 128 MiB, the limit")
        return base64.b64decode(self.read_fields(row)[-1], validate=True)

    def get_path(self, row: int) -> str:
        """Return the path that extraction gives the image, or one with its line number if it has no face id."""
        fields = [field.decode(errors="replace") for field in self.read_fields(row, max_bytes=8192)[:5]]
        if len(fields) == 5 and fields[4].startswith("FaceId"):
            mid, search_rank, _, _, face_id = fields
            return f"{mid}/{search_rank}-{face_id}.jpg"
        return f"{fields[0]}/line-{row + 1}.jpg"

    def get_files(self, rows: np.ndarray) -> list[Path]:
        """Return the TSV file."""
        return [self.file]

    def _get_line_length(self, row: int) -> int:
        return self.line_offsets[row + 1] - self.line_offsets[row]


def is_image_tsv(file: Path) -> bool:
    """Return whether the first line of `file` has enough columns for one of MS-Celeb-1M's image files."""
    with file.open("rb") as stream:
        first_line = stream.read(2**16).lstrip().split(b"\n")[0]
    return first_line.count(b"\t") + 1 >= THUMBNAIL_COLUMN_COUNT


def open_tsv(file: Path, workspace: Path, names_file: Path | None, clean_list: Path | None) -> FaceSet:
    """Open the TSV `file`. `clean_list` selects and relabels its images."""
    index = load_or_build_arrays(workspace, "index", get_stat_signature(file), lambda: _index_tsv(file))
    store = TsvStore(file, index["starts"])

    def build_selection() -> Arrays:
        if not clean_list:
            return {"ids": index["ids"]}
        rows, mids = _apply_clean_list(map(store.get_path, range(len(store))), clean_list)
        ids, labels = np.unique(mids, return_inverse=True)
        return {"ids": ids, "labels": labels.astype(np.int32), "rows": np.array(rows)}

    key = [get_stat_signature(file), get_stat_signature(clean_list)]
    selection = load_or_build_arrays(workspace, "index", key, build_selection)
    ids = selection["ids"].tolist()
    identities = resolve_mid_names(ids, file, workspace, names_file)
    if not identities:
        name_by_mid = dict(zip(index["ids"].tolist(), index["names"].tolist(), strict=True))
        identities = [name_by_mid.get(mid, mid) for mid in ids]
    faces = FaceSet(file, store, selection.get("labels", index["labels"]), ids, identities, rows=selection.get("rows"))
    return faces.mark_cropped() if len(store.read_fields(0)) == FACE_COLUMN_COUNT else faces


def open_extracted(root: Path, workspace: Path, names_file: Path | None, clean_list: Path | None) -> FaceSet:
    """Open a directory with one subdirectory for each MID. `clean_list` selects and relabels its images."""

    def build_index() -> Arrays:
        paths = folders.scan_images(root)
        if not clean_list:
            return folders.index_paths(paths, folders.get_top_directories(paths))
        rows, mids = _apply_clean_list(paths, clean_list)
        return folders.index_paths([paths[row] for row in rows], mids)

    key = [folders.get_tree_signature(root, workspace), get_stat_signature(clean_list)]
    index = load_or_build_arrays(workspace, "index", key, build_index)
    if identities := resolve_mid_names(index["ids"].tolist(), root, workspace, names_file):
        index = index | {"names": np.array(identities)}
    return folders.from_index(root, index)


def resolve_mid_names(mids: list[str], source: Path, workspace: Path, names_file: Path | None) -> list[str] | None:
    """Return the name of each of `mids`, from `names_file` or else the name list next to or in the dataset `source`.

    An MID that the list lacks is its own name. Returns None if there is no list.
    """
    file = names_file or folders.find_file(NAME_LIST_PATTERN, [source.absolute().parent, source])
    if file is None:
        return None

    def build_names() -> Arrays:
        name_by_mid = read_mid_names(file, set(mids))
        if not name_by_mid:
            raise FgfError(f"{file} names none of the MIDs in {source}. Each line should be MID, tab, name.")
        return {"names": np.array([name_by_mid.get(mid, mid) for mid in mids])}

    return load_or_build_arrays(workspace, "names", [get_stat_signature(file), mids], build_names)["names"].tolist()


class _TsvIndexer:
    """Collects the offset and label of each line. A *run* is a sequence of consecutive lines with one MID."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self.line_offsets = array("q")
        self.run_starts: list[int] = []
        self.run_labels: list[int] = []
        self.label_by_mid: dict[str, int] = {}
        self.names: list[str] = []
        self._run_prefix = b"\t"  # The current run's MID and a tab.

    def scan_window(self, window: mmap.mmap, window_offset: int, position: int, is_last: bool) -> int:
        """Index the complete lines of `window` from `position`, and return the position after them.

        `window_offset` is the window's offset in the file. If `is_last`, the final line needs no newline.
        """
        # This loop runs millions of times, so it uses local variables, and parses a line only if its MID is new.
        find = window.find
        append_offset = self.line_offsets.append
        prefix = self._run_prefix
        length = len(window)
        while position < length:
            line_end = find(b"\n", position) + 1
            if not line_end:
                if not is_last:
                    break
                line_end = length
            if window[position : position + len(prefix)] == prefix:
                append_offset(window_offset + position)
            elif line := window[position:line_end].strip():
                self._start_run(line)
                prefix = self._run_prefix
                append_offset(window_offset + position)
            position = line_end
        return position

    def _start_run(self, line: bytes) -> None:
        fields = [field[:256].decode(errors="replace") for field in line.split(b"\t", FACE_COLUMN_COUNT)]
        mid = fields[0]
        if len(fields) not in (FACE_COLUMN_COUNT, THUMBNAIL_COLUMN_COUNT) or not MID_PATTERN.fullmatch(mid):
            raise FgfError(
                f"{self.file}, line {len(self.line_offsets) + 1}: expected an MID and 6 or 7 tab-separated columns, "
                f"but found {len(fields)} that start with {mid[:30]!r}. The file is truncated, corrupt or not MS-Celeb."
            )
        if mid not in self.label_by_mid:
            self.label_by_mid[mid] = len(self.names)
            self.names.append(fields[1] if len(fields) == THUMBNAIL_COLUMN_COUNT else mid)
        self._run_prefix = mid.encode() + b"\t"
        self.run_starts.append(len(self.line_offsets))
        self.run_labels.append(self.label_by_mid[mid])


def _index_tsv(file: Path) -> Arrays:
    """Return each line's label and byte offset, and each label's MID and name."""
    file_size = file.stat().st_size
    indexer = _TsvIndexer(file)
    with file.open("rb") as stream, report_progress(f"Indexing {file.name} (MiB)", file_size >> 20) as advance:
        offset = len(codecs.BOM_UTF8) if stream.read(3) == codecs.BOM_UTF8 else 0
        while offset < file_size:
            window_offset = offset - offset % mmap.ALLOCATIONGRANULARITY
            length = min(MMAP_WINDOW_BYTES, file_size - window_offset)
            is_last = window_offset + length == file_size
            with mmap.mmap(stream.fileno(), length, offset=window_offset, access=mmap.ACCESS_READ) as window:
                next_offset = window_offset + indexer.scan_window(
                    window, window_offset, offset - window_offset, is_last
                )
            if next_offset == offset:
                line_number = len(indexer.line_offsets) + 1
                raise FgfError(f"{file}, line {line_number} is longer than 128 MiB, the limit. The file is corrupt.")
            advance((next_offset - offset) >> 20)
            offset = next_offset
    if not indexer.line_offsets:
        raise FgfError(f"{file} is empty.")

    run_lengths = np.diff([*indexer.run_starts, len(indexer.line_offsets)])
    indexer.line_offsets.append(file_size)
    store = TsvStore(file, np.frombuffer(indexer.line_offsets, np.int64))
    _check_last_line(store)
    return {
        "labels": np.repeat(np.array(indexer.run_labels, np.int32), run_lengths),
        "starts": store.line_offsets,
        "ids": np.array(list(indexer.label_by_mid)),
        "names": np.array(indexer.names),
    }


def _check_last_line(store: TsvStore) -> None:
    """Raise FgfError if the file ends without a newline, and its last image does not decode."""
    with store.file.open("rb") as stream:
        stream.seek(-1, os.SEEK_END)
        if stream.read() == b"\n":
            return
    try:
        open_image(store.read_bytes(len(store) - 1)).load()
    except Exception as error:
        raise FgfError(f"{store.file} is truncated in line {len(store):,}. Download it again.") from error


def _apply_clean_list(paths: Iterable[str], clean_list: Path) -> tuple[list[int], list[str]]:
    """Return the indices of the `paths` that `clean_list` selects, and the MID that it assigns to each."""
    log_message(f"Applying {clean_list}")
    label_by_key = _read_clean_list(clean_list)
    # A numeric label stands for the MID whose directory contributes most of its images, or the first in a tie.
    image_counts = Counter((label, key.split("/")[0]) for key, label in label_by_key.items())
    mid_by_label: dict[str, str] = {}
    for (label, mid), _ in image_counts.most_common():
        mid_by_label.setdefault(label, label if MID_PATTERN.fullmatch(label) else mid)

    rows = []
    mids = []
    for row, key in enumerate(map(_get_face_key, paths)):
        if key in label_by_key:
            rows.append(row)
            mids.append(mid_by_label[label_by_key[key]])
    if not rows:
        raise FgfError(f"{clean_list} names none of the set's faces. Is it for another release of MS-Celeb?")
    log_message(f"Found {len(rows):,} of its {len(label_by_key):,} faces.")
    return rows, mids


def _read_clean_list(file: Path) -> dict[str, str]:
    """Read lines of a path and a label, in either order, as face key -> label. A label is a number or an MID."""
    label_by_key: dict[str, str] = {}
    for line_number, line in read_lines(file):
        cells = re.split(r'[\s,;|"]+', line.strip('",;|'))
        if len(cells) == 2 and sum(map(folders.is_image, cells)) == 1:
            path, label = cells if folders.is_image(cells[0]) else cells[::-1]
            label_by_key[_get_face_key(require_relative_path(path, file, line_number))] = label
        elif label_by_key:
            raise FgfError(f"{file}, line {line_number}: expected MID/file.jpg and a label, not {line[:80]!r}.")
    return label_by_key


def _get_face_key(path: str) -> str:
    """Return a key that is equal for both naming conventions of extracted images: 0_FaceId-0 and 0-FaceId-0."""
    return folders.get_path_key(path).replace("_FaceId", "-FaceId")
