"""ONNX operators implemented in torch, so that a graph can be trained, and can run on a GPU.

Each takes the node's inputs by position and its attributes by keyword, so parameters have ONNX's attribute names. The
inputs in `HOST_INPUTS` arrive as Python values. No operator reads a tensor's values, or copies one to its device.
A graph's output is compared with ONNX Runtime's before it is used, so a case that these do not handle is rejected.
"""

import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import torch
from torch.nn import functional as F

from fgf.models.onnx.operators import layers, resize, tensors, windows

type Operator = Callable[..., Any]

OPERATORS: dict[str, Operator] = {
    "Abs": torch.abs,
    "Add": operator.add,
    "And": torch.logical_and,
    "Attention": layers.run_attention,
    "AveragePool": windows.run_average_pool,
    "BatchNormalization": layers.run_batch_norm,
    "Cast": tensors.run_cast,
    "CastLike": lambda x, other, **_: x.to(other.dtype),
    "Ceil": torch.ceil,
    "Clip": layers.run_clip,
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Conv": windows.run_conv,
    "Cos": torch.cos,
    "CumSum": tensors.run_cumulative_sum,
    "Div": lambda x, y: torch.div(x, y, rounding_mode=None if x.is_floating_point() else "trunc"),
    "Dropout": lambda x, *_, **__: x,
    "Einsum": lambda *operands, equation: torch.einsum(equation.decode(), *operands),
    "Elu": lambda x, alpha=1.0: F.elu(x, alpha),
    "Equal": operator.eq,
    "Erf": torch.erf,
    "Exp": torch.exp,
    "Expand": tensors.run_expand,
    "Flatten": tensors.run_flatten,
    "Floor": torch.floor,
    "Gather": tensors.run_gather,
    "GatherND": tensors.run_gather_nd,
    "Gelu": lambda x, approximate=b"none": F.gelu(x, approximate=approximate.decode()),
    "Gemm": layers.run_gemm,
    "GlobalAveragePool": lambda x: x.mean(dim=list(range(2, x.ndim)), keepdim=True),
    "GlobalMaxPool": lambda x: x.amax(dim=list(range(2, x.ndim)), keepdim=True),
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
    "GroupNormalization": layers.run_group_norm,
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: (alpha * x + beta).clamp(0, 1),
    "HardSwish": F.hardswish,
    "Identity": lambda x: x,
    "InstanceNormalization": layers.run_instance_norm,
    "IsNaN": torch.isnan,
    "LayerNormalization": layers.run_layer_norm,
    "LeakyRelu": lambda x, alpha=0.01: F.leaky_relu(x, alpha),
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Log": torch.log,
    "LpNormalization": lambda x, axis=-1, p=2: F.normalize(x, p, axis),
    "MatMul": operator.matmul,
    "Max": lambda *operands: reduce(torch.maximum, operands),
    "MaxPool": windows.run_max_pool,
    "Min": lambda *operands: reduce(torch.minimum, operands),
    "Mish": F.mish,
    "Mod": lambda x, y, fmod=0: torch.fmod(x, y) if fmod else x % y,
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Not": torch.logical_not,
    "Or": torch.logical_or,
    "Pad": tensors.run_pad,
    "Pow": lambda x, y: (x**y).to(x.dtype),
    "PRelu": layers.run_prelu,
    "Reciprocal": torch.reciprocal,
    "ReduceL2": tensors.create_reduction(torch.linalg.vector_norm),
    "ReduceMax": tensors.create_reduction(torch.amax),
    "ReduceMean": tensors.create_reduction(torch.mean),
    "ReduceSum": tensors.create_reduction(torch.sum),
    "Relu": F.relu,
    "Reshape": tensors.run_reshape,
    "Resize": resize.run_resize,
    "RMSNormalization": layers.run_rms_norm,
    "Sigmoid": torch.sigmoid,
    "Sin": torch.sin,
    "Slice": tensors.run_slice,
    "Softmax": lambda x, axis=-1: x.softmax(axis),
    "Softplus": F.softplus,
    "Split": tensors.run_split,
    "Sqrt": torch.sqrt,
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(axes),
    "Sub": operator.sub,
    "Sum": lambda *operands: reduce(operator.add, operands),
    "Swish": lambda x, alpha=1.0: x * torch.sigmoid(alpha * x),
    "Tanh": torch.tanh,
    "Tile": lambda x, repeats: x.repeat(repeats),
    "Transpose": lambda x, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Unsqueeze": tensors.run_unsqueeze,
    "Upsample": resize.run_upsample,
    "Where": torch.where,
}
# For an operator whose meaning changed: the opset in which it did, and its implementation for earlier opsets.
EARLIER_OPERATORS: dict[str, tuple[int, Operator]] = {
    "Resize": (11, resize.run_upsample),
    "Softmax": (13, lambda x, axis=1: tensors.run_flatten(x, axis).softmax(1).reshape(x.shape)),
}
# The indices of the inputs that configure an operator. Earlier opsets have most of them as attributes.
HOST_INPUTS: dict[str, tuple[int, ...]] = {
    "Clip": (1, 2),
    "CumSum": (1,),
    "Expand": (1,),
    "Pad": (1, 2, 3),
    "ReduceL2": (1,),
    "ReduceMax": (1,),
    "ReduceMean": (1,),
    "ReduceSum": (1,),
    "Reshape": (1,),
    "Resize": (1, 2, 3),
    "Slice": (1, 2, 3, 4),
    "Split": (1,),
    "Squeeze": (1,),
    "Tile": (1,),
    "Unsqueeze": (1,),
    "Upsample": (1,),
}


def get_operator(name: str, opset_version: int) -> Operator:
    """Return the implementation of the operator `name`, as `opset_version` defines it."""
    changed_version, earlier_operator = EARLIER_OPERATORS.get(name, (0, OPERATORS[name]))
    return earlier_operator if opset_version < changed_version else OPERATORS[name]
