"""Recognize images that are already aligned to ArcFace's template.

A second alignment harms such crops, because the detector is imprecise on a face without its surroundings. One image
cannot show whether it is aligned, for the same reason, so all the images of one size are judged together.
"""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from fgf.data.alignment.detector import DetectedFace
from fgf.data.images import ALIGNED_SIDE, ARCFACE_LANDMARKS, fit_similarity_transform

NARROW_WIDTH = 96  # Of SphereFace's and CosFace's crops, which are the central columns of the template's square.
MIN_CONFIDENCE = 0.85
MIN_CONFIDENT_FACES = 5
MAX_MEDIAN_DISPLACEMENT = 4.2  # Template pixels. Aligned sets measure 1 to 3, and tight box crops 5.5 or more.

type Size = tuple[int, int]  # width, height


def get_template_landmarks(size: Size) -> np.ndarray:
    """Return the (5, 2) landmarks of an aligned crop of `size`."""
    _, height = size
    return ARCFACE_LANDMARKS * height / ALIGNED_SIDE - _get_missing_margin(size)


def find_aligned_sizes(detections: Iterable[tuple[Size, DetectedFace | None]]) -> set[Size]:
    """Return the image sizes whose faces lie on the template, given each image's size and detected face."""
    displacements_by_size = defaultdict(list)
    for size, face in detections:
        if face and face.confidence >= MIN_CONFIDENCE and _has_template_aspect_ratio(size):
            displacements_by_size[size].append(_compute_displacement(face.landmarks, size))
    return {
        size
        for size, displacements in displacements_by_size.items()
        if len(displacements) >= MIN_CONFIDENT_FACES and np.median(displacements) <= MAX_MEDIAN_DISPLACEMENT
    }


def _get_missing_margin(size: Size) -> np.ndarray:
    """Return the x and y of a crop of `size` in the template's square."""
    width, height = size
    return np.array([(height - width) / 2, 0])


def _has_template_aspect_ratio(size: Size) -> bool:
    width, height = size
    return width == height or width * ALIGNED_SIDE == height * NARROW_WIDTH


def _compute_displacement(landmarks: np.ndarray, size: Size) -> float:
    """Return the mean distance, in template pixels, by which aligning `landmarks` would move the template's points."""
    _, height = size
    gain, offset = fit_similarity_transform((landmarks + _get_missing_margin(size)) * ALIGNED_SIDE / height)
    points = ARCFACE_LANDMARKS @ [1, 1j]
    return float(np.abs(gain * points + offset - points).mean())
