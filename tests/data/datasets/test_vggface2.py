"""VGGFace2, with its metadata in each of the published locations."""

import numpy as np
import pytest

import fgf
from testbed.builders import IDENTITY_META, encode_image, make_jpeg, make_noise_image, write_file


@pytest.mark.parametrize("metadata_directory", [".", "meta", "label", "bb_landmark"])
@pytest.mark.parametrize("path_prefix", ["", "train/"])
def test_names_list_boxes_and_landmarks_are_applied(tmp_path, metadata_directory, path_prefix):
    root = tmp_path / "vggface2"
    image = encode_image(make_noise_image(200, 200))
    for stem in ("0001_01", "0002_01"):
        write_file(root / f"train/n000001/{stem}.jpg", image)
    write_file(root / "test/n000002/0001_01.jpg", make_jpeg())
    directory = root / metadata_directory
    write_file(directory / "identity_meta.csv", IDENTITY_META)
    write_file(directory / "train_list.txt", f"{path_prefix}n000001/0001_01.jpg\n")
    write_file(directory / "loose_bb_train.csv", 'NAME_ID,X,Y,W,H\n"n000001/0001_01",-10,20,40,80\n')
    write_file(directory / "loose_landmark_train.csv", 'NAME_ID,P1X\n"n000001/0001_01",1,2,3,4,5,6,7,8,9,10\n')
    faces = fgf.open_faces(root)
    assert len(faces) == 1
    assert faces.identities == ["Zoë_Ash,_Jr."]
    np.testing.assert_allclose(faces.get_detail("regions"), [[10 - 45.5, 60 - 52, 10 + 45.5, 60 + 52]])
    assert faces.get_detail("landmarks")[0, 4].tolist() == [9, 10]
