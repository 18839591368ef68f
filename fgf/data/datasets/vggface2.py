"""VGGFace2: images such as n000002/0001_01.jpg, with optional names, boxes and landmarks."""

from pathlib import Path

import numpy as np

from fgf.data import folders
from fgf.data.cache import Arrays, load_or_build_arrays
from fgf.data.face_set import FaceSet
from fgf.data.images import pad_boxes
from fgf.data.parsing import path_lists
from fgf.data.parsing.name_lists import read_identity_meta
from fgf.errors import FgfError, format_truncated_list
from fgf.utils.filesystem import get_stat_signature

METADATA_DIRECTORIES = (".", "meta", "label", "bb_landmark", "meta/bb_landmark")


def open_vggface2(root: Path, workspace: Path, names_file: Path | None, boxes: bool) -> FaceSet:
    """Open the split whose directory is `root`. Its metadata may be under `root`, its parent or its grandparent.

    `names_file` replaces identity_meta.csv. With `boxes=False`, the box and landmark files are ignored.
    """
    split = "test" if root.name.lower().endswith("test") else "train"
    ancestors = root.absolute().parents[:2] if root.name.lower().endswith(split) else []
    directories = [base / name for base in (root, *ancestors) for name in METADATA_DIRECTORIES]
    names_file = names_file or folders.find_file(r"identity_meta\.csv", directories)
    list_file = folders.find_file(rf"{split}_list\.txt", directories)
    box_file = folders.find_file(rf"loose_bb_{split}\.csv", directories) if boxes else None
    landmark_file = folders.find_file(rf"loose_landmark_{split}\.csv", directories) if boxes else None

    def build_index() -> Arrays:
        metadata = read_identity_meta(names_file) if names_file else {}
        name_by_id = {identity_id: name for identity_id, (name, _) in metadata.items()}
        paths = folders.scan_images(root)
        if list_file:
            paths = _filter_by_list(paths, list_file)
        index = folders.index_paths(paths, folders.get_top_directories(paths))
        index["names"] = np.array([name_by_id.get(identity_id, identity_id) for identity_id in index["ids"]])
        if box_file:
            x, y, width, height = path_lists.read_numbers_by_path(box_file, 4, paths).T
            index["regions"] = pad_boxes(np.stack([x, y, x + width, y + height], axis=1))
        if landmark_file:
            index["landmarks"] = path_lists.read_numbers_by_path(landmark_file, 10, paths).reshape(-1, 5, 2)
        return index

    key = (
        folders.get_tree_signature(root, workspace),
        *map(get_stat_signature, (names_file, list_file, box_file, landmark_file)),
    )
    faces = folders.from_index(root, load_or_build_arrays(workspace, "index", key, build_index))
    if box_file:
        path_lists.check_boxes_fit(faces, box_file)
    return faces


def _filter_by_list(paths: list[str], list_file: Path) -> list[str]:
    listed_keys = set(map(folders.get_path_key, path_lists.read_path_list(list_file)))
    keys = list(map(folders.get_path_key, paths))
    if missing_keys := listed_keys.difference(keys):
        raise FgfError(
            f"{list_file} lists images that do not exist: {format_truncated_list(sorted(missing_keys))}. "
            "Finish extracting the set, or remove the list to train on the existing images."
        )
    return [path for path, key in zip(paths, keys, strict=True) if key in listed_keys]
