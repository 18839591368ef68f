"""Tell a graph's learnt weights from its constants. ONNX stores both as initializers, so their use decides."""

from collections import defaultdict

import numpy as np
import onnx
from onnx import numpy_helper

from fgf.models.onnx.operators import HOST_INPUTS
from fgf.models.onnx.program import SHAPE_OPERATORS, find_dependent_names

# An initializer of up to this many elements normalises the input or parametrises an activation.
MAX_CONSTANT_ELEMENTS = 3
TENSOR_DATA_FIELDS = ("raw_data", "float_data", "int32_data", "double_data")
# For each layer, the indices of the inputs that are its weights.
WEIGHT_INPUTS = {
    "BatchNormalization": (1, 2),
    "Conv": (1, 2),
    "Einsum": (0, 1, 2),
    "Gemm": (0, 1, 2),
    "GroupNormalization": (1, 2),
    "InstanceNormalization": (1, 2),
    "LayerNormalization": (1, 2),
    "MatMul": (0, 1),
    "PRelu": (1,),
    "RMSNormalization": (1,),
}
ARITHMETIC_OPERATORS = ("Add", "Sub", "Mul", "Div")
# What enters these from neither the image nor a weight is a fixed positional encoding.
ENCODING_OPERATORS = ("Conv", "Sin", "Cos")
# The operators between attention's scores and its Softmax.
LOGIT_OPERATORS = (*ARITHMETIC_OPERATORS, "Cast", "Clip", "Identity", "Max", "Reshape", "Where")


def list_stored_initializers(graph: onnx.GraphProto) -> list[onnx.TensorProto]:
    """Return the initializers that an OnnxBackbone holds as parameters, which include all that can be weights.

    They are the floating-point ones, except small constants and BatchNorm's running statistics. Model files and
    digests depend on this list, so it must not change.
    """
    aliases = {node.output[0]: node.input[0] for node in graph.node if node.op_type in ("Identity", "Cast")}
    statistic_names: set[str] = set()
    for node in graph.node:
        if node.op_type == "BatchNormalization":
            statistic_names.update(aliases.get(name, name) for name in node.input[3:])
    return [
        initializer
        for initializer in graph.initializer
        if initializer.data_type in (onnx.TensorProto.FLOAT, onnx.TensorProto.FLOAT16)
        and np.prod(initializer.dims) > MAX_CONSTANT_ELEMENTS
        and initializer.name not in statistic_names
    ]


def clear_tensor_data(tensor: onnx.TensorProto) -> None:
    """Remove the elements of `tensor`, and keep its name, type and shape."""
    for field in TENSOR_DATA_FIELDS:
        tensor.ClearField(field)


def set_tensor_data(tensor: onnx.TensorProto, values: np.ndarray) -> None:
    """Give the cleared `tensor` the elements `values`, in its own type."""
    tensor.raw_data = values.astype(onnx.helper.tensor_dtype_to_np_dtype(tensor.data_type)).tobytes()


def find_weight_names(graph: onnx.GraphProto, input_name: str) -> set[str]:
    """Return the names of the initializers that training may change. `input_name` is the image input.

    These are the weights of layers, per-channel scales and biases, class tokens and added position embeddings. Masks,
    other terms of attention's scores, rotary and Fourier encodings, blur filters and operators' options are constants.
    """
    classifier = _UseClassifier(graph, input_name)
    return {
        initializer.name
        for initializer in list_stored_initializers(graph)
        if classifier.is_weight(initializer.name, numpy_helper.to_array(initializer))
    }


class _UseClassifier:
    def __init__(self, graph: onnx.GraphProto, input_name: str) -> None:
        self.activation_names = find_dependent_names(graph.node, [input_name])
        self.uses_by_name: dict[str, list[tuple[onnx.NodeProto, int]]] = defaultdict(list)
        self.logit_names: set[str] = set()
        for node in reversed(graph.node):
            for index, name in enumerate(node.input):
                self.uses_by_name[name].append((node, index))
            if node.op_type == "Softmax" or (node.op_type in LOGIT_OPERATORS and node.output[0] in self.logit_names):
                self.logit_names.update(node.input)

    def is_weight(self, name: str, values: np.ndarray) -> bool:
        """Return whether the initializer `name` has a weight's use, and configures no operator."""
        uses = self._list_final_uses(name)
        if any(index in HOST_INPUTS.get(node.op_type, ()) for node, index in uses):
            return False
        return any(self._is_weight_use(node, index, values) for node, index in uses)

    def _list_final_uses(self, name: str) -> list[tuple[onnx.NodeProto, int]]:
        """Return the (node, input index) pairs that read `name`, through any nodes that only transform it."""
        final_uses = []
        names = [name]
        for current_name in names:
            for node, index in self.uses_by_name[current_name]:
                is_final = (
                    node.output[0] in self.activation_names
                    or node.op_type in (*SHAPE_OPERATORS, *ENCODING_OPERATORS)
                    or index in (*WEIGHT_INPUTS.get(node.op_type, ()), *HOST_INPUTS.get(node.op_type, ()))
                )
                if is_final:
                    final_uses.append((node, index))
                else:
                    names += [output for output in node.output if output and output not in names]
        return final_uses

    def _is_weight_use(self, node: onnx.NodeProto, index: int, values: np.ndarray) -> bool:
        if index in WEIGHT_INPUTS.get(node.op_type, ()):
            return not _is_fixed_filter(values)
        if _is_mask(values):
            return False
        is_vector = values.size == max(values.shape)
        if node.op_type in ARITHMETIC_OPERATORS and is_vector:
            return True
        return node.op_type == "Concat" or (node.op_type == "Add" and node.output[0] not in self.logit_names)


def _is_mask(values: np.ndarray) -> bool:
    return not np.isfinite(values).all() or len(np.unique(values)) == 2


def _is_fixed_filter(values: np.ndarray) -> bool:
    """Return whether `values` are a depthwise kernel that is the same for every channel, such as a blur."""
    is_depthwise = values.ndim == 4 and len(values) > 1 and values.shape[1] == 1 and values[0].size > 1
    return bool(is_depthwise and values.any() and (values == values[0]).all())
