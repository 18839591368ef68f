"""The output directory, in which fgf replaces or removes only the unedited files that it wrote."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from fgf.errors import FgfError, format_truncated_list
from fgf.legacy import find_format_1_output_files
from fgf.utils.filesystem import compute_file_digest, write_atomically, write_text

MANIFEST_FILE = ".fgf-files.json"  # Maps each file's name to the digests that it may have if fgf wrote it.
REPORT_FILE = "report.html"
REPORT_PARTS_DIRECTORY = "report_parts"


def check_output_directory(directory: Path, file_names: Iterable[str]) -> set[str]:
    """Raise FgfError if writing `file_names` would replace a user's file. Return the names of fgf's own files."""
    managed_names = _find_managed_files(directory)
    conflicts = [name for name in file_names if (directory / name).exists() and name not in managed_names]
    if conflicts:
        raise FgfError(
            f"{directory} already has {format_truncated_list(conflicts)}, which fgf did not write, or which was edited "
            "since. Move it away, or choose another directory with out=DIR."
        )
    return managed_names


def write_output_files(directory: Path, files: dict[str, bytes]) -> None:
    """Write `files`, whose keys are relative paths, and remove the other files that fgf wrote to `directory`."""
    managed_names = check_output_directory(directory, files)
    new_digests = {name: [hashlib.sha256(content).hexdigest()[:16]] for name, content in files.items()}
    # While the files are written, the manifest lists both the old and the new digests. After an interruption, every
    # file is then still recognized.
    interim_digests = dict(new_digests)
    for name in managed_names:
        interim_digests[name] = [compute_file_digest(directory / name), *new_digests.get(name, [])]
    write_text(directory / MANIFEST_FILE, json.dumps(interim_digests, indent=1))
    for name in managed_names - set(files):  # A stale table or report could be mistaken for this evaluation's.
        (directory / name).unlink()
    for name, content in files.items():
        with write_atomically(directory / name) as temporary_path:
            temporary_path.write_bytes(content)
    write_text(directory / MANIFEST_FILE, json.dumps(new_digests, indent=1))


def _find_managed_files(directory: Path) -> set[str]:
    """Return the relative paths of the files that fgf wrote, and that have not been edited since."""
    paths = [*directory.glob("*"), *directory.glob(f"{REPORT_PARTS_DIRECTORY}/*")]
    files = {path.relative_to(directory).as_posix(): path for path in paths if path.is_file()}
    with suppress(OSError, ValueError):
        manifest = json.loads((directory / MANIFEST_FILE).read_bytes())
        return {
            name for name, path in files.items() if name in manifest and compute_file_digest(path) in manifest[name]
        }
    return find_format_1_output_files(files)
