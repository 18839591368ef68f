"""The blocks of an ONNX graph, which end where a single value carries everything that follows."""

from collections.abc import Mapping, Sequence

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from fgf.models.blocks.base import Block, BlockView
from fgf.models.face_model import FaceModel
from fgf.models.onnx.graph import OnnxBackbone
from fgf.models.onnx.program import find_dependent_names
from fgf.models.onnx.session import OnnxSession, pad_batch
from fgf.models.onnx.weights import find_weight_names

MAX_BLOCK_COUNT = 8


class GraphView(BlockView):
    """Its operations are the nodes that depend on the image."""

    def __init__(self, model: FaceModel) -> None:
        assert isinstance(model.backbone, OnnxBackbone)
        self.model = model.clone().eval().cpu()
        self._backbone = model.backbone
        graph = self._backbone.to_proto().graph
        input_name = self._backbone.input_spec.name
        self.tensors = {tensor.name: torch.tensor(numpy_helper.to_array(tensor)) for tensor in graph.initializer}
        self.weight_names = find_weight_names(graph, input_name)
        self._variable_names = find_dependent_names(graph.node, [input_name])

        self._nodes = []
        self.tensor_names = []
        sources = {name: [name] for name in self.tensors}  # The initializers behind each value that is not variable.
        for node in graph.node:
            tensor_names = [source for name in node.input for source in sources.get(name, ())]
            if self._variable_names.isdisjoint(node.output):
                sources |= {name: list(dict.fromkeys(tensor_names)) for name in node.output}
            else:
                self._nodes.append(node)
                self.tensor_names.append(tensor_names)
        names = [node.name or node.output[0] for node in self._nodes]
        self._node_blocks = [Block(name, name, index, index + 1) for index, name in enumerate(names)]
        self.named_blocks = dict(zip(names, self._node_blocks, strict=True))
        self._sessions: dict[tuple[str, ...], OnnxSession] = {}

    def find_blocks(self) -> list[Block]:
        """Cut after each node that no connection bypasses, and join the parts into blocks of similar depth."""
        last_readers = {name: index for index, node in enumerate(self._nodes) for name in node.input}
        parts = []
        start = 0
        last_reader = last_readers[self._backbone.input_spec.name]  # Of any value from before the current node.
        for index, node in enumerate(self._nodes):
            if last_reader <= index:
                parts.append(self._node_blocks[start].extend_to(self._node_blocks[index]))
                start = index + 1
            last_reader = max(last_reader, *(last_readers.get(name, 0) for name in node.output))
        return self.merge_blocks(parts, MAX_BLOCK_COUNT)

    def replace_tensors(self, tensors: Mapping[str, Tensor]) -> FaceModel:
        """Return a copy of the model that has `tensors` in place of its own."""
        proto = self._backbone.to_proto()
        for initializer in proto.graph.initializer:
            if initializer.name in tensors:
                initializer.CopyFrom(numpy_helper.from_array(tensors[initializer.name].numpy(), initializer.name))
        return self.model.copy_with_backbone(OnnxBackbone(proto, self._backbone.source_name)).eval()

    def compute_outputs(self, blocks: Sequence[Block], pixels: Tensor) -> list[Tensor | None]:
        """A block's output is that of its last node. Each image runs alone, which suits any graph's batch axis."""
        names = tuple(self._nodes[block.stop - 1].output[0] for block in blocks)
        if names not in self._sessions:
            self._sessions[names] = self._create_session(names)
        batch_size = self._backbone.input_spec.batch_size or 1
        rows = []
        for image in self.model.preprocess_pixels(pixels).split(1):
            outputs = self._sessions[names].run(pad_batch(image, batch_size), names)
            rows.append([output.reshape(batch_size, -1)[0] for output in outputs])
        return [torch.stack(block_rows) for block_rows in zip(*rows, strict=True)]

    def _create_session(self, output_names: Sequence[str]) -> OnnxSession:
        proto: onnx.ModelProto = self._backbone.to_proto()
        added_names = set(output_names) - {output.name for output in proto.graph.output}
        proto.graph.output.extend(map(helper.make_empty_tensor_value_info, sorted(added_names)))
        return OnnxSession(proto, self._backbone.source_name)
