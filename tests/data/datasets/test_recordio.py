"""InsightFace's RecordIO files."""

import hashlib
import json
import struct

import pytest

import fgf
from fgf import FgfError
from testbed.builders import RECORDIO_MAGIC, encode_image, make_jpeg, make_noise_image, write_file, write_recordio


@pytest.mark.parametrize("name", ["with_header", "headerless"])
def test_real_file_matches_its_reference_and_truncation_is_detected(real_data, tmp_path, name):
    directory = real_data / "recordio" / name
    faces = fgf.open_faces(directory)
    records = [
        {
            "key": int(faces.get_path(index)),
            "label": int(faces.ids[faces.labels[index]]),
            "sha256": hashlib.sha256(faces.read_bytes(index)).hexdigest(),
        }
        for index in range(len(faces))
    ]
    assert records == json.loads((directory / "expected.json").read_text())

    write_file(tmp_path / "copy/train.idx", (directory / "train.idx").read_bytes())
    file = write_file(tmp_path / "copy/train.rec", (directory / "train.rec").read_bytes()[:-40])
    with pytest.raises(FgfError, match="the file is truncated"):
        fgf.open_faces(file)


def test_chunked_records_are_joined_and_classes_get_their_mids(tmp_path):
    chunked_payload = b"head" + RECORDIO_MAGIC + b"body" + RECORDIO_MAGIC + b"tail"
    aligned_image = encode_image(make_noise_image(112, 112))
    file = write_recordio(tmp_path, [([3, 4], b""), ([7, 0], aligned_image), ([2], chunked_payload), ([1, 3], b"")])
    write_file(tmp_path / "train.lst", "1\t/data/m.0a/1.jpg\t7\n1\t/data/m.0b/1.jpg\t2\n")
    faces = fgf.open_faces(file)
    assert [faces.ids[label] for label in faces.labels] == ["m.0a", "m.0b"]
    assert faces.read_bytes(1) == chunked_payload
    assert faces.get_detail("aligned").all()


def test_im2rec_list_names_the_classes_of_unaligned_images(tmp_path):
    file = write_recordio(tmp_path, [([0], make_jpeg()), ([1], make_jpeg(1))])
    write_file(tmp_path / "train.lst", "0\t0.000000\tAda_North/1.jpg\n1\t1.000000\tBo_East/1.jpg\n")
    faces = fgf.open_faces(file)
    assert faces.identities == ["Ada_North", "Bo_East"]
    assert not faces.get_detail("aligned").any()


def test_record_above_the_size_limit_is_rejected(tmp_path):
    write_file(tmp_path / "train.idx", "0\t0\n")
    with pytest.raises(FgfError, match="claims more than"):
        fgf.open_faces(write_file(tmp_path / "train.rec", RECORDIO_MAGIC + struct.pack("<I", 2**29 - 1)))


@pytest.mark.parametrize("line_format", ["{0},{0},{1}", '"{0}";"{0},0";"{1}"', '"{0}"\t"{0}"\t"{1}"', "{0} {0} {1}"])
def test_list_with_other_separators_names_the_classes(tmp_path, line_format):
    file = write_recordio(tmp_path, [([0], b"image"), ([1], b"image")])
    write_file(tmp_path / "train.lst", f"{line_format.format(0, 'Ada/1.jpg')}\n{line_format.format(1, 'Bo/1.jpg')}")
    assert fgf.open_faces(file).identities == ["Ada", "Bo"]


@pytest.mark.parametrize("class_cell", ["nan", "inf", "#N/A"])
def test_list_with_an_invalid_class_is_rejected(tmp_path, class_cell):
    file = write_recordio(tmp_path, [([0], b"image")])
    write_file(tmp_path / "train.lst", f"0\t{class_cell}\tAda/1.jpg")
    with pytest.raises(FgfError, match=f"line 1: expected a class number for Ada/1.jpg, not '{class_cell}'"):
        fgf.open_faces(file)
