"""A network's linear and convolution layers. They are found by intercepting calls, so ONNX graphs have them too."""

import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.overrides import TorchFunctionMode

from fgf.errors import format_truncated_list
from fgf.models.face_model import FaceModel
from fgf.utils.console import log_message

CONVOLUTIONS = (F.conv1d, F.conv2d, F.conv3d)
TRANSPOSED_CONVOLUTIONS = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)
# The parameters of each function that applies a weight. A matrix product's right operand is named `weight`.
PARAMETER_NAMES: dict[object, tuple[str, ...]] = {
    F.linear: ("input", "weight"),
    **dict.fromkeys((torch.matmul, Tensor.matmul, torch.mm, Tensor.mm), ("input", "weight")),
    **dict.fromkeys((torch.addmm, Tensor.addmm), ("bias", "input", "weight")),
    **dict.fromkeys(CONVOLUTIONS, ("input", "weight", "bias", "stride", "padding", "dilation", "groups")),
    **dict.fromkeys(TRANSPOSED_CONVOLUTIONS, ("input", "weight", "bias", "stride", "padding", "extra", "groups")),
}

_log_once = cache(log_message)


@dataclass(frozen=True)
class Layer:
    """A linear or convolution layer, viewed as one matrix for each group."""

    name: str  # The weight's name among the model's parameters.
    weight: nn.Parameter
    groups: int = 1
    is_transposed: bool = False  # Whether the weight's first axis is its inputs.

    def to_matrices(self, tensor: Tensor) -> Tensor:
        """Reshape a `tensor` of the weight's shape, such as its gradient, to (groups, outputs, inputs)."""
        matrices = tensor.flatten(1).unflatten(0, (self.groups, -1))
        return matrices.mT if self.is_transposed else matrices

    def to_weight(self, matrices: Tensor) -> Tensor:
        """Reshape `matrices`, (groups, outputs, inputs), to the weight's shape."""
        return (matrices.mT if self.is_transposed else matrices).reshape(self.weight.shape)


# Receives a layer and the vectors that its weight multiplies, as a view that is cheap to sample. Its first three axes
# index the vectors: it is (images, rows, columns, channels, *kernel size), or (1, 1, vectors, inputs).
type LayerObserver = Callable[[Layer, Tensor], None]


def observe_layer_inputs(model: FaceModel, pixels: Tensor, observe: LayerObserver) -> None:
    """Run `model` in eval mode on `pixels`, and call `observe` for each use of a linear or convolution layer."""
    # An ONNX graph runs in torch only if gradients are enabled. A batch above its fixed batch size would run under
    # vmap, which hides the batch dimension.
    batch_size = getattr(model.backbone, "fixed_batch_size", None) or len(pixels)
    with torch.enable_grad(), _LayerInputMode(model, observe):
        for batch in pixels.split(batch_size):
            model.eval().backbone(model.preprocess_pixels(batch))


def find_trainable_layers(model: FaceModel) -> list[Layer]:
    """Return the linear and convolution layers whose weights require gradients, in order of execution.

    Any other trainable matrix, such as a recurrent layer's, is reported, since a strategy will leave it unchanged.
    """
    layers: dict[str, Layer] = {}

    def record_layer(layer: Layer, inputs: Tensor) -> None:
        layers[layer.name] = layer

    image_count = getattr(model.backbone, "fixed_batch_size", None) or 1
    observe_layer_inputs(model, model.create_dummy_batch(image_count), record_layer)
    other_names = [
        name
        for name, weight in model.named_parameters()
        if weight.requires_grad and name not in layers and weight.ndim > 1 and 1 < len(weight) < weight.numel()
    ]
    if other_names:
        _log_once(
            f"Not trained, because no linear or convolution layer uses them: {format_truncated_list(other_names)}."
        )
    return [layer for layer in layers.values() if layer.weight.requires_grad]


class _LayerInputMode(TorchFunctionMode):
    def __init__(self, model: FaceModel, observe: LayerObserver) -> None:
        super().__init__()
        self.name_by_weight_id = {id(weight): name for name, weight in model.named_parameters() if weight.ndim > 1}
        self.observe = observe

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        kwargs = kwargs or {}
        if func is F.multi_head_attention_forward:
            return self._run_attention(inspect.signature(func).bind(*args, **kwargs).arguments)
        arguments = dict(zip(PARAMETER_NAMES.get(func, ()), args, strict=False)) | kwargs
        if func in PARAMETER_NAMES and "weight" in arguments:
            self._observe_call(func, arguments)
        return func(*args, **kwargs)

    def _observe_call(self, func: Callable, arguments: dict[str, Any]) -> None:
        inputs = arguments["input"]
        weight = arguments["weight"]
        groups = arguments.get("groups", 1)
        if func in CONVOLUTIONS:
            self._observe_layer(weight, _extract_patches(inputs.detach(), weight, arguments), groups)
        elif func in TRANSPOSED_CONVOLUTIONS:  # It multiplies each position's channels separately.
            self._observe_layer(weight, _flatten_vectors(inputs.movedim(1, -1)), groups, is_transposed=True)
        elif func is not F.linear and id(_get_base(inputs)) in self.name_by_weight_id and weight.ndim > 1:
            self._observe_linear(inputs, weight.mT)  # The left operand is the weight.
        else:
            self._observe_linear(weight, inputs, is_transposed=func is not F.linear)

    def _run_attention(self, arguments: dict[str, Any]) -> tuple[Tensor, Tensor | None]:
        """Run nn.MultiheadAttention's function, whose inner calls a mode does not see, and observe its projections."""
        inputs = [arguments[name] for name in ("query", "key", "value")]
        if arguments.get("use_separate_proj_weight"):
            for prefix, tensor in zip("qkv", inputs, strict=True):
                self._observe_linear(arguments[f"{prefix}_proj_weight"], tensor)
        else:
            for tensor in dict.fromkeys(inputs):  # Self-attention passes one tensor three times.
                self._observe_linear(arguments["in_proj_weight"], tensor)
        weight = arguments["out_proj_weight"]
        identity = torch.eye(weight.shape[1], dtype=weight.dtype, device=weight.device)
        unprojected_arguments: dict[str, Any] = arguments | {"out_proj_weight": identity, "out_proj_bias": None}
        attended, attention_weights = F.multi_head_attention_forward(**unprojected_arguments)
        self._observe_linear(weight, attended)
        return F.linear(attended, weight, arguments["out_proj_bias"]), attention_weights

    def _observe_linear(self, matrix: Tensor, inputs: Tensor, is_transposed: bool = False) -> None:
        if matrix.ndim != 2:
            return
        base = _get_base(matrix)
        if base.ndim == 2 and matrix.stride() != base.stride() and matrix.T.stride() == base.stride():
            self._observe_layer(matrix.T, _flatten_vectors(inputs), is_transposed=not is_transposed)
        else:
            self._observe_layer(matrix, _flatten_vectors(inputs), is_transposed=is_transposed)

    def _observe_layer(self, operand: Tensor, vectors: Tensor, groups: int = 1, is_transposed: bool = False) -> None:
        """`operand` is a parameter, a view of some of its outputs, or a function of it, as under weight_norm."""
        weight = _get_base(operand)
        if id(weight) not in self.name_by_weight_id:
            weight = _find_source_parameter(operand)
        if id(weight) in self.name_by_weight_id and len(weight) % groups == 0:
            layer = Layer(self.name_by_weight_id[id(weight)], weight, groups, is_transposed)  # type: ignore[arg-type]
            input_count = len(weight) if is_transposed else groups * weight[0].numel()
            if input_count == math.prod(vectors.shape[3:]):
                self.observe(layer, vectors)


def _get_base(tensor: Tensor) -> Tensor:
    """Return the tensor that `tensor` is a view of, or else `tensor` itself."""
    return tensor if tensor._base is None or isinstance(tensor, nn.Parameter) else tensor._base


def _find_source_parameter(tensor: Tensor) -> Tensor:
    """Return the only trainable tensor of the same shape that `tensor` was computed from, or else `tensor` itself."""
    functions = [tensor.grad_fn] if tensor.grad_fn else []
    visited_functions = set(functions)
    for function in functions:
        next_functions = {next_function for next_function, _ in function.next_functions if next_function}
        functions += next_functions - visited_functions
        visited_functions |= next_functions
    leaves = [function.variable for function in functions if hasattr(function, "variable")]
    sources = [leaf for leaf in leaves if leaf.shape == tensor.shape]
    return sources[0] if len(sources) == 1 else tensor


def _flatten_vectors(inputs: Tensor) -> Tensor:
    return inputs.detach().reshape(1, 1, -1, inputs.shape[-1])


def _extract_patches(images: Tensor, weight: Tensor, options: dict[str, Any]) -> Tensor:
    """Return a convolution's input windows, as (images, rows, columns, channels, *kernel size).

    One spatial axis gives one row. Of three, the first counts as images.
    """
    axis_count = weight.ndim - 2
    strides = _expand_to_axes(options.get("stride", 1), axis_count)
    dilations = _expand_to_axes(options.get("dilation", 1), axis_count)
    window_sizes = [step * (size - 1) + 1 for step, size in zip(dilations, weight.shape[2:], strict=True)]
    padding = options.get("padding", 0)
    if isinstance(padding, str):
        padding = [size // 2 if padding == "same" else 0 for size in window_sizes]
    windows = F.pad(images, [count for count in _expand_to_axes(padding, axis_count)[::-1] for _ in range(2)])
    for axis in range(axis_count):
        windows = windows.unfold(2 + axis, window_sizes[axis], strides[axis])[..., :: dilations[axis]]
    windows = windows.movedim(1, 1 + axis_count)
    return windows[:, None] if axis_count == 1 else windows.flatten(0, axis_count - 2)


def _expand_to_axes(value: Any, axis_count: int) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    return values * (axis_count // len(values))
