"""Disguised Faces in the Wild, with its three protocols. The aliases in dfw_subjects.csv are model-labelled."""

import csv
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from importlib.resources import files
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from fgf.data import folders
from fgf.data.benchmark import Benchmark, BenchmarkSettings
from fgf.data.benchmark.folder import normalize_subject_paths
from fgf.data.cache import Arrays, load_or_build_arrays
from fgf.data.datasets import dfw
from fgf.data.datasets.factory import find_dataset, open_faces
from fgf.data.face_set import FaceSet
from fgf.data.names import normalize_name
from fgf.errors import FgfError
from fgf.metrics.pairs import Pairing, PairType
from fgf.utils.console import log_message
from fgf.utils.filesystem import get_stat_signature

OPTIONS = {"split", "boxes", "mask", "aligned"}
# Pair type -> its code in the mask of an early release, which only distinguishes genuine (1) from impostor (2).
BINARY_MASK_CODES = np.array([0, 1, 1, 2, 2], np.int8)


@dataclass(frozen=True, kw_only=True)
class DfwBenchmark(Benchmark):
    """DFW, whose pair types follow from the roles of the images."""

    protocols: ClassVar = {1: "impersonation", 2: "obfuscation", 3: "overall"}
    verdict_far: ClassVar = 0.01  # As in the paper.

    name: str = "dfw"

    @cached_property
    def subject_table(self) -> Mapping[str, Mapping[str, str]]:
        """The rows of dfw_subjects.csv, by normalized subject name."""
        text = files(__package__).joinpath("dfw_subjects.csv").read_text(encoding="utf-8")
        return {normalize_name(row["subject"]): row for row in csv.DictReader(text.splitlines())}

    @cached_property
    def pairing(self) -> Pairing:
        """The pairs of all three protocols."""
        subjects = torch.tensor(self.faces.labels, dtype=torch.long)
        return Pairing.from_subjects(subjects, torch.tensor(self.faces.get_detail("roles"), dtype=torch.long))

    def open_training_split(self) -> FaceSet:
        """Open Training_data with the crop options of this benchmark."""
        if not self.has_images:
            return super().open_training_split()
        faces = dfw.open_dfw(self.faces.source, "train", boxes="regions" in self.faces.details)
        is_cropped = self.faces.get_detail("cropped").all()
        is_aligned = self.faces.get_detail("aligned").all()
        return faces.apply_crop_flags(boxes=not is_cropped, aligned=bool(is_aligned))

    def build_mask_matrix(self) -> np.ndarray:
        """Return DFW's (images, images) mask matrix: each pair's type in the upper triangle, and 0 for unused pairs."""
        subjects = self.faces.labels
        shows_subject = ~self.faces.impersonator_mask
        is_cross_impostor = shows_subject[:, None] & shows_subject & (subjects[:, None] != subjects)
        mask = np.where(is_cross_impostor, np.int8(PairType.CROSS_IMPOSTOR), np.int8(0))
        rows, columns = self.pairing.listed_pairs.sort(dim=1).values.numpy().T
        mask[rows, columns] = self.pairing.pair_types.numpy()
        return np.triu(mask, 1)


def recognises(settings: BenchmarkSettings, paths: Sequence[str]) -> bool:
    """Return whether `settings.root` is DFW, or without a root, whether `paths` are in its split directory."""
    if settings.pairs:
        return False
    if settings.root:
        return _find_location(settings) is not None
    return bool(_filter_by_split(paths, settings.split))


def read(settings: BenchmarkSettings, paths: Sequence[str], workspace: Path) -> DfwBenchmark:
    """Open DFW from `settings.root`, and check it against its mask matrix. Without the dataset, use `paths`."""
    location = _find_location(settings)
    if location is None:
        if settings.root and (not paths or folders.list_subdirectories(settings.root)):
            raise FgfError(f"{settings.root} is not DFW: it has no Testing_data/ or Testing_data_face_name.txt.")
        paths = normalize_subject_paths(_filter_by_split(paths, settings.split) or paths)
        return DfwBenchmark(faces=dfw.create_face_set(Path(), paths), has_images=False)

    split = location.split or settings.split
    faces = open_faces(location.root, split=split, boxes=settings.boxes, aligned=settings.aligned)
    benchmark = DfwBenchmark(faces=faces)
    mask_file = folders.find_file(rf"{dfw.SPLIT_DIRECTORIES[split]}_mask.*\.txt", [location.root])
    if settings.mask and mask_file:
        key = [get_stat_signature(mask_file), benchmark.paths]
        load_or_build_arrays(workspace, "mask", key, lambda: _check_mask(benchmark, mask_file), always=True)
    return benchmark


def _find_location(settings: BenchmarkSettings) -> dfw.DfwLocation | None:
    return dfw.find_location(find_dataset(settings.root, settings.split)) if settings.root else None


def _filter_by_split(paths: Sequence[str], split: str) -> list[str]:
    return [path for path in paths if f"{dfw.SPLIT_DIRECTORIES[split]}/" in folders.normalize_path(path)]


def _check_mask(benchmark: DfwBenchmark, file: Path) -> Arrays:
    """Raise FgfError unless the mask matrix in `file` matches the benchmark's. Return a marker for the cache."""
    log_message(f"Checking the protocols against {file.name}")
    advice = "Check that the mask and the list are from one release, or set benchmark.mask=false."
    try:
        actual = np.triu(np.loadtxt(file, np.float32, encoding="utf-8-sig", ndmin=2), 1)
    except ValueError as error:
        raise FgfError(f"{file} is not a matrix of numbers ({error}). {advice}") from error
    expected = benchmark.build_mask_matrix()
    if actual.shape != expected.shape:
        raise FgfError(f"{file} is {actual.shape}, but the benchmark has {len(expected):,} images. {advice}")
    if actual.max() <= BINARY_MASK_CODES.max():
        expected = BINARY_MASK_CODES[expected]
    mismatches = np.argwhere(actual != expected)
    if len(mismatches):
        row, column = mismatches[0]
        raise FgfError(
            f"{file} disagrees with the file names on {len(mismatches):,} pairs, such as {benchmark.paths[row]} and "
            f"{benchmark.paths[column]}: {actual[row, column]:g}, not {expected[row, column]}. {advice}"
        )
    return {"checked": np.ones(1)}
