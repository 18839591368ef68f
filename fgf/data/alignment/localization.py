"""Add the landmarks or face regions that a model needs and a dataset lacks."""

from pathlib import Path

import numpy as np

from fgf.data.alignment.set_detection import detect_faces
from fgf.data.cache import load_or_build_arrays
from fgf.data.face_set import DetectionStatus, FaceSet
from fgf.data.hashes import compute_image_hashes
from fgf.errors import FgfError
from fgf.utils.filesystem import compute_array_digest

VERSION = 2  # Part of every key that depends on a crop. Increment it when the same image would give another crop.
DETECTION_VERSION = 3  # Part of the key of cached detections only.
MAX_FAILURE_FRACTION = 0.3
PROBLEM_DESCRIPTIONS = {DetectionStatus.NO_FACE: "no face", DetectionStatus.SEVERAL_FACES: "several faces"}
ROTATED_DESCRIPTION = "rotated"


def detect_missing_faces(faces: FaceSet, aligned: bool, workspace: Path) -> FaceSet:
    """Return `faces` with landmarks if the model takes `aligned` faces, and otherwise with face regions.

    The detector runs only on the images that lack them, and its results are cached in `workspace`.
    """
    if aligned:
        is_missing = np.isnan(faces.get_detail("landmarks")[:, 0, 0])
    else:
        is_missing = np.isnan(faces.get_detail("regions")[:, 0]) & ~faces.get_detail("cropped")
    is_unprocessed = faces.get_detail("detection") == DetectionStatus.NOT_NEEDED
    needs_detection = is_missing & is_unprocessed & ~faces.get_detail("aligned")
    if not needs_detection.any():
        return faces

    subset = faces.take(needs_detection)
    input_digest = compute_array_digest(compute_image_hashes(subset, workspace), subset.get_detail("regions"))
    key = VERSION, DETECTION_VERSION, aligned, input_digest
    detections = load_or_build_arrays(workspace, "faces", key, lambda: detect_faces(subset, aligned), always=True)
    failure_count = int((detections["detection"] == DetectionStatus.NO_FACE).sum())
    if aligned and failure_count > MAX_FAILURE_FRACTION * len(subset):
        raise FgfError(
            f"No face was detected in {failure_count:,} of {len(subset):,} images in {faces.source}, so they cannot be "
            "aligned. If they are already, set aligned=true for the set."
        )
    if (detections["detection"] == DetectionStatus.NOT_NEEDED).all():
        return faces

    details = {name: faces.get_detail(name).copy() for name in detections}
    for name, values in detections.items():
        details[name][needs_detection] = values
    return faces.with_details(**details)


def list_detection_problems(faces: FaceSet) -> list[tuple[str, str]]:
    """Return (path, description) for each image in which the detector found no face, several, or a rotated one."""
    statuses = faces.get_detail("detection")
    indices = np.flatnonzero(np.isin(statuses, list(PROBLEM_DESCRIPTIONS))).tolist()
    problems = [(faces.get_path(index), PROBLEM_DESCRIPTIONS[statuses[index]]) for index in indices]
    rotated_indices = np.flatnonzero(faces.get_detail("quarter_turns")).tolist()
    return problems + [(faces.get_path(index), ROTATED_DESCRIPTION) for index in rotated_indices]


def list_crop_corrections(faces: FaceSet) -> list[str]:
    """Return the corrections that `detect_missing_faces` made to `faces`, as parts of a stage's key.

    The list is empty for upright, unaligned images, whose crops `VERSION` alone identifies.
    """
    corrections = {
        "already aligned": faces.get_detail("detection") == DetectionStatus.ALREADY_ALIGNED,
        "rotated": faces.get_detail("quarter_turns"),
    }
    return [f"{name} {compute_array_digest(values)}" for name, values in corrections.items() if values.any()]
