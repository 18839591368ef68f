"""InsightFace's .bin files."""

import pickle
import struct

import numpy as np
import pytest

from fgf import FgfError
from testbed.builders import make_jpeg, write_file


@pytest.mark.parametrize("serialization", ["bytes", "arrays", "python2"])
def test_genuine_pairs_and_equal_images_define_the_subjects(open_with_options, tmp_path, serialization):
    images = [make_jpeg(identity) for identity in (0, 1, 1, 2, 0, 3)]
    is_genuine = [True, True, False]
    if serialization == "bytes":
        content = pickle.dumps((images, is_genuine), protocol=2)
    elif serialization == "arrays":
        content = pickle.dumps(([np.frombuffer(image, np.uint8) for image in images], is_genuine), protocol=2)
    else:  # The same tuple, with the opcode of Python 2's byte strings.
        strings = b"".join(pickle.BINSTRING + struct.pack("<I", len(image)) + image for image in images)
        content = b"\x80\x02](" + strings + b"e](\x88\x88\x89e\x86."
    benchmark = open_with_options(root=write_file(tmp_path / "lfw.bin", content))
    assert benchmark.faces.labels.tolist() == [0, 0, 0, 0, 0, 1]
    assert benchmark.faces.read_bytes(5) == images[5]


@pytest.mark.parametrize(("content", "message"), [(b"", "is empty"), (pickle.dumps(([], [])), "has no pairs")])
def test_empty_file_is_rejected(open_with_options, tmp_path, content, message):
    with pytest.raises(FgfError, match=rf"lfw\.bin {message}"):
        open_with_options(root=write_file(tmp_path / "lfw.bin", content))
