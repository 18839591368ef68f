"""Read a training set's identity names from a dataset or from a list of names."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from fgf.data import folders
from fgf.data.datasets.factory import find_dataset, open_faces
from fgf.data.datasets.msceleb import NAME_LIST_PATTERN, is_image_tsv
from fgf.data.face_set import FaceSet
from fgf.data.names import MID_PATTERN, is_anonymous
from fgf.data.parsing.name_lists import detect_list_format, read_identity_meta, read_mid_names, read_name_list
from fgf.data.parsing.text import read_lines
from fgf.errors import FgfError
from fgf.utils.filesystem import require_existing_path

MAX_MSCELEB_IDENTITIES = 100_000  # With images. A longer list of MIDs is the list of one million names.


def has_names(names: Sequence[str]) -> bool:
    """Return whether more than half of `names` are real names, rather than anonymous IDs."""
    return 2 * sum(map(is_anonymous, names)) < len(names)


def strip_id_prefixes(identity_ids: Iterable[str]) -> set[str]:
    """Return `identity_ids` without their directory prefixes, so that "train/n000002" becomes "n000002"."""
    return {identity_id.rpartition("/")[2] for identity_id in identity_ids}


def open_if_dataset(path: Path, workspace: Path) -> FaceSet | None:
    """Open `path` as a dataset. Return None for a text file, or for a directory without subdirectories."""
    source = find_dataset(require_existing_path(path))
    if source.is_dir():
        is_dataset = bool(folders.list_subdirectories(source))
    else:
        is_dataset = source.suffix == ".rec" or (source.suffix == ".tsv" and is_image_tsv(source))
    return open_faces(source, boxes=False, workspace=workspace) if is_dataset else None


def read_mids(path: Path) -> list[str]:
    """Return the sorted Freebase MIDs in an MS-Celeb clean list, or in any text file with one MID on a line."""
    mids = set()
    for _, line in read_lines(path):
        if match := MID_PATTERN.search(line):
            mids.add(match[0])
    if not mids:
        raise FgfError(f"{path} has no MID such as m.0107_f. Give the training set or its clean list.")
    return sorted(mids)


def read_identity_names(path: Path, workspace: Path, trained_ids: Sequence[str] | None = None) -> list[str] | None:
    """Return one name for each identity in `path`: a dataset, a plain list, or VGGFace2's or MS-Celeb's name list.

    The last two also name identities that were not trained on, and `trained_ids` restricts them. Return None for
    MS-Celeb's list of one million names without any of `trained_ids`, because 90% of its identities have no image.
    """
    if faces := open_if_dataset(path, workspace):
        return faces.identities
    list_format = detect_list_format(path)
    if list_format == "plain":
        return list(dict.fromkeys(read_name_list(path)))
    requested_ids = strip_id_prefixes(trained_ids or ())
    if list_format == "vggface2":
        return _read_vggface2_names(path, requested_ids)
    return _read_msceleb_names(path, requested_ids)


def _read_vggface2_names(path: Path, requested_ids: set[str]) -> list[str]:
    """Return the names of `requested_ids`, or of the whole training split if `path` lists none of them."""
    metadata = read_identity_meta(path)
    requested_names = [name for identity_id, (name, _) in metadata.items() if identity_id in requested_ids]
    return requested_names or [name for name, is_in_training_split in metadata.values() if is_in_training_split]


def _read_msceleb_names(path: Path, requested_ids: set[str]) -> list[str] | None:
    requested_mids = set(filter(MID_PATTERN.fullmatch, requested_ids))
    names_by_mid = read_mid_names(path, requested_mids or None)
    is_full_list = len(names_by_mid) > MAX_MSCELEB_IDENTITIES or re.fullmatch(
        NAME_LIST_PATTERN, path.name, re.IGNORECASE
    )
    if is_full_list and requested_ids.isdisjoint(names_by_mid):
        return None
    return list(names_by_mid.values())
