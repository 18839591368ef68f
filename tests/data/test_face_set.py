"""FaceSet as a torch Dataset, and its fingerprint."""

import shutil

import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader, Dataset

import fgf
from testbed.builders import make_jpeg, write_file, write_identity_directories


@pytest.fixture
def root(tmp_path):
    return write_identity_directories(tmp_path / "set", ["x", "y"], 2)


@pytest.mark.parametrize(("indices", "expected_labels"), [(None, [0, 0, 1, 1]), ([3, 0], [1, 0])])
def test_iteration_yields_each_image_with_its_integer_label(root, indices, expected_labels):
    faces = fgf.open_faces(root)
    if indices:
        faces = faces.take(np.array(indices))
    images, labels = zip(*faces, strict=True)
    assert list(labels) == expected_labels
    assert {type(label) for label in labels} == {int}
    assert all(torch.equal(image, faces.image(index)) for index, image in enumerate(images))
    assert torch.equal(faces[-1][0], images[-1])
    with pytest.raises(IndexError, match="out of bounds"):
        faces[len(faces)]


def test_data_loader_batches_a_face_set(root):
    faces = fgf.open_faces(root)
    assert isinstance(faces, Dataset)
    images, labels = next(iter(DataLoader(faces, batch_size=3)))
    assert images.shape == (3, 3, 80, 80)
    assert labels.tolist() == [0, 0, 1]


def test_fingerprint_depends_on_content_and_not_on_location(root, tmp_path):
    copy = shutil.copytree(root, tmp_path / "mount")
    assert fgf.open_faces(root).fingerprint == fgf.open_faces(copy).fingerprint
    write_file(copy / "x" / "0.jpg", make_jpeg(9))
    assert fgf.open_faces(root).fingerprint != fgf.open_faces(copy).fingerprint
