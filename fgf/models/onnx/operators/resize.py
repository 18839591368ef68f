"""Resize and Upsample, one axis at a time. torch's own interpolation has only two of their coordinate systems."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from fgf.models.onnx.operators.tensors import Ints

ROUNDING_BY_NEAREST_MODE: dict[bytes, Callable[[Tensor], Tensor]] = {
    b"floor": torch.floor,
    b"ceil": torch.ceil,
    b"round_prefer_floor": lambda positions: (positions - 0.5).ceil(),
    b"round_prefer_ceil": lambda positions: (positions + 0.5).floor(),
}
KERNEL_RADIUS_BY_MODE = {b"linear": 1, b"cubic": 2}


def run_upsample(x: Tensor, scales: Sequence[float], mode: bytes = b"nearest") -> Tensor:
    """Resize as opsets before 11 do."""
    return run_resize(x, None, scales, mode=mode, coordinate_transformation_mode=b"asymmetric", nearest_mode=b"floor")


def run_resize(
    x: Tensor, roi: Any = None, scales: Sequence[float] | None = None, sizes: Ints | None = None, **attributes: Any
) -> Tensor:
    """Resize the attribute `axes`, or else every axis, by `scales` or to `sizes`."""
    axes = attributes.get("axes", range(x.ndim))
    input_sizes = [x.shape[axis] for axis in axes]
    if sizes:
        scales = [size / input_size for size, input_size in zip(sizes, input_sizes, strict=True)]
        policy = attributes.get("keep_aspect_ratio_policy", b"stretch")
        if policy != b"stretch":
            scales = [min(scales) if policy == b"not_larger" else max(scales)] * len(scales)
            sizes = [int(scales[0] * input_size + 0.5) for input_size in input_sizes]
    assert scales
    sizes = sizes or [int(scale * input_size) for scale, input_size in zip(scales, input_sizes, strict=True)]
    coordinate_mode = attributes.get("coordinate_transformation_mode", b"half_pixel").decode()
    for axis, scale, size in zip(axes, scales, sizes, strict=True):
        if scale != 1:
            output_indices = torch.arange(size, dtype=torch.float64, device=x.device)
            positions = _compute_source_positions(output_indices, x.shape[axis], scale, coordinate_mode)
            x = _sample_axis(x, axis % x.ndim, positions, scale, attributes)
    return x


def _compute_source_positions(output_indices: Tensor, input_size: int, scale: float, coordinate_mode: str) -> Tensor:
    """Return the position in the input of each of `output_indices`."""
    output_size = len(output_indices)
    half_pixel_positions = (output_indices + 0.5) / scale - 0.5
    match coordinate_mode:
        case "pytorch_half_pixel" | "align_corners" if output_size == 1:
            return output_indices
        case "half_pixel" | "pytorch_half_pixel":
            return half_pixel_positions
        case "half_pixel_symmetric":
            return half_pixel_positions + (input_size - output_size / scale) / 2
        case "align_corners":
            return output_indices * (input_size - 1) / (output_size - 1)
        case "asymmetric":
            return output_indices / scale
        case "tf_half_pixel_for_nn":
            return half_pixel_positions + 0.5
    raise NotImplementedError(f"Resize has no coordinate_transformation_mode={coordinate_mode}")


def _sample_axis(x: Tensor, axis: int, positions: Tensor, scale: float, attributes: dict[str, Any]) -> Tensor:
    """Interpolate `x` at `positions` along `axis`. Beyond its ends, the first or last element is repeated."""
    last_index = x.shape[axis] - 1
    mode = attributes.get("mode", b"nearest")
    if mode == b"nearest":
        round_positions = ROUNDING_BY_NEAREST_MODE[attributes.get("nearest_mode", b"round_prefer_floor")]
        return x.index_select(axis, round_positions(positions).long().clamp(0, last_index))
    kernel_scale = min(scale, 1) if attributes.get("antialias") else 1
    radius = math.ceil(KERNEL_RADIUS_BY_MODE[mode] / kernel_scale)
    indices = positions.floor().long()[:, None] + torch.arange(1 - radius, radius + 1, device=x.device)  # (size, taps)
    distances = kernel_scale * (indices - positions[:, None]).abs()
    if mode == b"linear":
        weights = (1 - distances).clamp(min=0)
    else:
        weights = _compute_cubic_weights(distances, attributes.get("cubic_coeff_a", -0.75))
    clamped_indices = indices.clamp(0, last_index)
    if attributes.get("exclude_outside"):
        weights = weights * (indices == clamped_indices)
    weights = (weights / weights.sum(dim=1, keepdim=True)).to(x.dtype)
    taps = x.movedim(axis, -1)[..., clamped_indices]
    return (taps * weights).sum(dim=-1).movedim(-1, axis)


def _compute_cubic_weights(distances: Tensor, coefficient: float) -> Tensor:
    """Evaluate the cubic convolution kernel of Keys (1981)."""
    inner_weights = (coefficient + 2) * distances**3 - (coefficient + 3) * distances**2 + 1
    outer_weights = coefficient * (distances - 1) * (distances - 2) ** 2
    return torch.where(distances <= 1, inner_weights, outer_weights) * (distances < 2)
