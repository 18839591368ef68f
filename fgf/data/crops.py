"""Decode the faces of a set at a model's input size."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fgf.data.face_set import FaceSet, UnreadableImageError
from fgf.utils.system import get_cpu_count


@dataclass(frozen=True)
class Crops:
    """A lazy view of `faces` as square crops. `side`, `zoom` and `align` are the arguments of `FaceSet.load_face`."""

    faces: FaceSet
    side: int
    zoom: float = 1.0
    align: bool = False

    @property
    def byte_count(self) -> int:
        """The memory that all crops take when decoded."""
        return 3 * len(self.faces) * self.side**2

    def load(self, indices: Sequence[int] | np.ndarray, errors: dict[int, str] | None = None) -> Tensor:
        """Return the crops at `indices` as uint8 of shape (len(indices), 3, side, side), in channels-last format.

        An unreadable image raises UnreadableImageError. If `errors` is given, the message is instead stored in it
        under the image's index, and the crop is black.
        """
        pixels = np.zeros((len(indices), self.side, self.side, 3), np.uint8)
        for row, index in enumerate(map(int, indices)):
            try:
                pixels[row] = self.faces.load_face(index, self.side, self.zoom, self.align)
            except UnreadableImageError as error:
                if errors is None:
                    raise
                errors[index] = str(error)
        return torch.from_numpy(pixels).permute(0, 3, 1, 2)

    def iterate_batches(self, batch_size: int = 64, errors: dict[int, str] | None = None) -> Iterator[Tensor]:
        """Yield all crops in order, as `load` returns them, prefetching two batches for each CPU."""
        thread_count = get_cpu_count()
        all_indices = range(len(self.faces))
        with ThreadPoolExecutor(thread_count) as pool:
            pending: deque[Future[Tensor]] = deque()
            for start in all_indices[::batch_size]:
                pending.append(pool.submit(self.load, all_indices[start : start + batch_size], errors))
                if len(pending) > 2 * thread_count:
                    yield pending.popleft().result()
            for future in pending:
                yield future.result()
