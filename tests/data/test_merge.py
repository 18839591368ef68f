"""Merging face sets."""

import fgf
from fgf.data.merge import merge_face_sets
from testbed.builders import make_jpeg, write_identity_directories


def test_equal_names_are_merged_and_equal_numbers_only_on_request(tmp_path):
    sets = {
        "old": fgf.open_faces(write_identity_directories(tmp_path / "old", ["001", "Al_Ash"], 1)),
        "new": fgf.open_faces(write_identity_directories(tmp_path / "new", ["001", "al ash"], 1, first_identity=5)),
    }
    merged = merge_face_sets(sets)
    assert merged.labels.tolist() == [0, 1, 2, 1]
    assert merged.read_bytes(3) == make_jpeg(6)
    assert merge_face_sets(sets, same_numbers=True).labels.tolist() == [0, 1, 0, 1]


def test_names_with_the_same_transliteration_are_not_merged(tmp_path):
    faces = fgf.open_faces(write_identity_directories(tmp_path / "set", ["王伟", "王薇"], 1))
    merged = merge_face_sets({"old": faces.take(faces.labels == 0), "new": faces.take(faces.labels == 1)})
    assert len(merged.ids) == 2
