"""Changes of lighting, framing and style, which make reference faces resemble the domains that they do not contain."""

import math

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d

from fgf.training.drawing import Canvas, soften_edge

PERTURBATION_SAMPLES_PER_IMAGE = 160


def perturb_images(images: Tensor, uniform_samples: Tensor) -> Tensor:
    """Apply a random subset of the perturbations to each of the (N, 3, side, side) `images`, from 0 to 255.

    `uniform_samples` is (N, PERTURBATION_SAMPLES_PER_IMAGE) in [0, 1), and is the only source of randomness.
    """
    canvas = Canvas(uniform_samples, images.shape[-1])
    pixels = images.float() / 255
    for perturb, probability in PERTURBATIONS:
        pixels = torch.lerp(pixels, perturb(pixels, canvas).clamp(0, 1), canvas.sample_bernoulli(probability))
    return 255 * pixels


def _remove_color(pixels: Tensor, canvas: Canvas) -> Tensor:
    return pixels.mean(dim=1, keepdim=True).expand_as(pixels)


def _change_style(pixels: Tensor, canvas: Canvas) -> Tensor:
    """Sharpen or blur, and stretch the contrast of each channel."""
    detail = pixels - avg_pool2d(pixels, 5, stride=1, padding=2, count_include_pad=False)
    sharpened = pixels + canvas.sample_uniform(-1, 3) * detail
    contrast = canvas.sample_uniform(0.7, 1.8)
    return (sharpened - 0.5) * contrast + canvas.sample_uniform(0.4, 0.7) + canvas.sample_uniform(-0.1, 0.1, channels=3)


def _cast_shadow(pixels: Tensor, canvas: Canvas) -> Tensor:
    """Darken one side of an irregular line, as a light from the other side would."""
    angle = canvas.sample_uniform(0, 2 * math.pi)
    distance = canvas.x * angle.cos() + (canvas.y - 64) * angle.sin().mul(0.6) + canvas.sample_uniform(-25, 15)
    relief = 40 * (pixels.mean(dim=1, keepdim=True) - 0.5) + 10 * canvas.sample_noise(8, 8)
    light = soften_edge(distance + relief, canvas.sample_uniform(10, 70))
    return pixels * torch.lerp(canvas.sample_uniform(0.15, 0.7).square(), canvas.sample_uniform(0.8, 1.5), light)


def _reduce_exposure(pixels: Tensor, canvas: Canvas) -> Tensor:
    return pixels ** canvas.sample_uniform(1, 2.5) * canvas.sample_uniform(0.15, 1)


def _crop_tightly(pixels: Tensor, canvas: Canvas) -> Tensor:
    """Fill the border with black, as the alignment of a tight crop does."""
    half_width = canvas.sample_uniform(28, 56)
    rows = torch.minimum(canvas.y - canvas.sample_uniform(0, 42), canvas.sample_uniform(100, 120) - canvas.y)
    return pixels * soften_edge(torch.minimum(half_width - canvas.x.abs(), rows), 1.0)


PERTURBATIONS = [
    (_remove_color, 0.5),
    (_change_style, 0.3),
    (_cast_shadow, 0.5),
    (_reduce_exposure, 0.3),
    (_crop_tightly, 0.4),
]
