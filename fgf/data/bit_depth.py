"""Convert images with 16-bit, 32-bit or float samples to 8 bits.

Such a file rarely declares the range of its data: cameras store 10, 12 or 14 bits in 16, and programs store 0 to 1 or 0
to 255 as floats. The range is therefore inferred from the largest sample.
"""

import io

import numpy as np
from PIL import Image, ImageFile, ImageOps

STANDARD_BIT_DEPTHS = (8, 10, 12, 14, 16)
FLOAT_OVERSHOOT = 2  # Resampling can take a float image above its nominal maximum, by less than this factor.
MIN_SIGNED_FRACTION = 0.25  # Data is signed if its minimum is below this fraction of minus its maximum.
PLANAR_CONFIGURATION_TAG = 284  # TIFF. It is 2 if each channel has its own plane, which OpenCV misreads at 16 bits.


def has_wide_samples(image: Image.Image) -> bool:
    """Return whether the samples of `image`, which must not be loaded yet, have more than 8 bits."""
    return image.mode.startswith(("I", "F")) or _is_16_bit_color(image)


def read_wide_samples(image: Image.Image) -> np.ndarray:
    """Return the upright (height, width) or (height, width, 3) samples of an image that `has_wide_samples`."""
    if not _is_16_bit_color(image):
        ImageOps.exif_transpose(image, in_place=True)
        return np.nan_to_num(np.asarray(image), posinf=0, neginf=0)
    import cv2

    # Pillow keeps only the high byte of a color sample.
    assert isinstance(image, ImageFile.ImageFile) and isinstance(image.fp, io.BytesIO)
    samples = cv2.imdecode(np.frombuffer(image.fp.getvalue(), np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_ANYDEPTH)
    if samples is None:
        raise ValueError("its 16-bit color data is corrupt")
    return samples


def infer_sample_range(samples: np.ndarray) -> tuple[float, float]:
    """Return the half-open range of values that maps to 0 to 255.

    >>> infer_sample_range(np.array([3, 4000], np.uint16))
    (0, 4096)
    """
    minimum = samples.min().item()
    maximum = samples.max().item()
    if minimum < -MIN_SIGNED_FRACTION * abs(maximum) and minimum < maximum:
        return minimum, maximum
    if samples.dtype.kind == "f":
        if maximum < FLOAT_OVERSHOOT:
            return 0, 1
        if maximum < FLOAT_OVERSHOOT * 256:
            return 0, 256
    used_bits = int(maximum).bit_length()
    return 0, 2 ** next((depth for depth in STANDARD_BIT_DEPTHS if depth >= used_bits), used_bits)


def has_native_range(image: Image.Image, samples: np.ndarray) -> bool:
    """Return whether the `samples` of `image` span 0 to 255 as floats, or 16 bits as integers."""
    return infer_sample_range(samples) == ((0, 2**8) if image.mode == "F" else (0, 2**16))


def convert_to_8_bits(samples: np.ndarray) -> Image.Image:
    """Scale `samples` from their inferred range to a grayscale or RGB image."""
    low, high = infer_sample_range(samples)
    scaled = (samples.astype(np.float32) - low) * (256 / (high - low))
    return Image.fromarray(scaled.clip(0, 255).astype(np.uint8))


def _is_16_bit_color(image: Image.Image) -> bool:
    if image.format not in ("PNG", "TIFF") or not getattr(image, "tile", None):
        return False
    assert isinstance(image, ImageFile.ImageFile)
    is_planar = image.format == "TIFF" and image.getexif().get(PLANAR_CONFIGURATION_TAG) == 2
    return image.mode.startswith("RGB") and ";16" in str(image.tile[0].args) and not is_planar
