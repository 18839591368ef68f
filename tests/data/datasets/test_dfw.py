"""Reading DFW's images, lists and boxes."""

import numpy as np
import pytest

import fgf
from fgf import FgfError
from testbed.builders import make_jpeg, write_file

# The published file names have byte order marks, spaces and misspellings that the lists lack.
IRREGULAR_PATHS = [
    "Al\ufeff/ Al\ufeff.jpg",
    "Al\ufeff/Al_a\ufeff.jpg",
    "Al\ufeff/Al_I_006jpg.jpg",
    "M.C/amy_adams.jpg",
    "M.C/M.C_h_001.jpg",
]


def write_dfw(root, box="10 10 70 70"):
    for index, path in enumerate(IRREGULAR_PATHS):
        write_file(root / "Testing_data" / path, make_jpeg(index))
    listed_paths = [f"Testing_data/{path}".replace("\ufeff", "").replace(" ", "") for path in reversed(IRREGULAR_PATHS)]
    write_file(root / "Testing_data_face_name.txt", "\n".join(listed_paths))
    write_file(root / "Testing_data_face_coordinate.txt", "".join(f"{path} {box}\n" for path in listed_paths))
    return root


def test_irregular_file_names_are_matched_to_the_list(tmp_path):
    faces = fgf.open_faces(write_dfw(tmp_path / "DFW2018"))
    assert faces.identities == ["Al", "M.C"]
    assert faces.get_detail("roles").tolist() == [2, 0, 3, 1, 0]
    assert faces.read_bytes(4) == make_jpeg(0)
    np.testing.assert_allclose(faces.get_detail("regions")[0], [1, 1, 79, 79], atol=1e-4)


@pytest.mark.parametrize(("box", "message"), [("50 50 20 20", "not x1 y1 x2 y2"), ("300 300 400 400", "do not fit")])
def test_invalid_boxes_are_rejected_unless_boxes_is_false(tmp_path, box, message):
    root = write_dfw(tmp_path / "dfw", box)
    with pytest.raises(FgfError, match=message):
        fgf.open_faces(root)
    assert len(fgf.open_faces(root, boxes=False)) == 5


@pytest.mark.parametrize("path", ["../../etc/x.jpg", "/etc/x.jpg", "C:\\x\\y.jpg"])
def test_listed_path_outside_the_root_is_rejected(tmp_path, path):
    write_file(tmp_path / "dfw/Testing_data_face_name.txt", f"Testing_data/A/A.jpg\n{path}\n")
    with pytest.raises(FgfError, match=r"line 2: .* leaves"):
        fgf.open_faces(tmp_path / "dfw")
