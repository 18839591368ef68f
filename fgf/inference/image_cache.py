"""Decoded face crops in memory, for images that are read more than once."""

from collections.abc import Iterator
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fgf.data.crops import Crops
from fgf.utils.console import report_progress

MAX_CACHED_IMAGE_BYTES = 2**31
DECODE_BATCH_SIZE = 64


class InMemoryImageCache:
    """Serves `crops` like `Crops` itself, and from memory after the first complete pass over them.

    Crops that exceed `max_bytes` are decoded again on every read.
    """

    def __init__(self, crops: Crops, max_bytes: float = MAX_CACHED_IMAGE_BYTES) -> None:
        self.crops = crops
        self.fits_in_memory = crops.byte_count <= max_bytes
        self.errors: dict[int, str] = {}  # Why each unreadable image failed, by image index.
        self._pixels: Tensor | None = None  # uint8 (images, side, side, 3)

    @property
    def is_filled(self) -> bool:
        """Whether reads come from memory."""
        return self._pixels is not None

    def fill(self) -> Self:
        """Decode every image now, if they fit. Unreadable images are black, and are recorded in `errors`."""
        if self.fits_in_memory:
            with report_progress("Decoding", len(self.crops.faces)) as advance:
                for batch in self.iterate_batches(DECODE_BATCH_SIZE, errors={}):
                    advance(len(batch))
        return self

    def iterate_batches(self, batch_size: int, errors: dict[int, str] | None = None) -> Iterator[Tensor]:
        """Yield every image in order, as uint8 (N, 3, side, side). Without `errors`, an unreadable one raises."""
        if not self.fits_in_memory or (self.errors and errors is None):  # In the second case, decoding raises.
            yield from self.crops.iterate_batches(batch_size, errors)
            return
        if self._pixels is None:
            batches = self._decode_and_store(batch_size, None if errors is None else self.errors)
        else:
            batches = iter(self._pixels.permute(0, 3, 1, 2).split(batch_size))
        for batch in batches:
            if errors is not None:
                errors.update(self.errors)
            yield batch

    def load(self, indices: np.ndarray, errors: dict[int, str]) -> Tensor:
        """Return the images at `indices` as uint8 (N, 3, side, side), and add the unreadable ones to `errors`."""
        if self._pixels is None:
            return self.crops.load(indices, errors)
        errors.update({index: self.errors[index] for index in indices.tolist() if index in self.errors})
        return self._pixels.index_select(0, torch.from_numpy(indices)).permute(0, 3, 1, 2)

    def _decode_and_store(self, batch_size: int, errors: dict[int, str] | None) -> Iterator[Tensor]:
        pixels = torch.empty(len(self.crops.faces), self.crops.side, self.crops.side, 3, dtype=torch.uint8)
        for batch_index, batch in enumerate(self.crops.iterate_batches(batch_size, errors)):
            start = batch_index * batch_size
            pixels[start : start + len(batch)] = batch.permute(0, 2, 3, 1)
            yield batch
        self._pixels = pixels
