"""Datasets that are defined by a manifest: a table of image paths and identities."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from fgf.data import folders
from fgf.data.face_set import FaceSet
from fgf.data.parsing.manifests import read_manifest, read_manifest_rows
from fgf.errors import FgfError, format_truncated_list

MAX_LINE_BYTES = 600
SUFFIXES = (".csv", ".tsv", ".txt", ".lst", ".jsonl")
FILE_STEM_PATTERN = re.compile(r".*(label|identit|people|person|subject).*|train|data|list|metadata|_classes")
ANNOTATION_DIRECTORY_PATTERN = re.compile(r"anno(tation)?s?|meta(data)?|labels?|lists?")
MAX_IMAGE_DIRECTORY_DEPTH = 2  # Below the manifest's directory, or below the parent of a directory of annotations.


def find_manifest(directory: Path) -> Path | None:
    """Return the nearest manifest that labels the images of the flat `directory`, or None.

    It is in `directory`, up to two levels above it, or in a directory of annotations at one of those levels.
    """
    if folders.list_subdirectories(directory):
        return None
    for files in _generate_nearby_files(directory):
        manifests = [
            file for file in files if _has_manifest_name(file, directory) and _lists_images_in(file, directory)
        ]
        if len(manifests) > 1:
            raise FgfError(
                f"Several tables list the images in {directory}: {format_truncated_list(manifests)}. "
                "Give the one to use as the root."
            )
        if manifests:
            return manifests[0]
    return None


def select_labeled_directories(parent: Path, directories: list[Path]) -> list[Path]:
    """Return those of `parent`'s `directories` that have all the images which a manifest lists by bare file name."""
    labeled_directories = []
    for file in [*parent.glob("*"), *_list_annotation_files(parent)]:
        paths = list(_generate_listed_paths(file)) if _has_manifest_name(file, parent) else []
        if paths and not any("/" in path for path in paths):
            labeled_directories += [each for each in directories if all((each / path).is_file() for path in paths)]
    return sorted(set(labeled_directories))


def has_short_lines(file: Path) -> bool:
    """Return whether the first lines of `file` are short enough for a manifest. MS-Celeb-1M's contain the images."""
    with file.open("rb") as stream:
        return all(len(line) < MAX_LINE_BYTES for line in stream.read(2**16).splitlines())


def open_manifest(source: Path) -> FaceSet:
    """Open a manifest's images. `source` is the manifest, or a flat directory for which `find_manifest` finds one."""
    file = (find_manifest(source) or source) if source.is_dir() else source
    paths, identities = read_manifest(file)
    is_image_root = source.is_dir() and (source / paths[0]).is_file()
    root = source if is_image_root else _find_image_root(file, paths[0])
    return folders.from_index(root, folders.index_paths(paths, identities))


def _find_image_root(file: Path, first_path: str) -> Path:
    """Return the directory nearest to the manifest `file` that contains `first_path`."""
    bases = [file.parent]
    if ANNOTATION_DIRECTORY_PATTERN.fullmatch(file.absolute().parent.name.lower()):
        bases.append(file.absolute().parents[1])
    for base in bases:
        for depth in range(MAX_IMAGE_DIRECTORY_DEPTH + 1):
            directories = sorted(base.glob("[!.]*/" * depth)) if depth else [base]
            roots = [directory for directory in directories if (directory / first_path).is_file()]
            if len(roots) > 1:
                raise FgfError(
                    f"{file} lists {first_path}, which is in {format_truncated_list(roots)}. "
                    "Give the images' directory as the root."
                )
            if roots:
                return roots[0]
    raise FgfError(f"{file} lists {first_path}, which is not in {bases[-1]} or two levels below it.")


def _generate_nearby_files(directory: Path) -> Iterator[list[Path]]:
    """Yield the entries among which `find_manifest` searches, in groups of equal precedence."""
    parent = directory.absolute().parent
    yield sorted([*directory.glob("*"), *parent.glob("*")])
    yield sorted(parent.parent.glob("*"))
    yield _list_annotation_files(parent)
    yield _list_annotation_files(parent.parent)


def _list_annotation_files(parent: Path) -> list[Path]:
    directories = [path for path in parent.glob("*/") if ANNOTATION_DIRECTORY_PATTERN.fullmatch(path.name.lower())]
    return sorted(file for directory in directories for file in directory.glob("*"))


def _has_manifest_name(file: Path, directory: Path) -> bool:
    if file.suffix.lower() not in SUFFIXES or file.name.startswith("."):
        return False
    return file.stem == directory.name or bool(FILE_STEM_PATTERN.fullmatch(file.stem.lower()))


def _lists_images_in(file: Path, directory: Path) -> bool:
    """Return whether the first image that `file` lists is in `directory`."""
    first_path = Path(next(_generate_listed_paths(file), ""))
    return first_path.parent.name in ("", directory.absolute().name) and (directory / first_path.name).is_file()


def _generate_listed_paths(file: Path) -> Iterator[str]:
    """Yield the image paths in `file`, or nothing if it is not a table."""
    with suppress(FgfError):
        for _, cells in read_manifest_rows(file):
            yield from map(folders.normalize_path, filter(folders.is_image, cells))
