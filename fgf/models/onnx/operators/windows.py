"""Convolution and pooling, over one to three spatial axes."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from torch import Tensor
from torch.nn import functional as F

from fgf.models.onnx.operators.precision import apply_autocast
from fgf.models.onnx.operators.tensors import Ints

# By the number of spatial axes.
CONVOLUTIONS: dict[int, Callable[..., Tensor]] = {1: F.conv1d, 2: F.conv2d, 3: F.conv3d}
MAX_POOLS: dict[int, Callable[..., Tensor]] = {1: F.max_pool1d, 2: F.max_pool2d, 3: F.max_pool3d}
AVERAGE_POOLS: dict[int, Callable[..., Tensor]] = {1: F.avg_pool1d, 2: F.avg_pool2d, 3: F.avg_pool3d}


@dataclass(frozen=True)
class _Window:
    """The geometry of a sliding window. Each field has one value for each spatial axis."""

    kernel_shape: list[int]
    strides: list[int]
    dilations: list[int]
    start_pads: list[int]
    end_pads: list[int]
    overhangs: list[int]  # How far ceil_mode moves the last window beyond the end padding.

    @classmethod
    def resolve(cls, x: Tensor, kernel_shape: Ints, attributes: dict[str, Any]) -> Self:
        """Resolve a node's `attributes` for its input `x`."""
        axis_count = len(kernel_shape)
        strides = attributes.get("strides", [1] * axis_count)
        dilations = attributes.get("dilations", [1] * axis_count)
        pads = attributes.get("pads", [0] * 2 * axis_count)
        auto_pad = attributes.get("auto_pad", b"")
        window = cls(list(kernel_shape), strides, dilations, [], [], [])
        for axis, size in enumerate(x.shape[2:]):
            stride = strides[axis]
            extent = dilations[axis] * (kernel_shape[axis] - 1) + 1
            start_pad, end_pad = pads[axis::axis_count]
            if auto_pad.startswith(b"SAME"):
                total_pad = max((math.ceil(size / stride) - 1) * stride + extent - size, 0)
                start_pad = total_pad // 2 if auto_pad == b"SAME_UPPER" else total_pad - total_pad // 2
                end_pad = total_pad - start_pad
            travel = start_pad + size + end_pad - extent
            overhang = -travel % stride if attributes.get("ceil_mode") else 0
            starts_after_input = travel + overhang >= start_pad + size  # Such a window is dropped.
            window.start_pads.append(start_pad)
            window.end_pads.append(end_pad)
            window.overhangs.append(0 if starts_after_input else overhang)
        return window

    @property
    def is_native_pool(self) -> bool:
        """Whether torch's pooling takes this window: it is not dilated, and is padded equally by at most half."""
        is_padding_small = all(2 * pad <= size for pad, size in zip(self.start_pads, self.kernel_shape, strict=True))
        return self.start_pads == self.end_pads and is_padding_small and set(self.dilations) == {1}

    def pad(self, x: Tensor, value: float, overhang_value: float) -> Tensor:
        """Add the padding to `x`, filled with `value`, and then the overhang, filled with `overhang_value`."""
        pads = [count for pair in zip(self.start_pads[::-1], self.end_pads[::-1], strict=True) for count in pair]
        x = F.pad(x, pads, value=value)
        if not any(self.overhangs):
            return x
        return F.pad(x, [count for overhang in self.overhangs[::-1] for count in (0, overhang)], value=overhang_value)


def run_conv(x: Tensor, weight: Tensor, bias: Tensor | None = None, **attributes: Any) -> Tensor:
    """Convolve. torch pads only symmetrically, so other padding is applied first."""
    window = _Window.resolve(x, weight.shape[2:], attributes)
    x, weight, bias = apply_autocast(x, weight, bias)
    is_symmetric = window.start_pads == window.end_pads
    x = x if is_symmetric else window.pad(x, 0, 0)
    padding = window.start_pads if is_symmetric else 0
    convolve = CONVOLUTIONS[x.ndim - 2]
    return convolve(x, weight, bias, window.strides, padding, window.dilations, attributes.get("group", 1))


def run_max_pool(x: Tensor, kernel_shape: Ints, **attributes: Any) -> Tensor:
    """Take each window's maximum."""
    window = _Window.resolve(x, kernel_shape, attributes)
    pool = MAX_POOLS[x.ndim - 2]
    if window.is_native_pool:
        return pool(x, kernel_shape, window.strides, window.start_pads, ceil_mode=bool(attributes.get("ceil_mode")))
    return pool(window.pad(x, -math.inf, -math.inf), kernel_shape, window.strides, 0, window.dilations)


def run_average_pool(x: Tensor, kernel_shape: Ints, count_include_pad: int = 0, **attributes: Any) -> Tensor:
    """Take each window's mean. It covers the padding only with `count_include_pad`, and never the overhang."""
    window = _Window.resolve(x, kernel_shape, attributes)
    if window.is_native_pool:
        pool = AVERAGE_POOLS[x.ndim - 2]
        ceil_mode = bool(attributes.get("ceil_mode"))
        return pool(x, kernel_shape, window.strides, window.start_pads, ceil_mode, bool(count_include_pad))

    def sum_windows(padded: Tensor) -> Tensor:
        channel_count = padded.shape[1]
        kernel = padded.new_ones(channel_count, 1, *kernel_shape)
        return CONVOLUTIONS[x.ndim - 2](padded, kernel, None, window.strides, 0, window.dilations, channel_count)

    counted_mask = window.pad(x.new_ones(1, 1, *x.shape[2:]), count_include_pad, 0)
    return sum_windows(window.pad(x, 0, 0)) / sum_windows(counted_mask)
