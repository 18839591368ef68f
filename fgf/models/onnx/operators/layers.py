"""Linear layers, attention, normalisation and activations."""

import math
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from fgf.models.onnx.operators.precision import apply_autocast
from fgf.models.onnx.operators.tensors import unwrap_scalar


def run_gemm(x: Tensor, weight: Tensor, bias: Tensor | float | None = None, **attributes: Any) -> Tensor:
    """Compute alpha * x @ weight + beta * bias, where either matrix may be transposed."""
    x = x.mT if attributes.get("transA") else x
    product = F.linear(x, weight) if attributes.get("transB") else x @ weight
    return attributes.get("alpha", 1) * product + attributes.get("beta", 1) * (0 if bias is None else bias)


def run_attention(query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None = None, **attributes: Any) -> Tensor:
    """Compute scaled dot-product attention of inputs that are (N, heads, tokens, dimensions)."""
    query, key, value = apply_autocast(query, key, value)
    if mask is not None and mask.is_floating_point():
        mask = mask.to(query.dtype)
    return F.scaled_dot_product_attention(
        query,
        key,
        value,
        mask,
        is_causal=bool(attributes.get("is_causal")),
        scale=attributes.get("scale"),
        enable_gqa=query.shape[1] != key.shape[1],
    )


def run_batch_norm(
    x: Tensor, scale: Tensor, bias: Tensor, mean: Tensor, variance: Tensor, epsilon: float = 1e-5, **_: Any
) -> Tensor:
    """Normalise with the stored statistics, also in training."""
    return F.batch_norm(x, mean, variance, scale, bias, eps=epsilon)


def run_group_norm(x: Tensor, scale: Tensor, bias: Tensor, num_groups: int, epsilon: float = 1e-5, **_: Any) -> Tensor:
    """Normalise each image's groups of channels."""
    return F.group_norm(x, num_groups, scale, bias, epsilon)


def run_instance_norm(x: Tensor, scale: Tensor, bias: Tensor, epsilon: float = 1e-5) -> Tensor:
    """Normalise each image's channels."""
    return F.group_norm(x, x.shape[1], scale, bias, epsilon)


def run_layer_norm(
    x: Tensor, scale: Tensor, bias: Tensor | None = None, axis: int = -1, epsilon: float = 1e-5, **_: Any
) -> Tensor:
    """Normalise over `axis` and every later axis."""
    return F.layer_norm(x, x.shape[axis:], scale, bias, epsilon)


def run_rms_norm(x: Tensor, scale: Tensor, axis: int = -1, epsilon: float = 1e-5, **_: Any) -> Tensor:
    """Divide by the root mean square over `axis` and every later axis."""
    return F.rms_norm(x, list(x.shape[axis:]), eps=epsilon) * scale


def run_prelu(x: Tensor, slope: Tensor) -> Tensor:
    """Multiply the negative elements by `slope`, which is broadcast."""
    x, slope = apply_autocast(x, slope)
    is_per_channel = x.ndim == 4 and slope.shape[-3:] == (x.shape[1], 1, 1)
    return F.prelu(x, slope.flatten()) if is_per_channel else torch.where(x < 0, slope * x, x)


def run_clip(x: Tensor, min: float | None = None, max: float | None = None) -> Tensor:
    """Clamp to the bounds that are given."""
    lower_bound = -math.inf if min is None else unwrap_scalar(min)
    upper_bound = math.inf if max is None else unwrap_scalar(max)
    if lower_bound > upper_bound:
        return torch.full_like(x, upper_bound)
    return F.hardtanh(x, lower_bound, upper_bound)
