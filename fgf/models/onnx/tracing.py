"""Trace a torch module to an ONNX graph, with torch's exporter."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from io import StringIO

import onnx
import torch
from torch import Tensor, nn

from fgf.errors import FgfError, summarize_error
from fgf.models.onnx.weights import clear_tensor_data, set_tensor_data

OPSET_VERSION = 18  # The oldest that the exporter writes.
IR_VERSION = 8  # The oldest that has this opset, so that older runtimes open the graph.


def trace_structure(network: nn.Module, example_input: Tensor) -> onnx.ModelProto:
    """Trace `network` to a graph from `input` to `embedding`, with a dynamic batch axis and without its weights.

    The graph is not optimised, so each parameter and buffer is an initializer with the same name and no data.
    """
    try:
        with _silence_exporter(), _disable_attention_fast_path():
            program = torch.onnx.export(
                network,
                (example_input,),
                input_names=["input"],
                output_names=["embedding"],
                dynamic_shapes=({0: "batch"},),
                opset_version=OPSET_VERSION,
                optimize=False,
                verbose=False,
            )
    except Exception as error:  # Tracing fails in many ways. The exporter's own message says only in which step.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise FgfError(f"The network cannot be written as ONNX: {summarize_error(cause)}") from error
    assert program
    proto = program.model_proto
    tensors = _collect_tensors(network)
    for initializer in proto.graph.initializer:
        if initializer.name in tensors:
            clear_tensor_data(initializer)
    return onnx.load_from_string(proto.SerializeToString())  # A message frees its cleared fields only when deleted.


def complete_graph(structure: onnx.ModelProto, network: nn.Module) -> onnx.ModelProto:
    """Return an optimised copy of `structure`, from `trace_structure`, with the weights of `network`."""
    from onnxscript.optimizer import optimize

    proto = onnx.load_from_string(structure.SerializeToString())
    tensors = _collect_tensors(network)
    try:
        for initializer in proto.graph.initializer:
            if not initializer.raw_data and 0 not in initializer.dims:
                set_tensor_data(initializer, tensors[initializer.name].detach().reshape(list(initializer.dims)).numpy())
        with _silence_exporter():
            proto = optimize(proto)
    except Exception as error:  # Also if `structure` is another network's.
        raise FgfError(f"The network cannot be written as ONNX: {summarize_error(error)}") from error
    # The exporter's metadata has stack traces, with the paths and source lines of the user's code.
    graph = proto.graph
    for message in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        message.ClearField("metadata_props")
    proto.ir_version = IR_VERSION
    return proto


def _collect_tensors(network: nn.Module) -> dict[str, Tensor]:
    return dict([*network.named_parameters(remove_duplicate=False), *network.named_buffers(remove_duplicate=False)])


@contextmanager
def _disable_attention_fast_path() -> Iterator[None]:
    """Without gradients, torch's transformer layers call fused kernels, which the exporter cannot translate."""
    was_enabled = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_enabled)


@contextmanager
def _silence_exporter() -> Iterator[None]:
    """The exporter logs every optional package that it lacks, and prints a failed trace's partial graph."""
    previous_level = logging.root.manager.disable
    logging.disable()
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(previous_level)
