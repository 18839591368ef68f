"""InsightFace's RecordIO files (MS1MV2, MS1MV3), read without MXNet."""

import math
import os
import struct
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

import numpy as np

from fgf.data import folders
from fgf.data.cache import Arrays, load_or_build_arrays
from fgf.data.datasets.msceleb import resolve_mid_names
from fgf.data.face_set import FaceSet, UnreadableImageError
from fgf.data.images import ALIGNED_SIDE, open_image
from fgf.data.names import MID_PATTERN
from fgf.data.parsing.text import read_lines, read_rows
from fgf.data.stores import MAX_IMAGE_BYTES, ImageStore
from fgf.errors import FgfError
from fgf.utils.console import report_progress
from fgf.utils.filesystem import get_stat_signature, require_existing_path

MAGIC = struct.pack("<I", 0xCED7230A)
CHUNK_HEADER = struct.Struct("<4sI")  # The magic number; a flag in 3 bits and a length in LENGTH_BITS.
RECORD_HEADER = struct.Struct("<IfQQ")  # The length of the label array, a scalar label and two ids.
LENGTH_BITS = 29
ONLY_CHUNK, FIRST_CHUNK, MIDDLE_CHUNK, LAST_CHUNK = range(4)  # Values of the flag.
MAX_INT64_DIGITS = 18
INDEX_VERSION = 2  # Increment it when the same files would give another index.
RECORDS_PER_STEP = 4096  # Of the progress bar.


@dataclass(frozen=True)
class RecordStore(ImageStore):
    """The image records of a RecordIO file."""

    file: Path
    keys: np.ndarray  # Each record's key in the .idx file.
    offsets: np.ndarray  # Each record's byte offset.

    def __len__(self) -> int:
        return len(self.keys)

    def read_bytes(self, row: int) -> bytes:
        """Return the payload of the record at `row`."""
        with self.file.open("rb") as stream:
            _, image = _read_record(stream, int(self.offsets[row]))
        return image

    def get_path(self, row: int) -> str:
        """Return the record's key, since records have no names."""
        return str(self.keys[row])

    def get_files(self, rows: np.ndarray) -> list[Path]:
        """Return the RecordIO file."""
        return [self.file]


def open_recordio(file: Path, workspace: Path, names_file: Path | None) -> FaceSet:
    """Open a .rec `file`, with the .idx file and the optional .lst file next to it. `names_file` names its MIDs."""
    idx_file = require_existing_path(file.with_suffix(".idx"))
    lst_file = folders.find_file(rf"{file.stem}\.lst", [file.parent])
    key = [INDEX_VERSION, *map(get_stat_signature, (file, idx_file, lst_file))]
    index = load_or_build_arrays(workspace, "index", key, lambda: _build_index(file, idx_file, lst_file))
    ids = index["ids"].tolist()
    identities = ids
    if names_file or any(map(MID_PATTERN.fullmatch, ids)):
        identities = resolve_mid_names(ids, file, workspace, names_file) or ids
    faces = FaceSet(file, RecordStore(file, index["keys"], index["offsets"]), index["labels"], ids, identities)
    # InsightFace's files are aligned, but im2rec can write any images.
    return faces.mark_aligned() if _sample_image_sizes(faces) <= {(ALIGNED_SIDE, ALIGNED_SIDE)} else faces


def _sample_image_sizes(faces: FaceSet) -> set[tuple[int, int]]:
    sizes = set()
    for index in faces.sample_indices(16):
        with suppress(UnreadableImageError), faces.wrap_read_errors(index):
            sizes.add(open_image(faces.read_bytes(index)).size)
    return sizes


def _read_record(stream: BinaryIO, offset: int) -> tuple[float, bytes]:
    """Return the class and encoded image of the record at `offset`. Header and identity records have no image."""
    stream.seek(offset)
    chunks: list[bytes] = []
    record_size = 0
    flag = None
    while flag not in (ONLY_CHUNK, LAST_CHUNK):
        magic, flag_and_length = CHUNK_HEADER.unpack(_read_exactly(stream, CHUNK_HEADER.size))
        flag, length = divmod(flag_and_length, 1 << LENGTH_BITS)
        record_size += CHUNK_HEADER.size + length
        valid_flags = (MIDDLE_CHUNK, LAST_CHUNK) if chunks else (ONLY_CHUNK, FIRST_CHUNK)
        if magic != MAGIC or flag not in valid_flags:
            raise ValueError(f"no record starts at byte {offset:,}; the file or its index is corrupt")
        if record_size > MAX_IMAGE_BYTES:
            raise ValueError(f"the record at byte {offset:,} claims more than 128 MiB, the limit for an image")
        chunks.append(_read_exactly(stream, length))
        stream.seek(-length % 4, os.SEEK_CUR)  # Chunks are padded to four bytes.
    data = MAGIC.join(chunks)  # The writer splits a record wherever it contains the magic number.
    label_count, label, *_ = RECORD_HEADER.unpack_from(data)
    if label_count:
        (label,) = struct.unpack_from("<f", data, RECORD_HEADER.size)
    return label, data[RECORD_HEADER.size + 4 * label_count :]


def _read_exactly(stream: BinaryIO, byte_count: int) -> bytes:
    data = stream.read(byte_count)
    if len(data) < byte_count:
        raise ValueError("the file is truncated. Download or copy it again")
    return data


def _build_index(file: Path, idx_file: Path, lst_file: Path | None) -> Arrays:
    """Return the label, key and offset of each image record, sorted by key, and the id of each label."""
    keys, offsets = _read_idx_file(idx_file).T
    classes = _read_classes(file, idx_file, keys, offsets)
    rows = np.flatnonzero(classes >= 0)
    if not len(rows):
        raise FgfError(f"{file} holds no image.")
    rows = rows[keys[rows].argsort()]
    class_numbers, labels = np.unique(classes[rows], return_inverse=True)
    id_by_class = _read_class_ids(lst_file) if lst_file else {}
    ids = np.array([id_by_class.get(number, str(number)) for number in class_numbers.tolist()])
    return {"labels": labels.astype(np.int32), "keys": keys[rows], "offsets": offsets[rows], "ids": ids}


def _read_idx_file(file: Path) -> np.ndarray:
    """Return (records, 2) keys and offsets, sorted by offset."""
    values = []
    for line_number, line in read_lines(file):
        key, _, offset = line.partition("\t")
        if not (key.isdecimal() and offset.isdecimal()) or max(len(key), len(offset)) > MAX_INT64_DIGITS:
            raise FgfError(f"{file}, line {line_number}: expected a key, a tab and an offset, not {line[:60]!r}.")
        values += [int(key), int(offset)]
    if not values:
        raise FgfError(f"{file} is empty.")
    entries = np.array(values, np.int64).reshape(-1, 2)
    if len(np.unique(entries[:, 1])) < len(entries):
        raise FgfError(f"{file} is corrupt: it gives two keys the same offset.")
    return entries[entries[:, 1].argsort()]


def _read_classes(file: Path, idx_file: Path, keys: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Validate every record, and return its class, or -1 if it has no image."""
    classes = np.full(len(keys), -1, np.int64)
    last_row = len(keys) - 1
    with file.open("rb") as stream, report_progress(f"Indexing {file.name}", len(keys)) as advance:
        for row in [last_row, *range(len(keys))]:  # The last record is also read first, to detect truncation early.
            try:
                label, image = _read_record(stream, int(offsets[row]))
                if image and not (math.isfinite(label) and 0 <= label < 2**31):
                    raise ValueError(f"its class is {label}")
            except (ValueError, OSError, struct.error) as error:
                raise FgfError(f"{file}, record {keys[row]}: {error}.") from error
            if image:
                classes[row] = label
            if (row + 1) % RECORDS_PER_STEP == 0:
                advance(RECORDS_PER_STEP)
        last_record_end = stream.tell()
        if stream.seek(0, os.SEEK_END) > last_record_end:
            raise FgfError(f"{idx_file} is truncated: {file.name} has records past its last entry.")
    return classes


def _read_class_ids(lst_file: Path) -> dict[int, str]:
    """Return class -> the directory that its images came from, or {} if the directories are not identities."""
    directories_by_class: dict[int, set[str]] = {}
    for line_number, cells in read_rows(lst_file, allow_spaces=True):
        if entry := _parse_lst_row(lst_file, line_number, cells):
            class_number, directory = entry
            directories_by_class.setdefault(class_number, set()).add(directory)

    id_by_class = {}
    for class_number, directories in directories_by_class.items():
        if len(directories) == 1:
            id_by_class[class_number] = min(directories)
        elif all(map(MID_PATTERN.fullmatch, directories)):
            raise FgfError(
                f"{lst_file}: class {class_number} has more than one MID, so the list cannot name the identities. "
                "Remove it, and match them by face."
            )
    # This is false if, for example, all images came from one directory.
    is_one_to_one = len(set(id_by_class.values())) == len(directories_by_class)
    return id_by_class if is_one_to_one or all(map(MID_PATTERN.fullmatch, id_by_class.values())) else {}


def _parse_lst_row(file: Path, line_number: int, cells: list[str]) -> tuple[int, str] | None:
    """Return (class, directory) from im2rec's "index, class, path" or MS1MV3's "flag, path, class", or None."""
    if len(cells) < 3:
        return None
    is_im2rec = folders.is_image(cells[-1]) and not folders.is_image(cells[1])
    path, class_cell = (cells[-1], cells[1]) if is_im2rec else (cells[1], cells[2])
    directory, separator, _ = folders.get_path_key(path).partition("/")
    if not separator or not (is_im2rec or MID_PATTERN.fullmatch(directory)):
        return None
    try:
        return int(float(class_cell.replace(",", "."))), directory
    except (ValueError, OverflowError) as error:
        raise FgfError(
            f"{file}, line {line_number}: expected a class number for {path}, not {class_cell!r}. Correct the list, or "
            "remove it to number the identities."
        ) from error
