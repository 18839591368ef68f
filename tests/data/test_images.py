"""Decoding, cropping and warping images."""

import base64
import struct
import zlib

import numpy as np
import pytest
import torch
from PIL import Image
from skimage import transform
from torchvision.transforms import v2

import fgf
from fgf import FgfError
from fgf.data import images
from testbed.builders import encode_image, make_noise_image, write_file

GRADIENT = Image.linear_gradient("L").resize((40, 60))
ROTATED_EXIF = Image.Exif()
ROTATED_EXIF[images.ORIENTATION_TAG] = 6
GRADIENT_HEIC = """
AAAAHGZ0eXBoZWljAAAAAG1pZjFoZWljbWlhZgAAAX1tZXRhAAAAAAAAACFoZGxyAAAAAAAAAABwaWN0AAAAAAAAAAAAAAAAAAAAACJpbG9jAAAAAERA
AAEAAQAAAAABoQABAAAAAAAAADcAAAAjaWluZgAAAAAAAQAAABVpbmZlAgAAAAABAABodmMxAAAAAA5waXRtAAAAAAABAAAA/WlwcnAAAADdaXBjbwAA
AHZodmNDAQNwAAAAkAAAAAAAHvAA/P34+AAADwNgAAEAGEABDAH//wNwAAADAJAAAAMAAAMAHroCQGEAAQAqQgEBA3AAAAMAkAAAAwAAAwAeoCCBBZbq
5Ka5uAhoMCAAAAMDIAAAAwAhYgABAAZEAcFzwIkAAAATY29scm5jbHgAAQANAAaAAAAAFGlzcGUAAAAAAAAAQAAAAEAAAAAoY2xhcAAAACgAAAABAAAA
PAAAAAH////oAAAAAv////wAAAACAAAAEHBpeGkAAAAAAwgICAAAABhpcG1hAAAAAAAAAAEAAQWBAgMFhAAAAD9tZGF0AAAAMygBrwngjockEzjD6HIl
MG1Ky1c9+T6sPWzKge5DLw9QlVxALRWmel2ldK+WxhKq7Ft//g==
"""
ENCODED_GRADIENTS = {
    "grayscale": encode_image(GRADIENT, "JPEG"),
    "cmyk": encode_image(GRADIENT.convert("CMYK"), "JPEG"),
    "alpha": encode_image(GRADIENT.convert("RGBA")),
    "palette": encode_image(GRADIENT.convert("RGB").quantize()),
    "16-bit": encode_image(Image.fromarray(np.asarray(GRADIENT).astype(np.uint16) * 257)),
    "exif": encode_image(GRADIENT.rotate(90, expand=True), "JPEG", exif=ROTATED_EXIF),
    "webp": encode_image(GRADIENT, "WEBP"),
    "pgm": encode_image(GRADIENT, "PPM"),
}
PROFILE_LANDMARKS = np.array([(151.0, 120.0), (163.0, 118.0), (196.0, 160.0), (158.0, 205.0), (168.0, 203.0)])


def open_single_image(directory, content, file_name="face.jpg"):
    write_file(directory / "set/person" / file_name, content)
    return fgf.open_faces(directory / "set")


@pytest.mark.parametrize("encoding", ENCODED_GRADIENTS)
def test_every_encoding_decodes_to_the_same_pixels(tmp_path, encoding):
    faces = open_single_image(tmp_path, ENCODED_GRADIENTS[encoding])
    assert faces.image(0).dtype == torch.uint8
    np.testing.assert_allclose(faces.image(0), np.broadcast_to(GRADIENT, (3, 60, 40)), atol=8)
    np.testing.assert_allclose(faces.load_face(0, 10)[..., 0], GRADIENT.resize((10, 10), box=(0, 10, 40, 50)), atol=8)


def test_heic_is_decoded(tmp_path):
    faces = open_single_image(tmp_path, base64.b64decode(GRADIENT_HEIC), "IMG_1.HEIC")
    np.testing.assert_allclose(faces.image(0), np.broadcast_to(GRADIENT, (3, 60, 40)), atol=8)


def test_crop_matches_torchvision_resize_and_center_crop(tmp_path):
    image = make_noise_image(12, 20).resize((384, 576), Image.Resampling.BICUBIC)
    expected = v2.Compose([v2.Resize(256), v2.CenterCrop(224)])(image)
    actual = open_single_image(tmp_path, encode_image(image)).load_face(0, 224, zoom=224 / 256)
    np.testing.assert_allclose(actual, expected, atol=1)


def test_oversized_image_is_rejected_from_its_header(tmp_path):
    header = b"IHDR" + struct.pack(">IIBBBBB", 13_000, 13_000, 8, 2, 0, 0, 0)
    png = encode_image(make_noise_image(2, 2))
    faces = open_single_image(tmp_path, png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:])
    with pytest.raises(FgfError, match=r"person/face.jpg .* 13000 x 13000 pixels, and the limit"):
        faces.image(0)


@pytest.mark.parametrize("scale", [1.5, 4])
def test_warp_maps_landmarks_to_the_template(scale):
    points = (images.ARCFACE_LANDMARKS @ [1, 1j]) * scale * np.exp(0.3j) + 150 + 20j
    landmarks = np.stack([points.real, points.imag], axis=1)
    pixels = np.zeros((700, 700), np.uint8)
    radius = int(3 * scale)
    for x, y in landmarks.round().astype(int):
        pixels[y - radius : y + radius, x - radius : x + radius] = 255
    warped = np.asarray(images.warp_to_template(Image.fromarray(pixels), landmarks, 112))
    assert all(warped[round(y), round(x), 0] == 255 for x, y in images.ARCFACE_LANDMARKS)
    assert (warped > 127).mean() < 0.02


def test_similarity_transform_matches_scikit_image_on_a_profile():
    expected = transform.estimate_transform("similarity", PROFILE_LANDMARKS, images.ARCFACE_LANDMARKS)
    gain, offset = images.fit_similarity_transform(PROFILE_LANDMARKS)
    actual = [[gain.real, -gain.imag, offset.real], [gain.imag, gain.real, offset.imag]]
    np.testing.assert_allclose(actual, expected.params[:2], atol=1e-9)


def test_warp_matches_scikit_image_on_a_profile():
    landmarks = 0.8 * PROFILE_LANDMARKS + 30  # Small enough that the image is not reduced before the warp.
    image = make_noise_image(40, 40).resize((320, 320), Image.Resampling.BICUBIC)
    inverse = transform.estimate_transform("similarity", landmarks, images.ARCFACE_LANDMARKS).inverse
    expected = transform.warp(np.asarray(image), inverse, output_shape=(112, 112), preserve_range=True)
    np.testing.assert_allclose(images.warp_to_template(image, landmarks, 112), expected, atol=1.01)
