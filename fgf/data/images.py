"""Decode, crop and align images."""

import io
import math
from functools import cache

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from fgf.data import bit_depth

MAX_PIXELS = 150_000_000
BILINEAR = Image.Resampling.BILINEAR
FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "PPM", "TIFF", "GIF", "AVIF")
SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".pgm", ".ppm", ".pnm", ".pbm"),
    *(".tif", ".tiff", ".gif", ".heic", ".heif", ".avif"),
)
ORIENTATION_TAG = 0x0112
TIFF_AND_PGM_SIGNATURES = (b"II", b"MM", b"P2", b"P5", b"Pf")
PNG_SIGNATURE = b"\x89PNG"
PNG_BIT_DEPTH_BYTE = slice(24, 25)
HALF_PIXEL = 0.5 + 0.5j  # Geometry represents a point as the complex number x + yj.

# ArcFace's template: the eyes, nose and mouth corners in a square of ALIGNED_SIDE pixels.
ALIGNED_SIDE = 112
ARCFACE_LANDMARKS = np.array(
    [(38.2946, 51.6963), (73.5318, 51.5014), (56.0252, 71.7366), (41.5493, 92.3655), (70.7299, 92.2041)]
)


@cache
def _register_heif_format() -> tuple[str, ...]:
    """Register the HEIF plugin with Pillow, and return `FORMATS` with it."""
    from pillow_heif import register_heif_opener

    register_heif_opener()
    return (*FORMATS, "HEIF")


def open_image(data: bytes) -> Image.Image:
    """Parse the header of an encoded image, and check its size. No pixels are decoded yet."""
    formats = _register_heif_format() if data[4:8] == b"ftyp" else FORMATS
    try:
        image = Image.open(io.BytesIO(data), formats=formats)
    except UnidentifiedImageError as error:
        raise ValueError("it is not an image in a known format") from error
    if image.width * image.height > MAX_PIXELS:
        raise ValueError(f"it has {image.width} x {image.height} pixels, and the limit is {MAX_PIXELS:,}")
    return image


def get_upright_size(image: Image.Image) -> tuple[int, int]:
    """Return (width, height) after EXIF rotation."""
    if image.format == "TIFF":  # Pillow reports a TIFF's size after rotation.
        return image.size
    return image.size[::-1] if _is_transposed(image) else image.size


def has_revised_decoding(data: bytes) -> bool:
    """Return whether the encoded image is a transposed TIFF, or has samples that are rescaled from an inferred range.

    Hashes of such an image include this flag, so that they differ from the hashes of releases that misdecoded it.
    """
    is_16_bit_png = data.startswith(PNG_SIGNATURE) and data[PNG_BIT_DEPTH_BYTE] == b"\x10"
    if not is_16_bit_png and not data.startswith(TIFF_AND_PGM_SIGNATURES):
        return False
    image = open_image(data)
    if image.format == "TIFF" and _is_transposed(image):
        return True
    return bit_depth.has_wide_samples(image) and not bit_depth.has_native_range(
        image, bit_depth.read_wide_samples(image)
    )


def _is_transposed(image: Image.Image) -> bool:
    """Return whether the EXIF orientation of `image` swaps its width and height."""
    return image.getexif().get(ORIENTATION_TAG, 1) > 4


def decode_rgb(image: Image.Image) -> Image.Image:
    """Decode `image` to 8-bit RGB, with EXIF rotation applied and transparency composited on white."""
    if bit_depth.has_wide_samples(image):
        samples = bit_depth.read_wide_samples(image)
        if samples.ndim == 2 or not bit_depth.has_native_range(image, samples):  # Pillow scales only 16-bit color.
            return bit_depth.convert_to_8_bits(samples).convert("RGB")
    ImageOps.exif_transpose(image, in_place=True)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def decode_scaled(image: Image.Image, min_scale: float) -> tuple[Image.Image, float]:
    """Return `decode_rgb(image)` at `min_scale` times its size or larger, and the actual scale.

    A JPEG decodes faster at a fraction of its size. Other formats are decoded at scale 1.
    """
    stored_width = image.width
    draft = image.draft(None, (math.ceil(image.width * min_scale), math.ceil(image.height * min_scale)))
    if draft is None:
        return decode_rgb(image), 1
    _, (_, _, draft_width, _) = draft
    return decode_rgb(image), draft_width / stored_width


def pad_boxes(boxes: np.ndarray) -> np.ndarray:
    """Expand (faces, 4) boxes of x1, y1, x2, y2 to the crop regions that Oxford's VGGFace2 models expect."""
    centers = (boxes[:, :2] + boxes[:, 2:]) / 2
    widths, heights = (boxes[:, 2:] - boxes[:, :2]).T
    half_sizes = 1.3 * np.stack([np.maximum(widths, 0.875 * heights), heights], axis=1) / 2
    return np.concatenate([centers - half_sizes, centers + half_sizes], axis=1, dtype=np.float32)


def crop_center_square(image: Image.Image, region: np.ndarray, side: int, zoom: float) -> Image.Image:
    """Crop the central square that spans the fraction `zoom` of `region`'s shorter side, and resize it to `side`.

    `region` is x1, y1, x2, y2 in pixels, or NaN for the entire image.
    """
    top_left = np.fmax(region[:2], 0)
    bottom_right = np.fmin(region[2:], np.array(get_upright_size(image)))
    extent = zoom * (bottom_right - top_left).min()
    if extent <= 0:
        raise ValueError("its face box lies outside it")
    image, scale = decode_scaled(image, side / extent)
    corner_sum = top_left + bottom_right
    box = np.concatenate([corner_sum - extent, corner_sum + extent]) / 2 * scale
    box = box.clip(0, image.size * 2)
    return image.resize((side, side), BILINEAR, box=tuple(box))


def fit_similarity_transform(landmarks: np.ndarray) -> tuple[complex, complex]:
    """Return the least-squares (gain, offset) for which `gain * landmark + offset` matches ArcFace's template.

    `landmarks` is (5, 2). Points are complex numbers, so `gain` scales and rotates. InsightFace fits in this direction;
    fitting the template to the landmarks instead would magnify a profile about 1.5 times.
    """
    source = landmarks.astype(float) @ [1, 1j]
    target = ARCFACE_LANDMARKS @ [1, 1j]
    gain, offset = np.linalg.lstsq(np.stack([source, np.ones(5)], axis=1), target)[0]
    return gain, offset


def warp_to_template(image: Image.Image, landmarks: np.ndarray, side: int) -> Image.Image:
    """Warp `image` to a square of `side` pixels in which its (5, 2) `landmarks` match ArcFace's template."""
    gain, offset = fit_similarity_transform(landmarks)
    # Pillow takes the inverse transform, from output to input, and puts pixel centers at 0.5.
    step = ALIGNED_SIDE / side / gain
    origin = HALF_PIXEL - (HALF_PIXEL + offset) / gain
    image, scale = decode_scaled(image, 1 / abs(step))
    reduction = int(abs(step) * scale)
    if reduction > 1:  # The affine transform does not antialias.
        image = image.reduce(reduction)
        scale = scale / reduction
    step = step * scale
    origin = origin * scale
    matrix = step.real, -step.imag, origin.real, step.imag, step.real, origin.imag
    return image.transform((side, side), Image.Transform.AFFINE, matrix, BILINEAR)
