"""Faster CPU implementations of some layers."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, gelu, linear, normalize
from torch.overrides import TorchFunctionMode


def use_fast_cpu_kernels(pixels: Tensor) -> AbstractContextManager:
    """Return a context that substitutes faster kernels, if the batch `pixels` runs eagerly on a CPU with oneDNN."""
    is_tracing = torch.compiler.is_compiling() or torch.jit.is_tracing()
    if is_tracing or not pixels.is_cpu or len(pixels) == 0 or not torch.backends.mkldnn.is_available():
        return nullcontext()
    return _FastKernelMode()


def fuse_gelu(network: nn.Module) -> None:
    """Fuse the first linear layer of each timm MLP block with its GELU, in place, for CPU inference."""
    if not torch.backends.mkldnn.is_available():
        return
    for block in list(network.modules()):
        is_timm_mlp = (type(block).__module__, type(block).__name__) == ("timm.layers.mlp", "Mlp")
        if is_timm_mlp and type(block.fc1) is nn.Linear and type(block.act).__name__ == "GELU":
            block.fc1 = _LinearGelu(block.fc1)
            block.act = nn.Identity()


class _FastKernelMode(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is linear and not kwargs and args[0].ndim > 2 and args[1].ndim == 2:
            return _compute_linear_as_convolution(*args)
        if func is normalize:  # Norms along a strided axis are summed one element at a time.
            return normalize(args[0].contiguous(), *args[1:], **(kwargs or {}))
        if func is torch.prelu and not kwargs and args[0].ndim == 4 and _needs_float32_gradient(args[0]):
            return _PreluFunction.apply(*args)
        return func(*args, **(kwargs or {}))


class _LinearGelu(nn.Module):
    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.layer = layer

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.requires_grad or inputs.dtype != self.layer.weight.dtype:
            return gelu(self.layer(inputs))
        return torch.ops.mkldnn._linear_pointwise(inputs, self.layer.weight, self.layer.bias, "gelu", [], "none")


def _compute_linear_as_convolution(inputs: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """oneDNN's 1 x 1 convolution takes half the time of torch's matrix product on AMD processors."""
    feature_map = inputs.reshape(len(inputs), -1, 1, inputs.shape[-1]).permute(0, 3, 1, 2)  # Channels last.
    outputs = conv2d(feature_map, weight[:, :, None, None], bias)
    return outputs.permute(0, 2, 3, 1).reshape(*inputs.shape[:-1], -1)


def _needs_float32_gradient(inputs: Tensor) -> bool:
    return inputs.requires_grad and inputs.dtype == torch.float32


class _PreluFunction(torch.autograd.Function):
    """PReLU with a vectorised backward pass. torch's own is scalar, and takes half of a MobileFaceNet's step."""

    generate_vmap_rule = True

    @staticmethod
    def forward(inputs: Tensor, slopes: Tensor) -> Tensor:
        return torch.prelu(inputs, slopes)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
        ctx.save_for_backward(*inputs)

    @staticmethod
    def backward(ctx: Any, output_gradient: Tensor) -> tuple[Tensor, Tensor]:
        inputs, slopes = ctx.saved_tensors
        # The output gradient, split by the sign of the input.
        positive_part = torch.ops.aten.threshold_backward(output_gradient, inputs, 0)
        negative_part = output_gradient - positive_part
        input_gradient = positive_part.addcmul_(negative_part, slopes.view(-1, 1, 1))
        slope_gradient = negative_part.mul_(inputs).sum(dim=(0, 2, 3))
        return input_gradient, slope_gradient.sum_to_size(slopes.shape)
