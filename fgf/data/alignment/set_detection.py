"""Run the face detector over a set, and find its images that are already aligned or are rotated."""

import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from fgf.data import images
from fgf.data.alignment.aligned_crops import Size, find_aligned_sizes, get_template_landmarks
from fgf.data.alignment.detector import DetectedFace, FaceDetector, limit_opencv_threads
from fgf.data.alignment.views import ImagePyramid
from fgf.data.cache import Arrays
from fgf.data.face_set import DetectionStatus, FaceSet, UnreadableImageError
from fgf.utils.console import report_progress
from fgf.utils.system import get_cpu_count

IMAGES_PER_CHUNK = 256
ALIGNMENT_SAMPLE_SIZE = 128  # These are detected first. If they are aligned, the others need no detection.

# For a model that takes box crops, an image counts as already cropped if its longer side is at most
# MAX_PRECROPPED_SIDE pixels, or if the padded face box spans MIN_PRECROPPED_COVERAGE of that side.
MAX_PRECROPPED_SIDE = 160
MIN_PRECROPPED_COVERAGE = 0.8

# YuNet also finds rotated faces, but with wrong landmarks and a lower confidence, as it does masked faces and profiles.
UPRIGHT_CONFIDENCE = 0.89  # From here on, an image is not searched in other rotations.
UNCONFIRMED_CONFIDENCE = 0.34  # Below this, neither refinement view has the face, and an image always is.
ROTATION_SAMPLE_FRACTION = 0.02  # Of the set: the size of the sample of the images between those two confidences.
MIN_ROTATION_SAMPLE_SIZE = 16


@dataclass(frozen=True)
class _RotationCriterion:
    """The evidence that a rotated view needs in order to replace the unrotated one."""

    min_confidence: float
    min_confidence_gain: float

    def is_met(self, rotated_face: DetectedFace | None, unrotated_confidence: float) -> bool:
        required_confidence = max(self.min_confidence, unrotated_confidence + self.min_confidence_gain)
        return rotated_face is not None and rotated_face.confidence >= required_confidence


STRICT_CRITERION = _RotationCriterion(0.9, 0.1)  # One image that meets it shows that a set has rotated images.
LENIENT_CRITERION = _RotationCriterion(0.7, 0.02)  # For the images of such a set.


@dataclass(slots=True)
class _ImageResult:
    """What is known about one readable image."""

    size: Size
    was_searched: bool = False
    face: DetectedFace | None = None
    rotated_face: DetectedFace | None = None

    @property
    def confidence(self) -> float:
        return self.face.confidence if self.face else 0


def detect_faces(faces: FaceSet, aligned: bool) -> Arrays:
    """Return the details "detection", and "landmarks" if `aligned` or else "regions".

    "aligned" and "quarter_turns" are included only if an image has them, because a set's hashes cover its details.
    """
    with limit_opencv_threads(), ThreadPoolExecutor(get_cpu_count()) as pool:
        search = _SetSearch(faces, aligned, pool)
        search.detect_unrotated_faces()
        search.detect_rotated_faces()
    return search.collect_details()


class _SetSearch:
    """The state of one set's detection. `_results` has None for an unreadable image, whose loader reports the error."""

    def __init__(self, faces: FaceSet, aligned: bool, pool: ThreadPoolExecutor) -> None:
        self._faces = faces
        self._needs_landmarks = aligned
        self._pool = pool
        self._get_detector = cache(FaceDetector)  # Created on first use: a set of small crops needs no download.
        self._results: list[_ImageResult | None] = [None] * len(faces)
        self._aligned_sizes: set[Size] = set()

    def detect_unrotated_faces(self) -> None:
        """Search every image that needs it, as it is stored."""
        sample = self._faces.sample_indices(ALIGNMENT_SAMPLE_SIZE)
        remainder = np.delete(np.arange(len(self._faces)), sample).tolist()
        with report_progress("Detecting faces", len(self._faces)) as advance:
            for indices in (sample, remainder):
                self._run_in_threads(self._detect_unrotated_face, indices, advance)
                if self._needs_landmarks:
                    detections = [(result.size, result.face) for result in self._results if result]
                    self._aligned_sizes |= find_aligned_sizes(detections)

    def detect_rotated_faces(self) -> None:
        """Search a sample of the doubtful images in other rotations, and all of them if one is clearly rotated."""
        doubtful = {
            index: result
            for index, result in enumerate(self._results)
            if result and result.was_searched and result.size not in self._aligned_sizes
            if result.confidence < UPRIGHT_CONFIDENCE
        }
        unconfirmed = [index for index, result in doubtful.items() if result.confidence < UNCONFIRMED_CONFIDENCE]
        confirmed = sorted(doubtful.keys() - unconfirmed, key=lambda index: (doubtful[index].confidence, index))
        sample_size = max(MIN_ROTATION_SAMPLE_SIZE, ROTATION_SAMPLE_FRACTION * len(self._faces))
        sample = unconfirmed + confirmed[:: math.ceil(len(confirmed) / sample_size) or 1]
        self._search_rotations(sample)
        if not any(STRICT_CRITERION.is_met(result.rotated_face, result.confidence) for result in doubtful.values()):
            return
        self._search_rotations(sorted(doubtful.keys() - sample))
        for result in doubtful.values():
            if LENIENT_CRITERION.is_met(result.rotated_face, result.confidence):
                result.face = result.rotated_face

    def collect_details(self) -> Arrays:
        """Return the result of `detect_faces`."""
        detail_name = "landmarks" if self._needs_landmarks else "regions"
        locations = self._faces.get_detail(detail_name).copy()
        statuses = np.zeros(len(self._faces), np.int8)
        quarter_turns = np.zeros(len(self._faces), np.int8)
        is_aligned = np.zeros(len(self._faces), bool)
        for index, result in enumerate(self._results):
            if result is None:
                locations[index] = images.ARCFACE_LANDMARKS if self._needs_landmarks else np.nan
            elif result.size in self._aligned_sizes:
                locations[index] = get_template_landmarks(result.size)
                statuses[index] = DetectionStatus.ALREADY_ALIGNED
                width, height = result.size
                is_aligned[index] = width == height  # A narrower crop is padded by its landmarks.
            elif result.face:
                locations[index] = (
                    result.face.landmarks if self._needs_landmarks else _get_region(result.face, result.size)
                )
                statuses[index] = result.face.status
                quarter_turns[index] = result.face.quarter_turns
            elif result.was_searched:
                statuses[index] = DetectionStatus.NO_FACE
                if self._needs_landmarks:
                    locations[index] = _center_template(self._get_search_area(index, result.size))
        optional_details = {"aligned": is_aligned, "quarter_turns": quarter_turns}
        details = {detail_name: locations, "detection": statuses}
        return details | {name: values for name, values in optional_details.items() if values.any()}

    def _search_rotations(self, indices: Sequence[int]) -> None:
        if indices:
            with report_progress("Searching for rotated faces", len(indices)) as advance:
                self._run_in_threads(self._detect_rotated_face, indices, advance)

    def _run_in_threads(
        self, function: Callable[[int], None], indices: Sequence[int], advance: Callable[[int], object]
    ) -> None:
        def run_if_readable(index: int) -> None:
            with suppress(UnreadableImageError):
                function(index)

        for start in range(0, len(indices), IMAGES_PER_CHUNK):
            chunk = indices[start : start + IMAGES_PER_CHUNK]
            list(self._pool.map(run_if_readable, chunk))
            advance(len(chunk))

    def _detect_unrotated_face(self, index: int) -> None:
        with self._faces.wrap_read_errors(index):
            pyramid = ImagePyramid(self._faces.read_bytes(index))
        size = pyramid.size
        is_precropped = not self._needs_landmarks and max(size) <= MAX_PRECROPPED_SIDE
        if is_precropped or size in self._aligned_sizes:
            self._results[index] = _ImageResult(size)
            return
        # Outside wrap_read_errors, so that a failed download is not blamed on the image.
        detector = self._get_detector()
        with self._faces.wrap_read_errors(index):
            face = detector.detect(pyramid, self._get_search_area(index, size))
        self._results[index] = _ImageResult(size, was_searched=True, face=face)

    def _detect_rotated_face(self, index: int) -> None:
        result = self._results[index]
        assert result is not None
        face_side = (result.face.box[2:] - result.face.box[:2]).max() if result.face else 0
        area = self._get_search_area(index, result.size)
        with self._faces.wrap_read_errors(index):
            pyramid = ImagePyramid(self._faces.read_bytes(index))
            result.rotated_face = self._get_detector().detect_rotated(pyramid, area, face_side)

    def _get_search_area(self, index: int, size: Size) -> np.ndarray:
        """Return the part of the image's region that is inside it, or the entire image if it has no region."""
        region = self._faces.get_detail("regions")[index]
        return np.concatenate([np.fmax(region[:2], 0), np.fmin(region[2:], size)])


def _center_template(area: np.ndarray) -> np.ndarray:
    """Return the template's landmarks, fitted to the central square of `area`."""
    center = (area[:2] + area[2:]) / 2
    side = (area[2:] - area[:2]).min()
    return (images.ARCFACE_LANDMARKS / images.ALIGNED_SIDE - 0.5) * side + center


def _get_region(face: DetectedFace, image_size: Size) -> np.ndarray | float:
    """Return the padded box of `face`, or NaN to use the entire image."""
    axis_order = [1, 0, 3, 2] if face.quarter_turns % 2 else [0, 1, 2, 3]  # The padding applies to an upright box.
    region = images.pad_boxes(face.box[None, axis_order])[0, axis_order]
    is_precropped = (region[2:] - region[:2]).max() >= MIN_PRECROPPED_COVERAGE * max(image_size)
    return np.nan if is_precropped else region
