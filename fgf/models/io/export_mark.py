"""Store an export's mark in each container, where the program that deploys the file does not see it.

ONNX and safetensors have metadata. A torch.save archive has the mark as its zip comment, and a pickle after its last
opcode, so in both it ends the file.
"""

import io
import os
import zipfile
from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import safe_open

if TYPE_CHECKING:
    from onnx import ModelProto

MARK_KEY = "fgf_export"
TRAILER_PREFIX = f"{MARK_KEY}=".encode()
MAX_TRAILER_BYTES = 4096


def add_graph_mark(proto: "ModelProto", mark: str) -> None:
    """Add `mark` to the metadata of `proto`."""
    proto.metadata_props.add(key=MARK_KEY, value=mark)


def pop_graph_mark(proto: "ModelProto") -> str | None:
    """Remove the mark from `proto`, and return it. The graph then has the digest of the model that was exported."""
    for index, entry in enumerate(proto.metadata_props):
        if entry.key == MARK_KEY:
            return proto.metadata_props.pop(index).value
    return None


def add_archive_mark(archive_content: io.BytesIO, mark: str) -> None:
    """Set the comment of the zip archive in `archive_content` to `mark`."""
    with zipfile.ZipFile(archive_content, "a") as archive:
        archive.comment = encode_trailer(mark)


def encode_trailer(mark: str) -> bytes:
    """Return the bytes that end a file with `mark`."""
    return TRAILER_PREFIX + mark.encode()


def read_trailer_mark(path: Path) -> str | None:
    """Return the mark that ends the file `path`, or None."""
    with path.open("rb") as file:
        file.seek(-min(MAX_TRAILER_BYTES, path.stat().st_size), os.SEEK_END)
        _, prefix, mark = file.read().rpartition(TRAILER_PREFIX)
    return mark.decode(errors="replace") if prefix else None


def read_safetensors_mark(path: Path) -> str | None:
    """Return the mark in the metadata of the safetensors file `path`, or None."""
    with safe_open(path, "pt") as file:
        return (file.metadata() or {}).get(MARK_KEY)
