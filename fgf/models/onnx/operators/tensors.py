"""Operators that reshape, index, pad, cast and reduce tensors."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

type Ints = Sequence[int]

# Values of onnx.TensorProto.DataType.
INTEGER_DATA_TYPES = range(2, 8)
BOOLEAN_DATA_TYPE = 9


def unwrap_scalar(value: Any) -> Any:
    """Return a scalar input, which many exporters write as a vector of one element."""
    return value[0] if isinstance(value, list) else value


def run_cast(x: Tensor, to: int, **_: Any) -> Tensor:
    """Convert to bool, int64 or float32: every floating-point type is trained as float32."""
    if to == BOOLEAN_DATA_TYPE:
        return x.to(torch.bool)
    return x.to(torch.long if to in INTEGER_DATA_TYPES else torch.float32)


def run_expand(x: Tensor, shape: Ints) -> Tensor:
    """Broadcast `x` with `shape`, either of which may have the larger size."""
    sizes = [*[1] * (x.ndim - len(shape)), *shape]
    return x.expand([-1 if size == 1 and axis >= len(sizes) - x.ndim else size for axis, size in enumerate(sizes)])


def run_flatten(x: Tensor, axis: int = 1) -> Tensor:
    """Reshape to a matrix whose rows are the axes before `axis`."""
    return x.reshape(math.prod(x.shape[:axis]), -1)


def run_reshape(x: Tensor, shape: Ints, allowzero: int = 0) -> Tensor:
    """Reshape to `shape`, in which 0 copies the input's size unless `allowzero` is set."""
    return x.reshape(shape if allowzero else [size or x.shape[axis] for axis, size in enumerate(shape)])


def run_unsqueeze(x: Tensor, axes: Ints | int) -> Tensor:
    """Insert an axis of size 1 at each of the output's `axes`."""
    axes = [axes] if isinstance(axes, int) else axes
    output_rank = x.ndim + len(axes)
    for axis in sorted(axis % output_rank for axis in axes):
        x = x.unsqueeze(axis)
    return x


def run_gather(x: Tensor, indices: Tensor | int | slice, axis: int = 0) -> Tensor:
    """Index `axis` with `indices`."""
    leading_slices = [slice(None)] * (axis % x.ndim)
    return x[(*leading_slices, indices)]


def run_gather_nd(x: Tensor, indices: Tensor, batch_dims: int = 0) -> Tensor:
    """Index the axes after the first `batch_dims` with the tuples in the last axis of `indices`."""
    if batch_dims:
        return torch.stack([run_gather_nd(*pair, batch_dims - 1) for pair in zip(x, indices, strict=True)])
    return x[indices.unbind(-1)]


def run_slice(x: Tensor, starts: Ints, ends: Ints, axes: Ints | None = None, steps: Ints | None = None) -> Tensor:
    """Slice each of `axes`, as Python does."""
    axes = axes or range(len(starts))
    steps = steps or [1] * len(starts)
    for start, end, axis, step in zip(starts, ends, axes, steps, strict=True):
        indices = range(x.shape[axis])[start:end:step]
        first_index = indices.start
        if step < 0:  # torch has no negative steps.
            x = x.flip(axis)
            first_index = x.shape[axis] - 1 - first_index
        x = run_gather(x, slice(first_index, first_index + len(indices) * abs(step), abs(step)), axis)
    return x


def run_split(x: Tensor, split: Ints | None = None, axis: int = 0, num_outputs: int = 1) -> tuple[Tensor, ...]:
    """Split `axis` into the sizes `split`, or else into `num_outputs` equal parts."""
    return x.chunk(num_outputs, axis) if split is None else x.split(list(split), axis)


def run_pad(
    x: Tensor, pads: Ints, value: float | list[float] | None = None, axes: Ints | None = None, mode: bytes = b"constant"
) -> Tensor:
    """Pad `axes`, or else every axis. `pads` lists each axis's start and then each axis's end."""
    axes = [axis % x.ndim for axis in axes or range(x.ndim)]
    pads_by_axis = {axis: pads[index :: len(axes)] for index, axis in enumerate(axes)}
    if mode == b"constant":
        # torch lists (start, end) pairs from the last axis.
        torch_pads = [count for axis in reversed(range(x.ndim)) for count in pads_by_axis.get(axis, (0, 0))]
        return F.pad(x, torch_pads, value=unwrap_scalar(value))
    for axis, (start_count, end_count) in pads_by_axis.items():
        if start_count or end_count:
            x = run_slice(x, [max(-start_count, 0)], [x.shape[axis] + min(end_count, 0)], [axis])  # Negative pads crop.
            positions = torch.arange(-max(start_count, 0), x.shape[axis] + max(end_count, 0), device=x.device)
            x = x.index_select(axis, _fold_positions(positions, x.shape[axis], mode))
    return x


def _fold_positions(positions: Tensor, size: int, mode: bytes) -> Tensor:
    """Map `positions` outside an axis of `size` elements to the indices that the padding `mode` copies."""
    last_index = size - 1
    if mode == b"edge" or size == 1:
        return positions.clamp(0, last_index)
    if mode == b"wrap":
        return positions % size
    return last_index - (positions % (2 * last_index) - last_index).abs()


def run_cumulative_sum(x: Tensor, axis: int, exclusive: int = 0, reverse: int = 0) -> Tensor:
    """Sum along `axis`: from its end if `reverse`, and without each element itself if `exclusive`."""
    axis = unwrap_scalar(axis)
    sums = x.flip(axis).cumsum(axis).flip(axis) if reverse else x.cumsum(axis)
    return sums - x if exclusive else sums


def create_reduction(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Return the operator that applies torch's reduction `function`."""

    def run_reduction(x: Tensor, axes: Ints | None = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Tensor:
        if not axes and noop_with_empty_axes:
            return function(x[None], dim=[0])
        return function(x, dim=list(axes or range(x.ndim)), keepdim=bool(keepdims))

    return run_reduction
