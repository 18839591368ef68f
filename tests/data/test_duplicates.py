"""Finding copies of an image."""

from pathlib import Path

import numpy as np
import pytest

import fgf
from fgf.data.duplicates import compute_thumbnails, find_cross_identity_duplicates, find_near_duplicates
from fgf.data.images import open_image
from testbed.builders import encode_image, make_jpeg, write_file, write_identity_directories


def test_resized_and_recompressed_copy_is_detected(tmp_path):
    root = write_identity_directories(tmp_path / "set", ["a", "b", "c"], 20)
    write_file(root / "c/copy.jpg", encode_image(open_image(make_jpeg(0, 1)).resize((150, 150)), "JPEG", quality=70))
    faces = fgf.open_faces(root)
    thumbnails = compute_thumbnails(faces, tmp_path)
    pairs = find_cross_identity_duplicates(thumbnails, faces.labels)
    assert np.array(faces.get_paths())[pairs].tolist() == [["a/1.jpg", "c/copy.jpg"]]
    assert find_near_duplicates(thumbnails[-5:], thumbnails[:-5]).tolist() == [[4, 1]]


@pytest.mark.parametrize(("dataset", "expected_copies"), [("yaleb_aligned", []), ("ar", ["m-002-26", "m-046-22"])])
def test_studio_images_from_one_session_are_not_copies(real_data, tmp_path, dataset, expected_copies):
    faces = fgf.open_faces(real_data / dataset)
    pairs = find_cross_identity_duplicates(compute_thumbnails(faces, tmp_path), np.arange(len(faces)))
    assert [Path(faces.get_path(copy_index)).stem for _, copy_index in pairs] == expected_copies
