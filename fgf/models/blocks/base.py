"""What the views of a torch module and of an ONNX graph share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from torch import Tensor

from fgf.errors import FgfError, format_suggestion, format_truncated_list
from fgf.models.face_model import FaceModel

RANGE_SEPARATOR = ".."


@dataclass(frozen=True)
class Block:
    """The operations of a view from index `start` to before `stop`."""

    first_name: str
    last_name: str
    start: int
    stop: int

    @property
    def name(self) -> str:
        """Its name in results and in `layers=`: one module or node, or a range such as conv1..relu."""
        return RANGE_SEPARATOR.join(dict.fromkeys([self.first_name, self.last_name]))

    def extend_to(self, other: "Block") -> "Block":
        """Return the block that starts with this one and ends with `other`."""
        return Block(self.first_name, other.last_name, self.start, other.stop)


class BlockView(ABC):
    """The operations of `model`, which are modules or graph nodes, in order of execution.

    Attributes:
        tensors: Every weight and running statistic, by name.
        weight_names: The names of those that gradients train.
        tensor_names: The names of the tensors that each operation uses.
        named_blocks: Each block that a single name selects.
    """

    model: FaceModel
    tensors: Mapping[str, Tensor]
    weight_names: set[str]
    tensor_names: list[list[str]]
    named_blocks: dict[str, Block]

    @abstractmethod
    def find_blocks(self) -> list[Block]:
        """Divide the whole network into about 5 to 12 blocks."""

    @abstractmethod
    def replace_tensors(self, tensors: Mapping[str, Tensor]) -> FaceModel:
        """Return a copy of the model that has `tensors` in place of its own."""

    @abstractmethod
    def compute_outputs(self, blocks: Sequence[Block], pixels: Tensor) -> list[Tensor | None]:
        """Return each block's output for `pixels`, as (images, features) on the CPU, or None if it cannot be seen."""

    def parse_blocks(self, names: Sequence[str]) -> list[Block]:
        """Return the blocks that the user has named, in order of execution."""
        blocks = []
        for name in names:
            ends = name.split(RANGE_SEPARATOR, 1)
            for end in ends:
                if end not in self.named_blocks:
                    examples = format_truncated_list([block.name for block in self.find_blocks()], 12)
                    suggestion = format_suggestion(end, self.named_blocks)
                    raise FgfError(f"layers has {end!r}, which the network lacks.{suggestion} It has {examples}.")
            blocks.append(self.named_blocks[ends[0]].extend_to(self.named_blocks[ends[-1]]))
            if not self.list_tensor_names(blocks[-1].start, blocks[-1].stop):
                raise FgfError(f"layers has {name!r}, which has no weights. A range is written FIRST..LAST.")
        blocks.sort(key=lambda block: block.start)
        for block, next_block in pairwise(blocks):
            if block.stop > next_block.start:
                raise FgfError(f"layers has {block.name!r} and {next_block.name!r}, which overlap.")
        return blocks

    def list_tensor_names(self, start: int, stop: int | None = None) -> list[str]:
        """Return the tensors of the operations from index `start` to before `stop`."""
        return list(dict.fromkeys(name for names in self.tensor_names[start:stop] for name in names))

    def count_layers(self, block: Block) -> int:
        """Return the number of weight matrices and convolution kernels in `block`."""
        tensors = [self.tensors[name] for name in self.list_tensor_names(block.start, block.stop)]
        return sum(tensor.is_floating_point() and tensor.squeeze().ndim > 1 for tensor in tensors)

    def merge_blocks(self, blocks: list[Block], max_count: int) -> list[Block]:
        """Join each block that has no layer to its predecessor, and then the smallest neighbours, up to `max_count`."""
        merged: list[Block] = []
        for block in blocks:
            if merged and not (self.count_layers(block) and self.count_layers(merged[-1])):
                block = merged.pop().extend_to(block)
            merged.append(block)
        layer_counts = list(map(self.count_layers, merged))
        while len(merged) > max_count:
            pair_counts = list(map(sum, pairwise(layer_counts)))
            index = pair_counts.index(min(pair_counts))
            merged[index : index + 2] = [merged[index].extend_to(merged[index + 1])]
            layer_counts[index : index + 2] = [pair_counts[index]]
        return merged
