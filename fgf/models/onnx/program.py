"""Run the nodes of an ONNX graph in torch.

A value is *variable* if it depends on the elements of an input tensor, and is otherwise *static*: a constant, or a
function of shapes. Static nodes run in NumPy, once for each input shape and device. Their results are then bound to
the variable nodes, so later calls neither copy to the device nor read from it.
"""

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator
from torch import Tensor

from fgf.models.onnx.operators import HOST_INPUTS, OPERATORS, Operator, get_operator

SHAPE_OPERATORS = ("Shape", "Size")
STANDARD_DOMAINS = ("", "ai.onnx")


class _Step(NamedTuple):
    """A variable node, with its attributes and static inputs bound."""

    operator: Operator
    arguments: list[Any]  # A str is the name of a variable value.
    outputs: list[str]
    released_names: list[str]  # The values that no later step reads.


class TorchProgram:
    """Computes the first output of the graph `proto` from the tensors `input_names`.

    Those may include initializers. Every other initializer is a constant, and is copied.
    """

    def __init__(self, proto: onnx.ModelProto, input_names: Collection[str]) -> None:
        self._output_name = proto.graph.output[0].name
        self._opset_version = max(opset.version for opset in proto.opset_import if opset.domain in STANDARD_DOMAINS)
        # Copy the nodes, because a reference to one keeps all of `proto` in memory.
        self._nodes = list(onnx.GraphProto(node=_select_required_nodes(proto.graph)).node)
        self._variable_names = find_dependent_names(self._nodes, input_names)
        self._constants = {
            initializer.name: numpy_helper.to_array(initializer)
            for initializer in proto.graph.initializer
            if initializer.name not in input_names
        }
        self._steps_by_input: dict[tuple, list[_Step]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_steps_by_input": {}}

    def list_unsupported_operators(self) -> list[str]:
        """Return the operators that `run` would need, and lacks."""
        names = set()
        for node in self._nodes:
            has_subgraph = any(attribute.HasField("g") for attribute in node.attribute)
            is_missing = self._is_variable(node) and node.op_type not in OPERATORS
            if has_subgraph or is_missing or node.domain not in STANDARD_DOMAINS:
                names.add(node.op_type)
        return sorted(names)

    def run(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return the output for `inputs`, which are on one device. Only the first may change shape between calls."""
        values = dict(inputs)
        first_input = next(iter(values.values()))
        key = (tuple(first_input.shape), first_input.device)
        if key in self._steps_by_input:
            for step in self._steps_by_input[key]:
                _run_step(step, values)
        else:
            bind_and_run_steps = self._bind_and_run_steps
            if torch.compiler.is_compiling():  # As a decorator, `disable` would take seconds to import the compiler.
                bind_and_run_steps = torch.compiler.disable(bind_and_run_steps)
            self._steps_by_input[key] = bind_and_run_steps(values, first_input.device)
        return values[self._output_name]

    def _is_variable(self, node: onnx.NodeProto) -> bool:
        return not self._variable_names.isdisjoint(node.output)

    def _bind_and_run_steps(self, values: dict[str, Tensor], device: torch.device) -> list[_Step]:
        """Run every node, and return the variable ones as steps. A static node may need a variable value's shape."""
        static_values = dict(self._constants)
        last_readers = {name: node for node in self._nodes for name in node.input if name in self._variable_names}
        steps: list[_Step] = []
        for node in self._nodes:
            released_names = [name for name in dict.fromkeys(node.input) if last_readers.get(name) is node]
            if self._is_variable(node):
                arguments = [self._bind_input(node, index, static_values, device) for index in range(len(node.input))]
                operator = partial(get_operator(node.op_type, self._opset_version), **_convert_attributes(node))
                steps.append(_Step(operator, arguments, list(node.output), released_names))
                _run_step(steps[-1], values)
            else:
                static_values |= self._evaluate_static_node(node, static_values, values)
        return steps

    def _bind_input(self, node: onnx.NodeProto, index: int, static_values: dict[str, Any], device: torch.device) -> Any:
        """Return an input of a variable node: a variable's name, a Python value, a tensor, or None if it is omitted."""
        name = node.input[index]
        is_host_input = index in HOST_INPUTS.get(node.op_type, ())
        if name in self._variable_names:
            if is_host_input:
                raise NotImplementedError(f"input {index} of {node.op_type} is computed from the image")
            return name
        if not name:
            return None
        array = np.asarray(static_values[name])
        is_scalar_index = (node.op_type, index, array.ndim) == ("Gather", 1, 0)
        if is_host_input or is_scalar_index:
            return array.tolist()
        with torch.inference_mode(False):  # The tensor may later be used with gradients.
            return convert_array(array).to(device)

    def _evaluate_static_node(
        self, node: onnx.NodeProto, static_values: dict[str, Any], values: dict[str, Tensor]
    ) -> dict[str, Any]:
        inputs = {}
        for name in filter(None, node.input):
            # Only the shape of a variable value is read, so an array without data represents it.
            inputs[name] = np.broadcast_to(0, tuple(values[name].shape)) if name in values else static_values[name]
        output_names = list(filter(None, node.output))
        graph = helper.make_graph([node], "static", [], list(map(helper.make_empty_tensor_value_info, output_names)))
        evaluator = ReferenceEvaluator(graph, dict.fromkeys(STANDARD_DOMAINS, self._opset_version))
        return dict(zip(output_names, evaluator.run(None, inputs), strict=True))


def find_dependent_names(nodes: Iterable[onnx.NodeProto], source_names: Iterable[str]) -> set[str]:
    """Return `source_names`, and the outputs of `nodes` that depend on their elements and not only on their shapes."""
    names = set(source_names)
    for node in nodes:
        if node.op_type not in SHAPE_OPERATORS and not names.isdisjoint(node.input):
            names.update(filter(None, node.output))
    return names


def convert_array(array: np.ndarray) -> Tensor:
    """Copy `array` to a tensor of bool, int64 or float32."""
    dtype = {"b": np.bool_, "i": np.int64, "u": np.int64}.get(array.dtype.kind, np.float32)
    return torch.from_numpy(array.astype(dtype, order="C"))


def _select_required_nodes(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """Return the nodes that the first output depends on, in order."""
    required_names = {graph.output[0].name}
    nodes = []
    for node in reversed(graph.node):
        if not required_names.isdisjoint(node.output):
            required_names.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def _convert_attributes(node: onnx.NodeProto) -> dict[str, Any]:
    attributes = {attribute.name: helper.get_attribute_value(attribute) for attribute in node.attribute}
    if node.op_type == "Split":
        attributes["num_outputs"] = len(node.output)
    return attributes


def _run_step(step: _Step, values: dict[str, Tensor]) -> None:
    result = step.operator(*(values[value] if isinstance(value, str) else value for value in step.arguments))
    values.update(zip(step.outputs, result if isinstance(result, tuple) else (result,), strict=False))
    for name in step.released_names:  # Without gradients, this frees the activation.
        del values[name]
