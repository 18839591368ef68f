"""An ONNX graph as a torch module whose parameters are the graph's weights."""

from collections.abc import Sequence
from functools import cache, partial
from typing import Any, Self

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from fgf.errors import FgfError, format_truncated_list, summarize_error
from fgf.models.onnx.program import TorchProgram, convert_array
from fgf.models.onnx.session import InputSpec, OnnxSession, pad_batch
from fgf.models.onnx.weights import clear_tensor_data, find_weight_names, list_stored_initializers, set_tensor_data
from fgf.utils.console import log_message

FLOAT32_TOLERANCE = 1e-4
FLOAT16_TOLERANCE = 2e-2
QUANTIZATION_SUBSTRINGS = ("Quantize", "Dequantize", "QLinear", "Integer", "NBits")  # Of operators' names.


class OnnxBackbone(nn.Module):
    """Runs an ONNX graph in ONNX Runtime or, on a GPU and where gradients are needed, in torch.

    The constructor removes the weights' data from `proto`. `source_name` names the graph in error messages.

    Attributes:
        weights: The initializers that can be weights, as float32, in the order of `weight_names`. `make_trainable`
            freezes the constants among them.
        serialized_structure: The serialized graph, without the data of `weights`.
        output_tolerance: The acceptable error of its embeddings, relative to their largest element.
        fixed_batch_size: The only batch size that the graph runs in torch without vmap, or None if it runs any.
    """

    def __init__(self, proto: onnx.ModelProto, source_name: str) -> None:
        super().__init__()
        self.source_name = source_name
        self.input_spec = InputSpec.from_graph(proto.graph, source_name)
        self.fixed_batch_size = self.input_spec.batch_size

        initializers = list_stored_initializers(proto.graph)
        self.weight_names = [initializer.name for initializer in initializers]
        self.weights = nn.ParameterList([_convert_initializer(initializer) for initializer in initializers])
        has_float16_weights = any(initializer.data_type == onnx.TensorProto.FLOAT16 for initializer in initializers)
        uses_float16 = has_float16_weights or self.input_spec.dtype == np.float16
        self.output_tolerance = FLOAT16_TOLERANCE if uses_float16 else FLOAT32_TOLERANCE
        for initializer in initializers:  # Store each weight only once.
            clear_tensor_data(initializer)
        self.serialized_structure = proto.SerializeToString()

        self._program: TorchProgram | None = None  # Set once it is known to agree with ONNX Runtime.
        self._is_prepared_for_gpu = False
        self._learnt_names: set[str] = set()
        self._session: OnnxSession | None = None
        self._session_weight_versions: list[tuple[int, int]] = []

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_session": None}

    def to_proto(self) -> onnx.ModelProto:
        """Return the original graph with the current weights, in their original dtypes."""
        proto = onnx.load_from_string(self.serialized_structure)
        weights = dict(zip(self.weight_names, self.weights, strict=True))
        for initializer in proto.graph.initializer:
            if initializer.name in weights:
                set_tensor_data(initializer, weights[initializer.name].detach().cpu().numpy())
        return proto

    def get_session(self) -> OnnxSession:
        """Return an ONNX Runtime session for the current weights. It is cached until they change."""
        weight_versions = [(weight.data_ptr(), weight._version) for weight in self.weights]
        if self._session is None or self._session_weight_versions != weight_versions:
            self._session = OnnxSession(self.to_proto(), self.source_name)
            self._session_weight_versions = weight_versions
        return self._session

    def train(self, mode: bool = True) -> Self:
        """Set the mode, and discard the session: a fused optimiser does not increment the weights' versions."""
        self._session = None
        return super().train(mode)

    def forward(self, pixels: Tensor) -> Tensor:
        """Embed preprocessed `pixels`, (N, 3, H, W), as (N, dimensions)."""
        if not pixels.is_cpu:
            self.prepare_for_gpu(pixels)
        if self._program and (self.training or torch.is_grad_enabled() or not pixels.is_cpu):
            return self._run_in_torch(self._program, list(self.weights), pixels)
        return self.get_session()(pixels)

    def make_trainable(self, pixels: Tensor) -> None:
        """Enable execution in torch, and freeze the constants. `pixels` are preprocessed images to test that with."""
        error_prefix = f"{self.source_name} can be evaluated but not trained"
        operators = {node.op_type for node in onnx.load_from_string(self.serialized_structure).graph.node}
        quantized_operators = [name for name in operators if any(part in name for part in QUANTIZATION_SUBSTRINGS)]
        if quantized_operators:
            raise FgfError(
                f"{error_prefix}: it is quantized ({format_truncated_list(sorted(quantized_operators))}). Fine-tune "
                "the floating-point model that it was made from, and quantize the export."
            )
        if failure_reason := self._enable_torch(pixels):
            raise FgfError(f"{error_prefix}: {failure_reason}.")
        if not self._learnt_names:
            raise FgfError(f"{error_prefix}: it has no floating-point weights among its initializers.")
        for name, weight in zip(self.weight_names, self.weights, strict=True):
            weight.requires_grad_(weight.requires_grad and name in self._learnt_names)

    def prepare_for_gpu(self, pixels: Tensor) -> None:
        """Enable execution in torch, or else report that the CPU is used. `pixels` are as for `make_trainable`."""
        if self._is_prepared_for_gpu:
            return
        self._is_prepared_for_gpu = True
        failure_reason = self._enable_torch(pixels)
        if failure_reason and self.get_session().is_on_cpu:
            _log_once(f"An ONNX model runs on the CPU: {failure_reason}. onnxruntime-gpu would run it on the GPU.")

    @torch.no_grad()
    @torch.autocast("cpu", enabled=False)
    def _enable_torch(self, pixels: Tensor) -> str | None:
        """Create the program if, on the CPU, it gives ONNX Runtime's embeddings. Otherwise return the reason."""
        if self._program:
            return None
        proto = self.to_proto()
        self._learnt_names = find_weight_names(proto.graph, self.input_spec.name)
        _remove_output_reshape(proto.graph)
        program = TorchProgram(proto, {self.input_spec.name, *self._learnt_names})
        if unsupported_operators := program.list_unsupported_operators():
            return f"fgf's torch operators lack {format_truncated_list(unsupported_operators)}"
        pixels = self._create_test_batch(pixels)
        session = self.get_session()
        expected = session(pixels)
        # Most graphs with a fixed batch size run any batch in torch. The others need vmap, which is slower.
        for batch_size in dict.fromkeys([None, session.detect_fixed_batch_size(pixels)]):
            self.fixed_batch_size = batch_size
            mismatch = self._describe_mismatch(program, pixels, expected)
            if mismatch is None:
                self._program = program
                return None
        return f"in torch, {mismatch}"

    def _create_test_batch(self, pixels: Tensor) -> Tensor:
        """Return variants of the first of `pixels` that the input type holds exactly, in a batch of another size."""
        image = pixels[:1].detach().float().cpu()
        if self.input_spec.dtype == np.uint8:
            image = image.round()
        variants = [image, image.flip(2), image.flip(3)]
        return torch.cat(variants[:2] if self.input_spec.batch_size == len(variants) else variants)

    def _describe_mismatch(self, program: TorchProgram, pixels: Tensor, expected: Tensor) -> str | None:
        """Return why the embeddings of `pixels` from `program` are not `expected`, or None if they are."""
        try:
            actual = self._run_in_torch(program, [weight.cpu() for weight in self.weights], pixels)
            relative_error = float((actual - expected).abs().max() / expected.abs().max())
        except Exception as error:  # An attribute or a shape that an operator does not support.
            return summarize_error(error)
        if relative_error <= self.output_tolerance:
            return None
        return f"its embeddings have a relative error of {relative_error:.1g}, above {self.output_tolerance:g}"

    def _run_in_torch(self, program: TorchProgram, weights: Sequence[Tensor], pixels: Tensor) -> Tensor:
        run_batch = partial(self._run_batch, program, weights)
        if not self.fixed_batch_size or len(pixels) == self.fixed_batch_size:
            return run_batch(pixels)
        batches = pad_batch(pixels, self.fixed_batch_size).unflatten(0, (-1, self.fixed_batch_size))
        return torch.vmap(run_batch)(batches).flatten(0, 1)[: len(pixels)]

    def _run_batch(self, program: TorchProgram, weights: Sequence[Tensor], pixels: Tensor) -> Tensor:
        inputs = {self.input_spec.name: self.input_spec.permute_axes(pixels)}
        for name, weight in zip(self.weight_names, weights, strict=True):
            if name in self._learnt_names:
                inputs[name] = weight
        return program.run(inputs).reshape(len(pixels), -1)


@cache
def _log_once(message: str) -> None:
    log_message(message)


def _remove_output_reshape(graph: onnx.GraphProto) -> None:
    """Replace a Reshape that gives the output with Identity, because it often hard-codes a batch size of 1."""
    for node in graph.node:
        if node.op_type == "Reshape" and node.output[0] == graph.output[0].name:
            node.CopyFrom(onnx.helper.make_node("Identity", node.input[:1], list(node.output)))


def _convert_initializer(initializer: onnx.TensorProto) -> Tensor:
    has_data = any(field.name.endswith("_data") for field, _ in initializer.ListFields())
    if not has_data:  # A weight of `serialized_structure`, which is loaded afterwards.
        return torch.zeros(list(initializer.dims))
    return convert_array(numpy_helper.to_array(initializer))
