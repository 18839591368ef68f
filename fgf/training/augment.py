"""Augmentation of a batch in one pass, on the device."""

import math
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

from fgf.training.recipe import Augmentation

UNIFORM_SAMPLES_PER_IMAGE = 8
LUMA_WEIGHTS = (0.299, 0.587, 0.114)


def augment_batch(images: Tensor, uniform_samples: Tensor, size: int, settings: Augmentation) -> Tensor:
    """Map (N, 3, side, side) `images` to float (N, 3, size, size), from 0 to 255, with channels last.

    `uniform_samples` is (N, UNIFORM_SAMPLES_PER_IMAGE) in [0, 1), and is the only source of randomness.
    """
    samples = uniform_samples.T[:, :, None, None]  # Each row is (N, 1, 1).
    pixels = _warp_images(images, samples[:5], size, settings)
    colors = _jitter_colors(pixels.flatten(2), samples[5:], settings)
    return colors.view(-1, size, size, 3).permute(0, 3, 1, 2)


def _warp_images(images: Tensor, samples: Tensor, size: int, settings: Augmentation) -> Tensor:
    left_sample, top_sample, flip_sample, angle_sample, zoom_sample = samples
    side = images.shape[-1]

    # Offsets are integers, so that this is an exact crop when there is no rotation or zoom.
    center_x = (left_sample * (side - size + 1)).floor() - (side - size) / 2
    center_y = (top_sample * (side - size + 1)).floor() - (side - size) / 2
    coordinates = torch.arange(size, device=images.device) - (size - 1) / 2
    x = coordinates * torch.where(flip_sample < 0.5, -1, 1)
    y = coordinates[:, None]
    angle = math.radians(settings.degrees) * (2 * angle_sample - 1)
    scale = 1 + settings.zoom * (2 * zoom_sample - 1)
    cos = scale * angle.cos()
    sin = scale * angle.sin()
    grid = torch.stack([cos * x + center_x - sin * y, sin * x + center_y + cos * y], dim=3).mul_(2 / side)
    return grid_sample(images.float(), grid, padding_mode="border", align_corners=False)


def _jitter_colors(colors: Tensor, samples: Tensor, settings: Augmentation) -> Tensor:
    """Map (N, 3, pixels) to (N, pixels, 3). Greyscale, brightness and contrast are one affine map."""
    grey_sample, brightness_sample, contrast_sample = samples
    grey_matrix = _get_luma_weights(colors.device).expand(3, 3)
    color_matrix = torch.where(grey_sample < settings.grey, grey_matrix, torch.eye(3, device=colors.device))
    brightness = 1 + settings.colour * (2 * brightness_sample - 1)
    contrast = 1 + settings.colour * (2 * contrast_sample - 1)
    offset = brightness * (1 - contrast) * colors.mean(dim=(1, 2), keepdim=True)
    return torch.baddbmm(offset, colors.mT, (brightness * contrast * color_matrix).mT).clamp(0, 255)


@cache
def _get_luma_weights(device: torch.device) -> Tensor:
    """Cached, because a copy to a GPU would synchronize the step."""
    return torch.tensor(LUMA_WEIGHTS, device=device)
