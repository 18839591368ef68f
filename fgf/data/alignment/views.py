"""Views: the square, possibly rotated, resamplings of an image that the detector runs on.

Points are complex numbers, x + yj.
"""

from dataclasses import dataclass

import numpy as np

from fgf.data import images
from fgf.data.images import HALF_PIXEL

DEFAULT_VIEW_SIDE = 160  # Pixels.


@dataclass(frozen=True)
class View:
    """The square of an image that is centered on `center`, and whose top edge is the vector `top_edge`."""

    center: complex
    top_edge: complex
    side: int = DEFAULT_VIEW_SIDE  # Pixels.

    @property
    def step(self) -> complex:
        """The displacement in the image of one pixel along a row."""
        return self.top_edge / self.side


class ImagePyramid:
    """An encoded image that is decoded lazily, at the lowest resolution that its views need."""

    def __init__(self, encoded: bytes) -> None:
        self._encoded = encoded
        self._image = images.open_image(encoded)
        self.size = images.get_upright_size(self._image)
        self._scale = 0.0  # Of the decoded image. Zero until the first view.
        self._levels: dict[int, np.ndarray] = {}  # Reduction factor -> pixels.

    def sample_view(self, view: View) -> np.ndarray:
        """Return the (side, side, 3) RGB pixels of `view`."""
        import cv2

        step = view.step
        if self._scale < min(1 / abs(step), 1):
            undecoded_image = images.open_image(self._encoded) if self._scale else self._image
            self._image, self._scale = images.decode_scaled(undecoded_image, 1 / abs(step))
            self._levels = {}
        reduction = max(int(abs(step) * self._scale), 1)  # The affine warp does not antialias.
        if reduction not in self._levels:
            self._levels[reduction] = np.asarray(self._image.reduce(reduction) if reduction > 1 else self._image)
        scale = self._scale / reduction
        gain = step * scale
        offset = (view.center + HALF_PIXEL) * scale - HALF_PIXEL - gain * (view.side - 1) * HALF_PIXEL
        matrix = np.array([[gain.real, -gain.imag, offset.real], [gain.imag, gain.real, offset.imag]])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self._levels[reduction], matrix, (view.side, view.side), flags=flags)
