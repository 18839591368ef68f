"""A dataset's options, and the subset of its images that they select."""

from pathlib import Path
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveInt

from fgf.data import folders
from fgf.data.datasets.factory import open_faces
from fgf.data.datasets.manifest import find_manifest
from fgf.data.face_set import FaceSet
from fgf.data.names import normalize_name
from fgf.data.parsing.name_lists import read_name_list
from fgf.errors import FgfError, format_truncated_list
from fgf.utils.console import log_message
from fgf.utils.settings import Settings, UserPath

READER_OPTIONS = {"names", "clean_list", "boxes", "aligned", "subfolders"}
MIN_PLAUSIBLE_MATCH_FRACTION = 0.05


class DatasetSettings(Settings):
    """Where a dataset is, how to read it, and which of its images to use. docs/own-data.md describes each option."""

    root: UserPath | None = None
    names: UserPath | None = None
    clean_list: UserPath | None = None
    boxes: bool = True
    aligned: bool = False
    subfolders: bool = False
    people: Annotated[int, Field(ge=2)] | None = None
    images_per_person: PositiveInt | None = None
    include: UserPath | None = None
    exclude: UserPath | None = None


def open_dataset(root: Path, settings: DatasetSettings, workspace: Path, allow_unlabeled: bool = False) -> FaceSet:
    """Open the training split at `root`. With `allow_unlabeled`, a flat directory has one identity for each image."""
    if allow_unlabeled:
        faces = folders.open_unlabeled_directory(root)
        if faces and not find_manifest(root):
            return faces.apply_crop_flags(settings.boxes, settings.aligned)
    return open_faces(root, split="train", workspace=workspace, **settings.model_dump(include=READER_OPTIONS))


def filter_identities(faces: FaceSet, settings: DatasetSettings) -> FaceSet:
    """Apply the `include` and `exclude` lists."""
    if settings.include:
        faces = faces.take(_match_name_list(faces, settings.include)[faces.labels])
    if settings.exclude:
        faces = faces.take(~_match_name_list(faces, settings.exclude)[faces.labels])
    return faces


def sample_subset(faces: FaceSet, settings: DatasetSettings, seed: int) -> FaceSet:
    """Apply the `people` and `images_per_person` limits."""
    if settings.people and settings.people < len(faces.ids):
        identities = np.random.default_rng(seed).permutation(len(faces.ids))[: settings.people]
        faces = faces.take(np.isin(faces.labels, identities))
    if settings.images_per_person:
        faces = faces.take(faces.rank_within_identity(seed) < settings.images_per_person)
    return faces


def _match_name_list(faces: FaceSet, file: Path) -> np.ndarray:
    """Return a mask of the identities whose id or name is listed in `file`."""
    names = read_name_list(file)
    keys = set(map(normalize_name, names))
    is_listed = np.array(
        [
            normalize_name(identity_id) in keys or normalize_name(name) in keys
            for identity_id, name in zip(faces.ids, faces.identities, strict=True)
        ]
    )
    if not is_listed.any():
        examples = format_truncated_list(names)
        raise FgfError(f"{file} lists {examples}, but nobody in {faces.source} has such a name or id.")
    message = f"{file.name} matches {is_listed.sum():,} people with its {len(keys):,} names."
    if is_listed.sum() < MIN_PLAUSIBLE_MATCH_FRACTION * min(len(keys), len(is_listed)):
        message += " That is almost nobody: is it the right list?"
    log_message(message)
    return is_listed
