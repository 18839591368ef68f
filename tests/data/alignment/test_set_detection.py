"""Recognizing aligned crops and rotated images in a set, with a scripted detector."""

from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from PIL import Image

from fgf.data.alignment import set_detection
from fgf.data.alignment.detector import DetectedFace
from fgf.data.alignment.localization import detect_missing_faces, list_crop_corrections, list_detection_problems
from fgf.data.alignment.views import View
from fgf.data.face_set import DetectionStatus, FaceSet
from fgf.data.images import ARCFACE_LANDMARKS
from fgf.data.stores import MemoryStore
from testbed.builders import encode_image, make_noise_image

FACE = DetectedFace(np.array([70, 50, 130, 130.0]), ARCFACE_LANDMARKS + 40, DetectionStatus.ONE_FACE, confidence=0.93)


def create_face_set(images):
    return FaceSet(Path("set"), MemoryStore(list(map(encode_image, images))), np.zeros(len(images), int), ["a"], ["a"])


@pytest.fixture
def detector(monkeypatch):
    """A mock of FaceDetector that finds `FACE`, and no rotated face."""
    detector = Mock(**{"detect.return_value": FACE, "detect_rotated.return_value": None})
    monkeypatch.setattr(set_detection, "FaceDetector", lambda: detector)
    return detector


@pytest.fixture
def detect_with_confidences(detector, tmp_path):
    """A function that detects in one image for each (unrotated confidence, confidence after a half turn)."""

    def detect(confidences):
        def get_confidences(pyramid):
            return confidences[pyramid.sample_view(View(4 + 4j, 2, 2))[0, 0, 0]]

        detector.detect.side_effect = lambda pyramid, _: replace(FACE, confidence=get_confidences(pyramid)[0])
        detector.detect_rotated.side_effect = lambda pyramid, *_: replace(
            FACE, confidence=get_confidences(pyramid)[1], quarter_turns=2
        )
        faces = create_face_set([Image.new("L", (8, 9), index) for index in range(len(confidences))])
        return detect_missing_faces(faces, aligned=True, workspace=tmp_path)

    return detect


@pytest.mark.parametrize("side", [112, 224])
def test_aligned_crops_equal_those_of_the_aligned_option(detector, tmp_path, side):
    detector.detect.return_value = replace(FACE, landmarks=(ARCFACE_LANDMARKS + 2) * side / 112)
    faces = create_face_set([make_noise_image(side, side, seed) for seed in range(6)])
    detected = detect_missing_faces(faces, aligned=True, workspace=tmp_path)
    np.testing.assert_array_equal(
        detected.load_face(0, 112, align=True), faces.mark_aligned().load_face(0, 112, align=True)
    )
    assert list_detection_problems(detected) == []
    assert len(list_crop_corrections(detected)) == 1


def test_aligned_crops_of_96_columns_are_padded(detector, tmp_path):
    detector.detect.return_value = replace(FACE, landmarks=ARCFACE_LANDMARKS - [7, 1])
    image = make_noise_image(96, 112)
    faces = detect_missing_faces(create_face_set([image] * 6), aligned=True, workspace=tmp_path)
    np.testing.assert_allclose(faces.load_face(0, 112, align=True)[:, 8:104], image, atol=1)


def test_only_a_sample_of_aligned_crops_is_detected_and_other_sizes_are_aligned(detector, tmp_path, monkeypatch):
    monkeypatch.setattr(set_detection, "ALIGNMENT_SAMPLE_SIZE", 8)
    detector.detect.return_value = replace(FACE, landmarks=ARCFACE_LANDMARKS)
    faces = create_face_set([Image.new("L", (112, 112))] * 39 + [Image.new("L", (200, 150))])
    statuses = detect_missing_faces(faces, aligned=True, workspace=tmp_path).get_detail("detection")
    assert statuses.tolist() == [DetectionStatus.ALREADY_ALIGNED] * 39 + [DetectionStatus.ONE_FACE]
    assert detector.detect.call_count == 8


def test_unaligned_squares_keep_their_landmarks_and_hashed_details(detector, tmp_path):
    landmarks = (ARCFACE_LANDMARKS + 5).astype(np.float32)
    detector.detect.return_value = replace(FACE, landmarks=landmarks)
    faces = create_face_set([Image.new("L", (112, 112))] * 6)
    detected = detect_missing_faces(faces, aligned=True, workspace=tmp_path)
    assert detected.fingerprint == faces.with_details(landmarks=np.stack([landmarks] * 6)).fingerprint
    assert list_crop_corrections(detected) == []
    detector.detect_rotated.assert_not_called()


def test_one_clearly_rotated_image_lowers_the_evidence_required_of_others(detect_with_confidences):
    faces = detect_with_confidences([(0.93, 0.5), (0.2, 0.93), (0.8, 0.86), (0.85, 0.8)])
    assert list_detection_problems(faces) == [("1", "rotated"), ("2", "rotated")]
    assert len(list_crop_corrections(faces)) == 1


def test_difficult_upright_faces_are_only_sampled_and_stay_unrotated(detect_with_confidences, detector):
    faces = detect_with_confidences([(0.8, 0.86)] * 64)
    assert list_detection_problems(faces) == []
    assert detector.detect_rotated.call_count == set_detection.MIN_ROTATION_SAMPLE_SIZE


def test_box_crop_of_a_rotated_image_is_upright(detector, tmp_path):
    image = make_noise_image(20, 20).resize((200, 200))
    expected = detect_missing_faces(create_face_set([image]), aligned=False, workspace=tmp_path).load_face(0, 32)
    detector.detect.return_value = None
    detector.detect_rotated.return_value = replace(FACE, box=np.array([70, 70, 150, 130.0]), quarter_turns=1)
    faces = detect_missing_faces(create_face_set([image.rotate(-90)]), aligned=False, workspace=tmp_path)
    np.testing.assert_allclose(faces.load_face(0, 32), expected, atol=2)
