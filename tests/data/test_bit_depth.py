"""Decoding images whose samples have more than 8 bits."""

import hashlib
from pathlib import Path

import cv2
import numpy as np
import pytest
from PIL import Image

from fgf.data.face_set import FaceSet
from fgf.data.images import ORIENTATION_TAG
from fgf.data.stores import MemoryStore
from testbed.builders import encode_image, make_noise_image

COLOR = np.asarray(make_noise_image(40, 60)).astype(np.int64)
GRAY = COLOR[..., 0]


def create_face_set(encoded):
    return FaceSet(Path("set"), MemoryStore([encoded]), np.zeros(1, int), ["a"], ["a"])


def decode_pixels(encoded):
    return create_face_set(encoded).image(0).permute(1, 2, 0).numpy()


def is_hashed_by_bytes_alone(encoded):
    return create_face_set(encoded).compute_image_digests().tobytes() == hashlib.sha256(encoded).digest()


@pytest.mark.parametrize("bit_depth", [8, 10, 12, 14, 16])
@pytest.mark.parametrize("image_format", ["PNG", "TIFF", "PPM"])
def test_gray_data_in_16_bits_is_scaled_by_its_depth(image_format, bit_depth):
    encoded = encode_image(Image.fromarray((GRAY << (bit_depth - 8)).astype(np.uint16)), image_format)
    np.testing.assert_array_equal(decode_pixels(encoded)[..., 0], GRAY)
    assert is_hashed_by_bytes_alone(encoded) == (bit_depth == 16)


@pytest.mark.parametrize("bit_depth", [10, 12, 16])
@pytest.mark.parametrize("suffix", [".png", ".tiff"])
def test_color_data_in_16_bits_is_scaled_by_its_depth(suffix, bit_depth):
    _, encoded = cv2.imencode(suffix, (COLOR[..., ::-1] << (bit_depth - 8)).astype(np.uint16))
    np.testing.assert_array_equal(decode_pixels(encoded.tobytes()), COLOR)
    assert is_hashed_by_bytes_alone(encoded.tobytes()) == (bit_depth == 16)


@pytest.mark.parametrize(
    ("dtype", "scale", "offset"),
    [("i4", 1, 0), ("i4", 2**23, 0), ("f4", 1 / 255, 0), ("f4", 1, 0), ("f4", 257, 0), ("f4", 1 / 127.5, -1)],
)
def test_32_bit_tiff_is_scaled_by_its_range(dtype, scale, offset):
    encoded = encode_image(Image.fromarray((GRAY * scale + offset).astype(dtype)), "TIFF")
    np.testing.assert_allclose(decode_pixels(encoded)[..., 0], GRAY, atol=1)
    assert is_hashed_by_bytes_alone(encoded) == (dtype == "f4" and scale == 1)


def test_nan_samples_are_black():
    encoded = encode_image(Image.fromarray(np.array([[np.nan, 0.5, 1]], np.float32)), "TIFF")
    assert decode_pixels(encoded)[0, :, 0].tolist() == [0, 128, 255]


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize(("dtype", "scale"), [("u1", 1), ("u2", 16)])
def test_tiff_orientation_is_applied_once(orientation, dtype, scale):
    exif = Image.Exif()
    exif[ORIENTATION_TAG] = orientation
    png = encode_image(Image.fromarray(GRAY.astype("u1")), "PNG", exif=exif)
    tiff = encode_image(Image.fromarray((GRAY * scale).astype(dtype)), "TIFF", exif=exif)
    np.testing.assert_array_equal(create_face_set(tiff).load_face(0, 20), create_face_set(png).load_face(0, 20))
    assert is_hashed_by_bytes_alone(tiff) == (dtype == "u1" and orientation <= 4)
