"""Path validation, hashing and atomic writes."""

import errno
import hashlib
import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from fgf.errors import FgfError, format_suggestion

DIGEST_LENGTH = 16  # Hexadecimal digits. Digests are stored in workspaces, so this must not change.

_PACKAGE_DIRECTORY = Path(__file__).parent.parent
_WHEEL_CONFIG_DIRECTORY = _PACKAGE_DIRECTORY / "conf"
# A wheel has conf/ inside the package, and a source checkout has it next to the package.
CONFIG_DIRECTORY = _WHEEL_CONFIG_DIRECTORY if _WHEEL_CONFIG_DIRECTORY.is_dir() else _PACKAGE_DIRECTORY.parent / "conf"


def require_existing_path(path: str | Path) -> Path:
    """Return `path` with `~` expanded. If it does not exist, raise an FgfError that suggests a similar name."""
    if not isinstance(path, str | os.PathLike):
        raise FgfError(f"Expected a path, not {path!r}.")
    path = Path(path).expanduser()
    if not path.exists():
        sibling_names = (sibling.name for sibling in path.parent.glob("*"))
        raise FgfError(f"{path} does not exist.{format_suggestion(path.name, sibling_names) or ' Check the path.'}")
    return path


def get_stat_signature(path: Path | None) -> list[object]:
    """Return a cache key that changes with a file's content, or with a directory's list of entries."""
    if path is None:
        return []
    status = path.stat()
    return [str(path.absolute()), status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def compute_digest(*parts: object) -> str:
    """Return a short hash of `parts`, serialized as JSON. A value that JSON lacks is converted with `str`."""
    serialized = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(serialized.encode()).hexdigest()[:DIGEST_LENGTH]


def compute_array_digest(*arrays: Any) -> str:
    """Return a short hash of the bytes of NumPy `arrays`. Shapes and dtypes are not hashed."""
    hasher = hashlib.sha256()
    for array in arrays:
        hasher.update(array.tobytes())
    return hasher.hexdigest()[:DIGEST_LENGTH]


def compute_file_digest(path: Path) -> str:
    """Return a short hash of the content of the file at `path`."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:DIGEST_LENGTH]


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path that replaces `path` on success, so that a crash or a full disk leaves `path` intact."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield temporary_path
        with temporary_path.open("rb+") as file:
            os.fsync(file.fileno())
        temporary_path.replace(path)
    except OSError as error:
        # NumPy reports a full disk as a short write, with no errno.
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG) or " written" in str(error):
            raise OSError(f"Cannot write {path}: the disk is full, or a quota is used up. Free some space.") from error
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    """Write `text` to `path` atomically, as UTF-8 and without newline translation."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, encoding="utf-8", newline="")
