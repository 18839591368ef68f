"""Run a graph in ONNX Runtime, whatever the dtype, layout and batch size of its input."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Self

import numpy as np
import onnx
import onnxruntime
import torch
from torch import Tensor

from fgf.errors import FgfError, format_truncated_list, summarize_error
from fgf.utils.system import get_cpu_count

MAX_CPU_BATCH_SIZE = 8  # For each thread. A larger batch overflows the processor's cache.
LOG_FATAL_ERRORS_ONLY = 4


@dataclass(frozen=True)
class InputSpec:
    """The image input that a graph declares."""

    name: str
    dtype: np.dtype
    channels_last: bool
    batch_size: int | None  # None if it is declared dynamic, which the graph may not honour.
    image_size: tuple[int, int] | None  # The height and width, or None if either is dynamic.

    @classmethod
    def from_graph(cls, graph: onnx.GraphProto, source_name: str) -> Self:
        """Describe the input of `graph`, which must be one batch of colour images. `source_name` is for errors."""
        initializer_names = {tensor.name for tensor in graph.initializer}
        inputs = [value for value in graph.input if value.name not in initializer_names]
        if len(inputs) != 1:
            names = format_truncated_list(value.name for value in inputs) or "no input"
            raise FgfError(f"{source_name} takes {names}, but a face model takes one batch of colour images.")
        name = inputs[0].name
        tensor_type = inputs[0].type.tensor_type
        shape = [axis.dim_value or None for axis in tensor_type.shape.dim]
        if len(shape) != 4 or 3 not in (shape[1], shape[3]):
            raise FgfError(
                f"{source_name} takes {name} of shape {shape}, but a face model takes (N, 3, H, W) or (N, H, W, 3)."
            )
        channels_last = shape[1] != 3
        height, width = shape[1:3] if channels_last else shape[2:]
        return cls(
            name=name,
            dtype=onnx.helper.tensor_dtype_to_np_dtype(tensor_type.elem_type),
            channels_last=channels_last,
            batch_size=shape[0] if shape[0] and shape[0] > 0 else None,
            image_size=(height, width) if height and width else None,
        )

    def permute_axes(self, pixels: Tensor) -> Tensor:
        """Permute `pixels`, (N, 3, H, W), to the graph's order of axes."""
        return pixels.permute(0, 2, 3, 1) if self.channels_last else pixels


class OnnxSession:
    """An ONNX Runtime session that maps preprocessed pixels to embeddings.

    On a CPU, each thread runs its own images, which is faster than parallelism within each layer. The
    constructor may change `proto`.
    """

    def __init__(self, proto: onnx.ModelProto, source_name: str) -> None:
        self.input_spec = InputSpec.from_graph(proto.graph, source_name)
        self.source_name = source_name
        _correct_batch_norm_attributes(proto.graph)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        options.log_severity_level = LOG_FATAL_ERRORS_ONLY
        providers = [name for name in onnxruntime.get_available_providers() if name.startswith(("CUDA", "CPU"))]
        try:
            self._session = onnxruntime.InferenceSession(proto.SerializeToString(), options, providers)
        except Exception as error:  # ONNX Runtime has many exception types.
            raise FgfError(f"ONNX Runtime cannot open {source_name}: {summarize_error(error)}") from error
        self.is_on_cpu = not self._session.get_providers()[0].startswith("CUDA")
        self._fixed_batch_size = self.input_spec.batch_size
        self._is_batch_size_known = self.input_spec.batch_size is not None

    def __call__(self, pixels: Tensor) -> Tensor:
        """Embed `pixels`, (N, 3, H, W) for any N, as float32 (N, dimensions) on their device."""
        fixed_batch_size = self.detect_fixed_batch_size(pixels)
        thread_count = min(get_cpu_count(), torch.get_num_threads()) if self.is_on_cpu else 1
        dynamic_batch_size = math.ceil(len(pixels) / thread_count)
        if self.is_on_cpu:
            dynamic_batch_size = min(dynamic_batch_size, MAX_CPU_BATCH_SIZE)
        batches = pixels.detach().split(fixed_batch_size or dynamic_batch_size)

        def embed_batch(batch: Tensor) -> Tensor:
            return self._run_batch(pad_batch(batch, fixed_batch_size or 1))[: len(batch)]

        try:
            with ThreadPoolExecutor(thread_count) as pool:
                embeddings = list(pool.map(embed_batch, batches))
        except Exception as error:
            raise FgfError(f"ONNX Runtime cannot run {self.source_name}: {summarize_error(error)}") from error
        return torch.cat(embeddings).to(pixels.device)

    def detect_fixed_batch_size(self, pixels: Tensor) -> int | None:
        """Return the only batch size that the graph runs correctly, or None if it runs any.

        Many graphs declare a dynamic batch axis, but were traced with one image and fail with more. The first call
        tests for that with the first image of `pixels`.
        """
        if not self._is_batch_size_known:
            self._is_batch_size_known = True
            self._fixed_batch_size = None if self._supports_batches(pixels[:1]) else 1
        return self._fixed_batch_size

    def _supports_batches(self, image: Tensor) -> bool:
        image_pair = torch.cat([image, image.flip(2)])
        try:
            batched = self._run_batch(image_pair)[1:]
            unbatched = self._run_batch(image_pair[1:])
            return torch.allclose(batched, unbatched, atol=1e-2 * float(unbatched.abs().max()))
        except Exception:
            return False

    def run(self, pixels: Tensor, output_names: Sequence[str]) -> list[Tensor]:
        """Return the graph's outputs `output_names` for one batch, as float32 on the CPU."""
        array = self.input_spec.permute_axes(pixels.detach()).float().cpu().numpy()
        inputs = {self.input_spec.name: np.ascontiguousarray(array, self.input_spec.dtype)}
        return [torch.from_numpy(output).float() for output in self._session.run(list(output_names), inputs)]

    def _run_batch(self, pixels: Tensor) -> Tensor:
        (embeddings,) = self.run(pixels, [self._session.get_outputs()[0].name])
        return embeddings.reshape(len(pixels), -1)


def _correct_batch_norm_attributes(graph: onnx.GraphProto) -> None:
    """Set spatial=1 where a BatchNormalization's parameters are vectors, and so have one value for each channel.

    MXNet's exporter wrote spatial=0 there, which means one value for each activation, and ONNX Runtime rejects.
    """
    vector_names = {initializer.name for initializer in graph.initializer if len(initializer.dims) == 1}
    for node in graph.node:
        if node.op_type == "BatchNormalization" and vector_names.intersection(node.input[1:]):
            for attribute in node.attribute:
                if attribute.name == "spatial":
                    attribute.i = 1


def pad_batch(pixels: Tensor, batch_size: int) -> Tensor:
    """Pad `pixels` to a multiple of `batch_size` images, with copies of the last image."""
    padding_count = -len(pixels) % batch_size
    if padding_count == 0:
        return pixels
    return torch.cat([pixels, pixels[-1:].expand(padding_count, -1, -1, -1)])
