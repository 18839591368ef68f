"""Disguised Faces in the Wild (DFW): one directory for each subject, with each image's role in its file name."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fgf.data import folders
from fgf.data.face_set import FaceSet, Role
from fgf.data.images import pad_boxes
from fgf.data.parsing import path_lists
from fgf.errors import FgfError, format_truncated_list

SPLIT_DIRECTORIES = {"test": "Testing_data", "train": "Training_data"}


class DfwLocation(NamedTuple):
    """DFW's root directory, and the split if the user's path named one."""

    root: Path
    split: str | None


def find_location(path: Path) -> DfwLocation | None:
    """Return DFW's location if `path` is its root, a split's directory or a split's list, or else None."""
    for split, name in SPLIT_DIRECTORIES.items():
        if path.name.lower() in (name.lower(), f"{name.lower()}_face_name.txt"):
            return DfwLocation(path.parent, split)
    split_pattern = "|".join(SPLIT_DIRECTORIES.values())
    if folders.find_file(rf"({split_pattern})(_face_name\.txt)?", [path]):
        return DfwLocation(path, None)
    return None


def parse_role(path: str) -> Role:
    """Return the role that the file name of `path` encodes."""
    stem = folders.get_path_key(path).split("/")[-1]
    if "_I_" in stem:
        return Role.IMPERSONATOR
    if "_h_" in stem:
        return Role.DISGUISED
    return Role.VALIDATION if stem.endswith("_a") else Role.NORMAL


def create_face_set(root: Path, paths: Sequence[str]) -> FaceSet:
    """Create a face set from DFW `paths`, relative to `root`, with the subjects and roles that they encode."""
    roles = np.array(list(map(parse_role, paths)), np.int8)
    subjects = [path.split("/")[-2] for path in paths]
    return folders.from_index(root, folders.index_paths(paths, subjects) | {"roles": roles})


def open_dfw(root: Path, split: str, boxes: bool) -> FaceSet:
    """Open the "train" or "test" `split`, with its face boxes if `boxes` is set and it has them.

    If the split has a list, that determines the images and their order, and the image files need not exist.
    """
    name = SPLIT_DIRECTORIES[split]
    directory = folders.find_file(name, [root])
    list_file = folders.find_file(rf"{name}_face_name\.txt", [root])
    if not directory and not list_file:
        raise FgfError(f"{root} has neither {name}/ nor {name}_face_name.txt. Give DFW's root directory.")
    existing_paths = []
    if directory and (not list_file or folders.list_subdirectories(directory)):
        existing_paths = [f"{directory.name}/{path}" for path in folders.scan_images(directory)]
    paths = _resolve_listed_paths(list_file, existing_paths) if list_file else existing_paths
    faces = create_face_set(root, paths)

    box_file = folders.find_file(rf"{name}_face_coordinates?\.txt", [root])
    if boxes and box_file and existing_paths:
        faces = faces.with_details(regions=pad_boxes(_read_boxes(box_file, paths)))
        path_lists.check_boxes_fit(faces, box_file)
    return faces


def _resolve_listed_paths(list_file: Path, existing_paths: list[str]) -> list[str]:
    """Return the paths in `list_file`, each spelled as it is on disk if it is among `existing_paths`."""
    listed_paths = path_lists.read_path_list(list_file)
    keys = list(map(_get_file_key, listed_paths))
    if duplicates := [key for key, count in Counter(keys).items() if count > 1]:
        raise FgfError(f"{list_file} lists {format_truncated_list(duplicates)} more than once.")
    path_by_key = {_get_file_key(path): path for path in existing_paths}
    return [path_by_key.get(key) or folders.normalize_path(path) for key, path in zip(keys, listed_paths, strict=True)]


def _read_boxes(file: Path, paths: list[str]) -> np.ndarray:
    boxes = path_lists.read_numbers_by_path(file, 4, paths)
    invalid_paths = [paths[row] for row in np.flatnonzero((boxes[:, 2:] <= boxes[:, :2]).any(axis=1))]
    if invalid_paths:
        raise FgfError(
            f"{file}: the box of {format_truncated_list(invalid_paths)} is not x1 y1 x2 y2. "
            "Correct it, or set benchmark.boxes=false to use the uncropped images."
        )
    return boxes


def _get_file_key(path: str) -> str:
    return folders.get_path_key(path) + Path(folders.normalize_path(path)).suffix.lower()
