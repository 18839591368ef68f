"""Drawing on a batch of aligned faces: coordinates, soft edges and smooth noise.

Coordinates are those of ArcFace's template of 112 pixels, whatever the images' size.
"""

import torch
from torch import Tensor
from torch.nn.functional import interpolate

TEMPLATE_SIDE = 112
CENTER_X = 56.0


class Canvas:
    """The coordinates of (N, 3, side, side) images, and a stream of random numbers for each image.

    `uniform_samples` is (N, count) in [0, 1). Each call of a `sample_*` method consumes its next columns.
    """

    def __init__(self, uniform_samples: Tensor, side: int) -> None:
        self.side = side
        self._samples = uniform_samples
        coordinates = (torch.arange(side, device=uniform_samples.device) + 0.5) * TEMPLATE_SIDE / side
        self.x = coordinates.view(1, 1, 1, side) - CENTER_X  # From the face's midline.
        self.y = coordinates.view(1, 1, side, 1)

    def sample_uniform(self, low: float = 0.0, high: float = 1.0, channels: int = 1) -> Tensor:
        """Return (N, channels, 1, 1) values from `low` to `high`."""
        return low + (high - low) * self._take_samples(channels)[:, :, None, None]

    def sample_bernoulli(self, probability: float) -> Tensor:
        """Return (N, 1, 1, 1) values that are 1 with `probability`, and otherwise 0."""
        return (self.sample_uniform() < probability).float()

    def sample_noise(self, rows: int, columns: int, channels: int = 1) -> Tensor:
        """Return (N, channels, side, side) noise from -1 to 1, interpolated from a grid of `rows` by `columns`."""
        grid = 2 * self._take_samples(channels * rows * columns).view(-1, channels, rows, columns) - 1
        return interpolate(grid, self.side, mode="bilinear", align_corners=True)

    def _take_samples(self, count: int) -> Tensor:
        samples, self._samples = self._samples.split([count, self._samples.shape[1] - count], dim=1)
        return samples.contiguous()


def soften_edge(distance: Tensor, width: Tensor | float) -> Tensor:
    """Convert a signed distance, which is positive inside a shape, to an opacity that rises over `width`."""
    return (0.5 + distance / width).clamp(0, 1)
