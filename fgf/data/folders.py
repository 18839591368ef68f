"""List image files, and index them as a face set."""

import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np

from fgf.data import images
from fgf.data.cache import Arrays, load_or_build_arrays
from fgf.data.datasets import directory_layout
from fgf.data.face_set import FaceSet, UnreadableImageError
from fgf.data.stores import FileStore
from fgf.errors import FgfError, format_truncated_list
from fgf.utils.console import log_message, track_progress
from fgf.utils.filesystem import get_stat_signature

METADATA_SUFFIXES = (".txt", ".csv", ".tsv", ".json", ".xml", ".md", ".db", ".ini", ".npy", ".pts", ".mat", ".info")
ARCHIVE_SUFFIXES = (".parquet", ".arrow", ".tfrecord", ".h5", ".zip", ".tar", ".tgz", ".gz", ".7z", ".rar")
MAX_DEPTH = 8
LFW_IMAGE_SIZE = (250, 250)
LFW_FACE_BOX = (63, 63, 187, 187)  # LFW's images are centered and scaled on the detected face.


def is_image(name: str) -> bool:
    """Return whether `name` has the suffix of a supported image format."""
    return name.lower().endswith(images.SUFFIXES)


def normalize_path(path: str) -> str:
    r"""Return `path` in NFC with forward slashes, without byte order marks, empty or "." parts, or padding spaces.

    >>> normalize_path(".\\Al_Gore\\ 1.jpg")
    'Al_Gore/1.jpg'
    """
    parts = unicodedata.normalize("NFC", path).replace("\ufeff", "").replace("\\", "/").split("/")
    return "/".join(part.strip() for part in parts if part not in ("", "."))


def get_path_key(path: str) -> str:
    """Return the parent directory and stem of `path`, which identify an image in lists with different roots.

    >>> get_path_key("train/n000002/0001_01.jpg")
    'n000002/0001_01'
    """
    key = "/".join(normalize_path(path).split("/")[-2:])
    return key.rpartition(".")[0].rstrip() if is_image(key) else key


def get_top_directories(paths: Sequence[str]) -> list[str]:
    """Return the first component of each of `paths`."""
    return [path.partition("/")[0] for path in paths]


def list_subdirectories(directory: Path) -> list[Path]:
    """Return the non-hidden subdirectories of `directory`, sorted by name."""
    return [Path(entry.path) for entry in _list_visible_entries(directory) if entry.is_dir()]


def find_file(pattern: str, directories: Iterable[Path]) -> Path | None:
    """Return the first entry of `directories` whose name matches the regular expression `pattern`, in any case."""
    for directory in filter(Path.is_dir, directories):
        for entry in _list_visible_entries(directory):
            if re.fullmatch(pattern, entry.name, re.IGNORECASE):
                return Path(entry.path)
    return None


def walk_files(directory: Path, max_depth: int = MAX_DEPTH) -> Iterator[str]:
    """Yield the relative path of every non-hidden file below `directory`, in sorted order."""
    if not max_depth:
        raise FgfError(
            f"{directory} is more than {MAX_DEPTH} directories deep. Does a symbolic link point to its parent?"
        )
    for entry in _list_visible_entries(directory):
        if entry.is_dir():
            yield from (f"{entry.name}/{path}" for path in walk_files(Path(entry.path), max_depth - 1))
        else:
            yield entry.name


def scan_images(root: Path) -> list[str]:
    """Return the relative path of every image in a subdirectory of `root`, and log the files that are skipped."""
    files: list[str] = []
    for directory in track_progress(f"Listing {root.name}", list_subdirectories(root)):
        files += [f"{directory.name}/{path}" for path in walk_files(directory)]
    paths = [file for file in files if is_image(file)]
    if not paths:
        raise _create_no_images_error(root, files)

    unknown_files = [file for file in files if not is_image(file) and not file.lower().endswith(METADATA_SUFFIXES)]
    if unknown_files:
        log_message(
            f"Skipped {len(unknown_files):,} files in {root} that are in no known image format: "
            f"{format_truncated_list(unknown_files)}."
        )
    root_images = [entry.name for entry in _list_visible_entries(root) if entry.is_file() and is_image(entry.name)]
    if root_images:
        log_message(
            f"Skipped {len(root_images):,} images in {root} that are in no identity's directory: "
            f"{format_truncated_list(root_images)}."
        )
    return paths


def get_tree_signature(root: Path, workspace: Path) -> list[object]:
    """Return a cache key that changes when a file is added to or removed from any directory below `root`.

    Each level's subdirectories are cached in `workspace`, so that an unchanged large set is not listed again.
    """
    signatures: list[object] = []
    directories = list_subdirectories(root.absolute())
    for _ in range(MAX_DEPTH):
        if not directories:
            break
        level_signatures = list(map(get_stat_signature, directories))
        signatures += level_signatures
        list_children = partial(_list_child_directories, directories)
        children = load_or_build_arrays(workspace, "directories", level_signatures, list_children)
        directories = list(map(Path, children["paths"].tolist()))
    return signatures


def index_paths(paths: Sequence[str], people: Sequence[str], exact_labels: bool = False) -> Arrays:
    """Build the arrays from which `from_index` creates a face set.

    Args:
        paths: The relative path of each image.
        people: The identity of each image. Names that differ only in case, or in spaces and underscores, are merged.
        exact_labels: Merge no such names. Use it for labels that a program generated.
    """
    id_by_key: dict[str, str] = {}
    id_by_name = {}
    for name in sorted(set(people)):
        normalized = normalize_path(name)
        key = name if exact_labels else normalized.casefold().replace(" ", "_")
        id_by_name[name] = id_by_key.setdefault(key, normalized)
    ids = sorted(set(id_by_key.values()))
    label_by_id = {identity_id: label for label, identity_id in enumerate(ids)}
    labels = np.array([label_by_id[id_by_name[name]] for name in people], np.int32)
    store = FileStore.from_paths(Path(), paths)
    return {"labels": labels, "ids": np.array(ids), "characters": store.characters, "ends": store.offsets}


def from_index(root: Path, index: Arrays) -> FaceSet:
    """Create the face set of the files in `index`, whose paths are relative to `root`.

    `index` is a result of `index_paths`. It may also have "names" for each identity, and "regions", "landmarks" or
    "roles" for each image.
    """
    ids = index["ids"].tolist()
    names = index["names"].tolist() if "names" in index else ids
    details: Arrays = {name: index[name] for name in ("regions", "landmarks", "roles") if name in index}
    return FaceSet(root, FileStore(root, index["characters"], index["ends"]), index["labels"], ids, names, details)


def add_lfw_regions(faces: FaceSet) -> FaceSet:
    """Add LFW's fixed face region if a sample of `faces` has LFW's format: Name/Name_0001.jpg, 250 x 250 pixels."""
    with suppress(UnreadableImageError):
        for index in faces.sample_indices(8):
            with faces.wrap_read_errors(index):
                has_lfw_name = re.fullmatch(r"(.+)/\1_\d{4}\.jpg", faces.get_path(index))
                if not has_lfw_name or images.open_image(faces.read_bytes(index)).size != LFW_IMAGE_SIZE:
                    return faces
    region = images.pad_boxes(np.array([LFW_FACE_BOX]))
    return faces.with_details(regions=np.broadcast_to(region, (len(faces), 4)))


def open_identity_directories(root: Path, workspace: Path, boxes: bool, subfolders: bool) -> FaceSet:
    """Open a set that has one subdirectory of `root` for each identity. The options are those of `open_faces`."""

    def build_index() -> Arrays:
        paths = scan_images(root)
        if not subfolders:
            directory_layout.check_identity_level([path.split("/")[:-1] for path in paths], str(root))
        return index_paths(paths, get_top_directories(paths))

    key = [directory_layout.VERSION, get_tree_signature(root, workspace), subfolders]
    index = load_or_build_arrays(workspace, "index", key, build_index)
    faces = from_index(root, index)
    return add_lfw_regions(faces) if boxes else faces


def open_unlabeled_directory(root: Path) -> FaceSet | None:
    """Open a flat directory of images, with one identity for each image. Return None if `root` is anything else."""
    if not root.is_dir() or list_subdirectories(root):
        return None
    paths = list(filter(is_image, walk_files(root)))
    return from_index(root, index_paths(paths, paths)) if paths else None


def _list_child_directories(directories: list[Path]) -> Arrays:
    """Return the paths of the subdirectories of `directories`."""
    is_directory = []  # The first array has a row for each entry, so that the cache stores a large listing.
    paths = []
    for directory in directories:
        for entry in _list_visible_entries(directory):
            is_directory.append(entry.is_dir())
            if is_directory[-1]:
                paths.append(entry.path)
    return {"is_directory": np.array(is_directory, bool), "paths": np.array(paths, str)}


def _create_no_images_error(root: Path, nested_files: list[str]) -> FgfError:
    """Describe what `root` has in place of identity directories with images."""
    message = f"{root} has no images in identity directories. Expected {root / 'PERSON' / 'IMAGE.jpg'}."
    files = [entry.name for entry in _list_visible_entries(root) if not entry.is_dir()] + nested_files
    image_files = list(filter(is_image, files))
    other_files = [file for file in files if not is_image(file)]
    archives = [file for file in files if file.lower().endswith(ARCHIVE_SUFFIXES)]
    if archives:
        message += f" It has {format_truncated_list(archives)}, which fgf does not read. Extract the images first."
    elif image_files:
        message += (
            f" Its images ({format_truncated_list(image_files)}) need a table of paths and identities. Name that "
            "labels.csv, or give it as the root."
        )
        if other_files:
            message += f" Its other files are {format_truncated_list(other_files)}."
    elif files:
        message += (
            f" Its files ({format_truncated_list(files)}) lack an image's suffix, such as .jpg or .png. If they are "
            "images, add one."
        )
    return FgfError(message)


def _list_visible_entries(directory: Path) -> list[os.DirEntry]:
    with os.scandir(directory) as entries:
        visible_entries = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    return sorted(visible_entries, key=lambda entry: entry.name)
