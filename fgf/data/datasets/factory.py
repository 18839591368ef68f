"""Detect a dataset's format from its path, and open it."""

from pathlib import Path
from typing import Literal

from fgf.data import folders
from fgf.data.datasets import dfw, manifest, msceleb
from fgf.data.datasets.directory_layout import check_identity_names, parse_split_name
from fgf.data.datasets.recordio import open_recordio
from fgf.data.datasets.vggface2 import open_vggface2
from fgf.data.face_set import FaceSet
from fgf.data.names import MID_PATTERN, VGGFACE2_ID_PATTERN
from fgf.errors import FgfError, format_truncated_list
from fgf.utils.filesystem import require_existing_path

DEFAULT_WORKSPACE = Path("runs")
SPLIT_PREFERENCES = {"train": ("train",), "test": ("test", "val", "train")}  # Requested split -> splits to try.
MAX_WRAPPER_SUBDIRECTORIES = 20  # A directory with more subdirectories is taken as the dataset itself.

type DatasetFormat = Literal["dfw", "recordio", "msceleb_tsv", "msceleb", "vggface2", "manifest", "directories"]


def open_faces(
    path: str | Path,
    *,
    names: str | Path | None = None,
    clean_list: str | Path | None = None,
    split: str | None = None,
    boxes: bool = True,
    aligned: bool = False,
    subfolders: bool = False,
    workspace: str | Path = DEFAULT_WORKSPACE,
) -> FaceSet:
    """Open a dataset in any supported format.

    Args:
        path: A directory with one subdirectory for each identity, a table of paths and identities, VGGFace2,
            MS-Celeb-1M, a RecordIO file or DFW, or a directory that contains one of these.
        names: The dataset's identity list, if it is not next to the dataset.
        clean_list: A list that selects and relabels MS-Celeb-1M's images.
        split: "train" or "test". The default is "test" for DFW, and "train" for any other dataset.
        boxes: False states that the images are already cropped to the face.
        aligned: True states that the images are already aligned to ArcFace's template.
        subfolders: True states that the top-level directories are the identities, whatever they contain.
        workspace: The directory in which a large dataset's index is cached.
    """
    if split not in (None, *SPLIT_PREFERENCES):
        raise FgfError(f"split is train or test, not {split!r}.")
    source = find_dataset(require_existing_path(path), split or "train")
    workspace = Path(workspace).expanduser()
    dataset_format = _detect_format(source)
    if clean_list and dataset_format not in ("msceleb_tsv", "msceleb"):
        raise FgfError(
            f"clean_list={clean_list} applies to MS-Celeb's TSV or MID directories, and {source} is neither."
        )
    if names and dataset_format in ("dfw", "directories", "manifest"):
        raise FgfError(f"{source} names its own identities, so it takes no names file. Remove names={names}.")
    names_file = require_existing_path(names) if names else None
    clean_list_file = require_existing_path(clean_list) if clean_list else None

    if location := dfw.find_location(source):
        faces = dfw.open_dfw(location.root, location.split or split or "test", boxes)
    elif dataset_format == "recordio":
        faces = open_recordio(source, workspace, names_file)
    elif dataset_format == "msceleb_tsv":
        faces = msceleb.open_tsv(source, workspace, names_file, clean_list_file)
    elif dataset_format == "msceleb":
        faces = msceleb.open_extracted(source, workspace, names_file, clean_list_file).mark_cropped()
    elif dataset_format == "vggface2":
        faces = open_vggface2(source, workspace, names_file, boxes)
    elif dataset_format == "manifest":
        faces = manifest.open_manifest(source)
    else:
        faces = folders.open_identity_directories(source, workspace, boxes, subfolders)
    if dataset_format in ("msceleb", "vggface2", "directories") and not subfolders:
        check_identity_names(faces.ids, str(source))
    return faces.apply_crop_flags(boxes, aligned)


def find_dataset(path: Path, split: str = "train", max_depth: int = 3) -> Path:
    """Descend from a download's directory to the archive or directory of identities for `split`.

    Returns `path` itself if it contains no such wrapper levels.
    """
    if not path.is_dir() or dfw.find_location(path) or not max_depth:
        return path
    archives = [file for file in sorted(path.glob("[!.]*.[rt][es][cv]")) if _is_archive(file)]  # .rec and .tsv
    if archives:
        archive = archives[0] if len(archives) == 1 else _select_split(archives, split)
        if not archive:
            archive_names = format_truncated_list(file.name for file in archives)
            raise FgfError(f"{path} holds several datasets: {archive_names}. Give the path of the one to use.")
        return archive

    subdirectories = folders.list_subdirectories(path)
    if len(subdirectories) > MAX_WRAPPER_SUBDIRECTORIES:
        return path
    candidates = list(filter(_has_faces, subdirectories))
    if _has_identities_beside_splits(candidates):
        return path
    if split_directory := _select_split(candidates, split):
        return find_dataset(split_directory, split, max_depth - 1)
    if other_splits := [directory.name for directory in candidates if parse_split_name(directory.name)]:
        raise FgfError(
            f"{path} has {format_truncated_list(other_splits)}, but no {split} split. Give the path of the one to use."
        )
    if len(candidates) == 1:
        directory = candidates[0]
        if manifest.find_manifest(directory):
            return directory
        if not any(folders.is_image(file.name) for file in directory.iterdir()):
            return find_dataset(directory, split, max_depth - 1)
    elif labeled_directories := manifest.select_labeled_directories(path, candidates):
        if len(labeled_directories) > 1:
            raise FgfError(
                f"{path} has several directories of labeled images: {format_truncated_list(labeled_directories)}. "
                "Give the path of the one to use."
            )
        return labeled_directories[0]
    return path


def _has_identities_beside_splits(directories: list[Path]) -> bool:
    """Return whether those of `directories` that are named like splits have no labels, and others exist."""
    splits = [directory for directory in directories if parse_split_name(directory.name)]
    if len(splits) in (0, len(directories)):
        return False
    return not any(_is_labeled(directory) for directory in splits)


def _is_labeled(directory: Path) -> bool:
    has_archive = any(map(_is_archive, directory.iterdir()))
    return has_archive or bool(folders.list_subdirectories(directory) or manifest.find_manifest(directory))


def _select_split(paths: list[Path], split: str) -> Path | None:
    path_by_split = {parse_split_name(path.stem): path for path in paths}
    return next((path_by_split[name] for name in SPLIT_PREFERENCES[split] if name in path_by_split), None)


def _is_archive(file: Path) -> bool:
    """Return whether `file` contains a dataset's images: RecordIO, or MS-Celeb-1M's TSV."""
    return file.suffix == ".rec" or (file.suffix == ".tsv" and msceleb.is_image_tsv(file))


def _has_faces(directory: Path) -> bool:
    if dfw.find_location(directory):
        return True
    return any(folders.is_image(file) or _is_archive(directory / file) for file in folders.walk_files(directory))


def _detect_format(source: Path) -> DatasetFormat:
    if dfw.find_location(source):
        return "dfw"
    if source.is_file():
        return _detect_file_format(source)
    if manifest.find_manifest(source):
        return "manifest"
    names = [directory.name for directory in folders.list_subdirectories(source)]
    if sum(bool(VGGFACE2_ID_PATTERN.fullmatch(name)) for name in names) > len(names) / 2:
        return "vggface2"
    if sum(bool(MID_PATTERN.fullmatch(name)) for name in names) > len(names) / 2:
        return "msceleb"
    return "directories"


def _detect_file_format(file: Path) -> DatasetFormat:
    suffix = file.suffix.lower()
    if suffix == ".rec":
        return "recordio"
    if suffix == ".tsv" and not manifest.has_short_lines(file):
        return "msceleb_tsv"
    if suffix in manifest.SUFFIXES:
        return "manifest"
    raise FgfError(f"{file} is not a dataset. Give a directory of identities, a table, a .tsv file or a .rec file.")
