"""Detect the main face in an image, with YuNet (Wu, Peng and Yu, 2023).

Points are complex numbers, x + yj.
"""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from fgf.data import images
from fgf.data.alignment.views import DEFAULT_VIEW_SIDE, ImagePyramid, View
from fgf.data.alignment.yunet import Yunet
from fgf.data.face_set import DetectionStatus
from fgf.data.images import HALF_PIXEL
from fgf.errors import FgfError
from fgf.utils.filesystem import require_existing_path

HUB_REPOSITORY = "opencv/face_detection_yunet"
WEIGHTS_FILE_NAME = "face_detection_yunet_2023mar.onnx"
WEIGHTS_SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"

VIEW_MARGIN = 1.4  # The ratio of a view's extent to the search area's, since YuNet misses a face that fills its input.
LARGE_VIEW_SIDE = 896  # Pixels. It detects small faces, at 30 times the cost.
SMALL_VIEW_SIDE = 96  # Pixels. At a third of the cost, it suffices to find the rotation of a large face.
MIN_SMALL_VIEW_COVERAGE = 0.5  # The ratio of such a face's side to the search area's.
MIN_RELIABLE_FACE_SIDE = 24  # Pixels in the default view. If the largest face is smaller, others may have been missed.
# The (margin, view side) to try in turn if nothing is detected, as happens when a face fills its crop.
RETRY_VIEWS = ((VIEW_MARGIN, 224), (VIEW_MARGIN**2, DEFAULT_VIEW_SIDE), (VIEW_MARGIN**2, 224))
MIN_CANDIDATE_SIZE_RATIO = 0.7  # Relative to the largest face.
MIN_ROTATED_SCORE = 0.7  # A face in a rotated view with a lower score is not refined.
MIRRORED_POINT_ORDER = [0, 2, 1, 3, 5, 4]  # Of the box center and five landmarks: swaps the eyes and mouth corners.


@dataclass(frozen=True)
class DetectedFace:
    """The main face of an image, in the pixel coordinates of the upright image."""

    box: np.ndarray  # x1, y1, x2, y2
    landmarks: np.ndarray  # (5, 2)
    status: DetectionStatus  # SEVERAL_FACES if the image has another face of similar size.
    confidence: float  # YuNet's mean score in the search view and the two refinement views, with 0 for a miss.
    quarter_turns: int = 0  # The counterclockwise turns of 90 degrees after which the face was detected.


def get_weights_file() -> Path:
    """Return YuNet's ONNX file, from $FGF_DETECTOR or else the Hugging Face hub, after checking its SHA-256."""
    if local_path := os.environ.get("FGF_DETECTOR"):
        file = require_existing_path(local_path)
    else:
        from huggingface_hub import hf_hub_download

        try:
            file = Path(hf_hub_download(HUB_REPOSITORY, WEIGHTS_FILE_NAME))
        except Exception as error:  # The hub client raises many exception types.
            raise FgfError(
                f"Cannot download the face detector. Get {WEIGHTS_FILE_NAME} from huggingface.co/{HUB_REPOSITORY}, and "
                "set FGF_DETECTOR=FILE.\nFaces that are already aligned or cropped need none: set aligned=true or "
                "boxes=false for the set (such as data.new.aligned=true or benchmark.boxes=false)."
            ) from error
    if not file.is_file() or hashlib.sha256(file.read_bytes()).hexdigest() != WEIGHTS_SHA256:
        raise FgfError(
            f"{file} is not {WEIGHTS_FILE_NAME}: its SHA-256 differs. Get it from huggingface.co/{HUB_REPOSITORY}."
        )
    return file


@contextmanager
def limit_opencv_threads() -> Iterator[None]:
    """Make OpenCV single-threaded, so that it does not compete with a thread pool that processes separate images."""
    import cv2

    thread_count = cv2.getNumThreads()
    cv2.setNumThreads(1)
    try:
        yield
    finally:
        cv2.setNumThreads(thread_count)


@dataclass(frozen=True)
class _Detection:
    """One face in one view, in image coordinates."""

    center: complex
    size: complex  # width + height * 1j
    landmarks: np.ndarray  # (5,) complex
    score: float

    @property
    def side(self) -> float:
        """The longer side of the box."""
        return max(self.size.real, self.size.imag)


class FaceDetector:
    """A thread-safe detector of an image's main face and its landmarks."""

    def __init__(self) -> None:
        self._get_network = cache(partial(Yunet, get_weights_file()))  # One session for each view side.

    def detect(self, pyramid: ImagePyramid, area: np.ndarray) -> DetectedFace | None:
        """Return the most central of the largest faces in `area` (x1, y1, x2, y2), or None."""
        candidates = _select_candidates(self._search_scales(pyramid, area), area)
        return self._refine_face(pyramid, candidates) if candidates else None

    def detect_rotated(self, pyramid: ImagePyramid, area: np.ndarray, upright_side: float) -> DetectedFace | None:
        """Return the most confident main face in `area` after one, two or three quarter turns, or None.

        `upright_side` is the longer side of the box that `detect` found, or 0. It determines the scales to search.
        """
        center, extent = _get_center_and_extent(area)
        for view_side in _select_rotated_view_sides(upright_side, extent):
            faces = []
            for quarter_turns in (1, 2, 3):
                view = View(center, VIEW_MARGIN * extent * 1j**quarter_turns, view_side)
                candidates = _select_candidates(self._detect_in_view(pyramid, view), area)
                if candidates and candidates[0].score >= MIN_ROTATED_SCORE:
                    faces.append(self._refine_face(pyramid, candidates, quarter_turns))
            if faces:
                return max(faces, key=lambda face: face.confidence)
        return None

    def _search_scales(self, pyramid: ImagePyramid, area: np.ndarray) -> list[_Detection]:
        """Detect in the default view, and in further views if its faces are too small or it has none."""
        center, extent = _get_center_and_extent(area)
        detections = self._detect_in_view(pyramid, View(center, VIEW_MARGIN * extent))
        if _needs_large_view(max((detection.side for detection in detections), default=0), extent):
            large_view = View(center, VIEW_MARGIN * extent, LARGE_VIEW_SIDE)
            detections = self._detect_in_view(pyramid, large_view) or detections
        for margin, view_side in RETRY_VIEWS:
            if detections:
                break
            detections = self._detect_in_view(pyramid, View(center, margin * extent, view_side))
        return detections

    def _refine_face(self, pyramid: ImagePyramid, candidates: list[_Detection], quarter_turns: int = 0) -> DetectedFace:
        """Detect the first of `candidates` again, upright and filling half of the view, and also mirrored.

        YuNet's landmarks are most accurate under these conditions. The result has the mean of both estimates.
        """
        face = candidates[0]
        gain, _ = images.fit_similarity_transform(_to_coordinates(face.landmarks))
        rotation = np.conj(gain)
        view = View(face.center, 2 * face.side * rotation / abs(rotation))
        pixels = pyramid.sample_view(view)
        estimates = []
        for mirrored in (False, True):
            for detection in self._detect_in_pixels(pixels, view, mirrored):
                if abs(detection.center - face.center) < face.side / 4:
                    estimates.append(detection)
                    break
        size = complex(face.size.imag, face.size.real) if quarter_turns % 2 else face.size
        corners = np.array([face.center - size / 2, face.center + size / 2])
        return DetectedFace(
            box=_to_coordinates(corners).ravel(),
            landmarks=_to_coordinates(np.mean([estimate.landmarks for estimate in estimates or [face]], axis=0)),
            status=DetectionStatus.SEVERAL_FACES if len(candidates) > 1 else DetectionStatus.ONE_FACE,
            confidence=(face.score + sum(estimate.score for estimate in estimates)) / 3,
            quarter_turns=quarter_turns,
        )

    def _detect_in_view(self, pyramid: ImagePyramid, view: View) -> list[_Detection]:
        return self._detect_in_pixels(pyramid.sample_view(view), view)

    def _detect_in_pixels(self, pixels: np.ndarray, view: View, mirrored: bool = False) -> list[_Detection]:
        """Run YuNet on the `pixels` of `view`, or on their mirror image."""
        import cv2

        outputs, scores = self._get_network(view.side)(cv2.flip(pixels, 1) if mirrored else pixels)
        detections = []
        for (corner, size, *landmarks), score in zip(outputs @ [1, 1j], scores.tolist(), strict=True):
            view_points = np.array([corner + size / 2, *landmarks]) - (view.side - 1) * HALF_PIXEL
            if mirrored:
                view_points = -view_points.conj()[MIRRORED_POINT_ORDER]
            image_points = view.center + view.step * view_points
            detections.append(_Detection(image_points[0], size * abs(view.step), image_points[1:], score))
        return detections


def _get_center_and_extent(area: np.ndarray) -> tuple[complex, float]:
    return complex(*(area[:2] + area[2:])) / 2, float((area[2:] - area[:2]).max())


def _needs_large_view(face_side: float, extent: float) -> bool:
    """Return whether a search area of `extent` pixels, whose largest known face has `face_side`, may hide faces."""
    side_in_view = face_side / (VIEW_MARGIN * extent) * DEFAULT_VIEW_SIDE
    return side_in_view < MIN_RELIABLE_FACE_SIDE and extent > 2 * DEFAULT_VIEW_SIDE


def _select_rotated_view_sides(face_side: float, extent: float) -> tuple[int, ...]:
    """Return the view sides to try in turn, for a search area of `extent` pixels with a face of about `face_side`."""
    if face_side >= MIN_SMALL_VIEW_COVERAGE * extent:
        return (SMALL_VIEW_SIDE,)
    return (DEFAULT_VIEW_SIDE, LARGE_VIEW_SIDE) if _needs_large_view(face_side, extent) else (DEFAULT_VIEW_SIDE,)


def _select_candidates(detections: list[_Detection], area: np.ndarray) -> list[_Detection]:
    """Return the largest of the `detections` in `area`, the most central first."""
    center, _ = _get_center_and_extent(area)
    detections = [detection for detection in detections if _is_inside(detection.center, area)]
    min_side = MIN_CANDIDATE_SIZE_RATIO * max((detection.side for detection in detections), default=0)
    candidates = [detection for detection in detections if detection.side >= min_side]
    return sorted(candidates, key=lambda candidate: abs(candidate.center - center))


def _is_inside(point: complex, area: np.ndarray) -> bool:
    return area[0] <= point.real <= area[2] and area[1] <= point.imag <= area[3]


def _to_coordinates(points: np.ndarray) -> np.ndarray:
    """Convert (n,) complex points to (n, 2) x and y."""
    return np.stack([points.real, points.imag], axis=1)
