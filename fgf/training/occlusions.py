"""Simulated masks, scarves and sunglasses, drawn on a batch of aligned faces on its device."""

import torch
from torch import Tensor

from fgf.training.drawing import Canvas, soften_edge
from fgf.training.recipe import OCCLUSION_NAMES

OCCLUSION_SAMPLES_PER_IMAGE = 512
EYE_X = 17.6  # From the midline.
EYE_Y = 51.6

type Layer = tuple[Tensor, Tensor]  # Colour (N, 3, side, side) from 0 to 1, and opacity (N, 1, side, side).


def draw_mask(canvas: Canvas) -> Layer:
    """Cover the face from the bridge or the tip of the nose to the chin, with straps to the ears."""
    x = canvas.x - canvas.sample_uniform(-5, 5)
    y = canvas.y + canvas.sample_uniform(-0.08, 0.08) * x
    half_width = canvas.sample_uniform(36, 52)
    top = canvas.sample_uniform(56, 72)
    side_drop = canvas.sample_uniform(0, 16)
    top_edge = top + side_drop * (x.abs() / half_width) ** canvas.sample_uniform(0.8, 2)
    jaw_radius = torch.hypot(x / half_width, (y - 74).clamp(min=0) / canvas.sample_uniform(40, 60))
    body = torch.minimum(y - top_edge, (1 - jaw_radius) * half_width)
    strap_center = top + side_drop + 2 - canvas.sample_uniform(0.2, 1) * (x.abs() - half_width)
    strap = torch.minimum(canvas.sample_uniform(0, 1.3) - (y - strap_center).abs(), x.abs() - half_width + 2)
    opacity = soften_edge(torch.maximum(body, strap), canvas.sample_uniform(1, 3))

    pleat_phase = (y - 0.5 * top_edge) * canvas.sample_uniform(0.4, 1)
    pleats = canvas.sample_uniform(0, 0.15) * canvas.sample_bernoulli(0.5) * pleat_phase.sin()
    rounding = canvas.sample_uniform(0, 0.45) * jaw_radius.square()
    return _sample_fabric(canvas) * (1 + pleats - rounding), opacity


def draw_scarf(canvas: Canvas) -> Layer:
    """Cover everything below a wavy line between the nose and the mouth."""
    curve = canvas.sample_uniform(-14, 8) * (canvas.x / 56).square() + canvas.sample_uniform(-0.1, 0.1) * canvas.x
    top_edge = canvas.sample_uniform(70, 90) + curve + 2.5 * canvas.sample_noise(1, 6)
    opacity = soften_edge(canvas.y - top_edge, canvas.sample_uniform(1, 4))
    folds = canvas.sample_uniform(0, 0.4) * canvas.sample_noise(16, 3)
    return _sample_fabric(canvas) * (1 + folds), opacity


def draw_sunglasses(canvas: Canvas) -> Layer:
    """Cover the eyes with dark lenses that have reflections, a bridge and temples."""
    x = (canvas.x - canvas.sample_uniform(-2, 2)).abs()
    y = canvas.y - EYE_Y - canvas.sample_uniform(-1, 6)
    half_width = canvas.sample_uniform(14, 22)
    half_height = canvas.sample_uniform(9, 19)
    exponent = canvas.sample_uniform(2, 4)
    lens_x = (x - EYE_X - canvas.sample_uniform(0, 4)).abs() / half_width
    lens_radius = (lens_x**exponent + (y.abs() / half_height) ** exponent) ** (1 / exponent)
    frame_half_height = canvas.sample_uniform(0.7, 4)
    frame = torch.minimum(frame_half_height - (y + 0.4 * half_height).abs(), canvas.sample_uniform(40, 50) - x)
    shape = torch.maximum((1 - lens_radius) * half_height, frame)
    opacity = soften_edge(shape, canvas.sample_uniform(1, 2.5)) * canvas.sample_uniform(0.8, 1.2).clamp(max=1)

    tint = canvas.sample_uniform(0, 0.5).square() * canvas.sample_uniform(0.6, 1.4, channels=3)
    reflections = canvas.sample_uniform(0, 5) * (canvas.sample_noise(14, 14) - 0.45).clamp(min=0)
    return tint + reflections * canvas.sample_bernoulli(0.6), opacity


def _sample_fabric(canvas: Canvas) -> Tensor:
    """Return a colour from black to white, mostly of low saturation, with shading and sometimes a pattern."""
    lightness = canvas.sample_uniform(-0.15, 1.15).clamp(0.05, 0.95)
    saturation = canvas.sample_uniform().square()
    color = lightness * (1 + saturation * canvas.sample_uniform(-0.8, 0.8, channels=3))
    shading = canvas.sample_uniform(0.05, 0.3) * canvas.sample_noise(5, 5)
    pattern = (4 * canvas.sample_noise(18, 18)).tanh() * canvas.sample_uniform(-0.3, 0.3, channels=3)
    return color * (1 + shading) + pattern * canvas.sample_bernoulli(0.25)


OCCLUSIONS = dict(zip(OCCLUSION_NAMES, (draw_mask, draw_scarf, draw_sunglasses), strict=True))
