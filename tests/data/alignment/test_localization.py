"""Adding landmarks and face regions to a set, with the real detector."""

import numpy as np
import pytest
from PIL import Image

import fgf
from fgf.data.alignment.localization import detect_missing_faces
from fgf.data.face_set import DetectionStatus
from testbed.builders import encode_image, write_file

FACELESS_IMAGE = encode_image(Image.linear_gradient("L"))


@pytest.fixture
def portrait(real_data, real_models):
    return Image.open(real_data / "lfw/Colin_Powell/Colin_Powell_0001.jpg")


def compose_jpeg(size, *placements):
    """Return a gray JPEG of `size` that contains each (image, side, top-left corner) of `placements`."""
    canvas = Image.new("RGB", size, "gray")
    for image, side, corner in placements:
        canvas.paste(image.resize((side, side)), corner)
    return encode_image(canvas, "JPEG")


def test_evaluation_reports_images_with_no_face_or_several(portrait, real_models, tmp_path):
    for stem, angle in {"a/1": 4, "a/2": 5, "b/1": 4}.items():
        write_file(tmp_path / f"set/{stem}.jpg", encode_image(portrait.rotate(angle)))
    write_file(tmp_path / "set/b/faceless.jpg", FACELESS_IMAGE)
    two_faces = compose_jpeg((600, 300), (portrait, 250, (0, 20)), (portrait, 240, (260, 20)))
    write_file(tmp_path / "set/b/two.jpg", two_faces)
    evaluation = fgf.evaluate([real_models / "edgeface_xxs.pt"], tmp_path / "set", bootstrap=0)
    assert evaluation.detections.to_numpy().tolist() == [
        ["b/faceless.jpg", "no face", "set"],
        ["b/two.jpg", "several faces", "set"],
    ]
    assert sum("detections.csv" in note for note in evaluation.notes) == 2


@pytest.mark.parametrize("side", [300, 2400])
def test_landmarks_are_detected_in_a_twelve_megapixel_image(portrait, tmp_path, side):
    write_file(tmp_path / "set/a/large.jpg", compose_jpeg((4000, 3000), (portrait, side, (1500, 400))))
    write_file(tmp_path / "set/a/small.jpg", encode_image(portrait))
    faces = detect_missing_faces(fgf.open_faces(tmp_path / "set"), aligned=True, workspace=tmp_path)
    large_landmarks, small_landmarks = faces.get_detail("landmarks")
    np.testing.assert_allclose(small_landmarks[:2], [[103, 113], [147, 113]], atol=8)
    np.testing.assert_allclose((large_landmarks - [1500, 400]) * 250 / side, small_landmarks, atol=4)


def test_only_uncropped_images_get_a_region(portrait, tmp_path):
    root = tmp_path / "set"
    write_file(root / "a/cropped.jpg", encode_image(portrait.crop((60, 50, 190, 200)).resize((260, 300))))
    write_file(root / "a/uncropped.jpg", compose_jpeg((1200, 900), (portrait, 250, (700, 100))))
    faces = detect_missing_faces(fgf.open_faces(root), aligned=False, workspace=tmp_path)
    cropped_region, uncropped_region = faces.get_detail("regions")
    assert np.isnan(cropped_region).all()
    np.testing.assert_allclose(uncropped_region - [700, 100, 700, 100], [50, 45, 200, 205], atol=20)

    faces = detect_missing_faces(fgf.open_faces(root, boxes=False), aligned=False, workspace=tmp_path)
    assert (faces.get_detail("detection") == DetectionStatus.NOT_NEEDED).all()


def test_set_without_faces_cannot_be_aligned(real_models, tmp_path):
    write_file(tmp_path / "set/a/faceless.jpg", FACELESS_IMAGE)
    with pytest.raises(fgf.FgfError, match="No face was detected in 1 of 1"):
        detect_missing_faces(fgf.open_faces(tmp_path / "set"), aligned=True, workspace=tmp_path)


@pytest.mark.parametrize(("dataset", "min_gar"), [("mfr2", 0.8), ("cfp", 0.87)])
def test_edgeface_gar_on_unaligned_masked_and_profile_faces(real_data, real_models, dataset, min_gar):
    assert fgf.evaluate([real_models / "edgeface_xxs.pt"], real_data / dataset, bootstrap=0).results.gar[0] >= min_gar


@pytest.mark.parametrize("aligned", [True, False])
def test_rotated_images_give_the_upright_crop(portrait, tmp_path, aligned):
    for quarter_turns in range(4):
        write_file(tmp_path / f"set/a/{quarter_turns}.png", encode_image(portrait.rotate(-90 * quarter_turns)))
    faces = detect_missing_faces(fgf.open_faces(tmp_path / "set"), aligned, tmp_path)
    assert faces.get_detail("quarter_turns").tolist() == [0, 1, 2, 3]
    crops = np.array([faces.load_face(index, 112, align=aligned) for index in range(4)], float)
    misrotated_difference = np.abs(np.rot90(crops[0], 2) - crops[0]).mean()
    assert np.abs(crops[1:] - crops[0]).mean(axis=(1, 2, 3)).max() < misrotated_difference / 3


def test_real_aligned_crops_are_recognized(real_data, real_models, tmp_path):
    faces = fgf.open_faces(real_data / "yaleb_aligned")
    faces = detect_missing_faces(faces.take(faces.sample_indices(48)), aligned=True, workspace=tmp_path)
    assert (faces.get_detail("detection") == DetectionStatus.ALREADY_ALIGNED).all()
