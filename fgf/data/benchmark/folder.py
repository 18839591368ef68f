"""The default format: any dataset, with every pair of its images."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from fgf.data import folders
from fgf.data.benchmark import Benchmark, BenchmarkSettings
from fgf.data.conditions import Conditions
from fgf.data.datasets.directory_layout import infer_identities, parse_split_name
from fgf.data.datasets.factory import open_faces
from fgf.data.datasets.manifest import find_manifest
from fgf.errors import FgfError
from fgf.utils.console import log_message

OPTIONS = {"split", "boxes", "aligned", "subfolders", "grouped"}


class GroupedBenchmark(Benchmark):
    """A benchmark whose paths are GROUP/SUBJECT/IMAGE, as in RFW."""

    @cached_property
    def conditions(self) -> Conditions:
        """The top-level directory of each image."""
        return {"folder": np.array(folders.get_top_directories(self.paths))}


def recognises(settings: BenchmarkSettings, paths: Sequence[str]) -> bool:
    """Return False: `open_benchmark` selects this format if no other matches."""
    return False


def read(settings: BenchmarkSettings, paths: Sequence[str], workspace: Path) -> Benchmark:
    """Open the dataset at `settings.root`. If there is none, or it has no labels, take the subjects from `paths`."""
    if settings.grouped:
        return _read_grouped(settings, paths)
    root = settings.root
    if not root or (paths and _is_unlabeled_directory(root)):
        paths = normalize_subject_paths(paths)
        index = folders.index_paths(paths, infer_identities(paths, settings.subfolders))
        return Benchmark(name="folder", faces=folders.from_index(Path(), index), has_images=False)
    faces = open_faces(root, workspace=workspace, **settings.model_dump(include=OPTIONS - {"grouped"}))
    if faces.source != root and parse_split_name(faces.source.stem):
        log_message(f"The benchmark is {faces.source}.")
    return Benchmark(name=root.stem, faces=faces)


def normalize_subject_paths(paths: Sequence[str]) -> list[str]:
    """Normalize `paths`. Raise FgfError if there are none, or if one has no directory to name its subject."""
    if not paths:
        raise FgfError("The benchmark's images are needed. Add benchmark.root=DIR.")
    normalized_paths = [folders.normalize_path(path) for path in paths]
    for path in normalized_paths:
        if "/" not in path:
            raise FgfError(f"The path {path!r} has no subject directory. Paths should look like person/image.jpg.")
    return normalized_paths


def _is_unlabeled_directory(root: Path) -> bool:
    return root.is_dir() and not folders.list_subdirectories(root) and not find_manifest(root)


def _read_grouped(settings: BenchmarkSettings, paths: Sequence[str]) -> GroupedBenchmark:
    root = settings.root
    paths = folders.scan_images(root) if root else normalize_subject_paths(paths)
    subjects = []
    for path in paths:
        if path.count("/") < 2:
            raise FgfError(f"With grouped=true, paths should look like group/person/image.jpg, but one is {path}.")
        group, subject = path.split("/")[:2]
        # A name denotes one subject in all groups, but each group may have its own numbering.
        subjects.append(f"{group}/{subject}" if subject.isdecimal() else subject)
    faces = folders.from_index(root or Path(), folders.index_paths(paths, subjects))
    faces = faces.apply_crop_flags(settings.boxes, settings.aligned)
    return GroupedBenchmark(name=root.stem if root else "folder", faces=faces, has_images=bool(root))
