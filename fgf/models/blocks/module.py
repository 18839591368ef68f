"""The blocks of a torch module, which follow its tree of submodules."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from fgf.models.blocks.base import Block, BlockView
from fgf.models.face_model import FaceModel

MIN_BLOCK_COUNT = 5
MAX_BLOCK_COUNT = 12


class ModuleView(BlockView):
    """Its operations are the submodules, with each parent before its children."""

    def __init__(self, model: FaceModel) -> None:
        self.model = model.clone().eval().cpu()
        backbone = self.model.backbone
        self.tensors = {name: value for name, value in backbone.state_dict().items() if isinstance(value, Tensor)}
        self.weight_names = {name for name, _ in backbone.named_parameters()}
        self._modules = dict(backbone.named_modules(remove_duplicate=False))
        self._call_order: dict[str, int] = {}  # By when each module's first call ends.
        self._run_with_hooks(list(self._modules), self._record_call, self.model.create_dummy_batch(1))

        self.tensor_names = []
        self.named_blocks = {}
        self._names: list[str] = []
        self._children: dict[str, list[str]] = {name: [] for name in self._modules}
        self._own_tensor_names: dict[str, list[str]] = {name: [] for name in self._modules}
        for name in filter(None, self._modules):
            self._children[name.rpartition(".")[0]].append(name)
        for name in self.tensors:
            self._own_tensor_names.get(name.rpartition(".")[0], self._own_tensor_names[""]).append(name)
        self._root = self._add_operations("")

    def find_blocks(self) -> list[Block]:
        """Replace the largest block with its children, until there are enough and none has half of the layers."""
        parts = [self._root]
        blocks = parts
        while divisible_parts := [part for part in parts if self._children[part.first_name]]:
            largest = max(divisible_parts, key=self.count_layers)
            is_dominant = 2 * self.count_layers(largest) > self.count_layers(self._root)
            if len(blocks) >= MIN_BLOCK_COUNT and not is_dominant:
                break
            first, *others = (self.named_blocks[name] for name in self._children[largest.first_name])
            # The parent's own tensors, such as a position embedding, stay with its first child.
            index = parts.index(largest)
            parts[index : index + 1] = [Block(first.first_name, first.last_name, largest.start, first.stop), *others]
            blocks = self.merge_blocks(parts, MAX_BLOCK_COUNT)
        return blocks

    def replace_tensors(self, tensors: Mapping[str, Tensor]) -> FaceModel:
        """Return a copy of the model that has `tensors` in place of its own."""
        model = self.model.clone()
        model.backbone.load_state_dict(tensors, strict=False)
        return model

    def compute_outputs(self, blocks: Sequence[Block], pixels: Tensor) -> list[Tensor | None]:
        """A block's output is that of its module whose call ends last."""
        output_names = []
        for block in blocks:
            names = self._names[self.named_blocks[block.first_name].start : block.stop]
            output_names.append(max(names, key=lambda name: self._call_order.get(name, -1)))
        outputs = {}

        def record_output(name: str, output: Any) -> None:
            output = output[0] if isinstance(output, tuple | list) else output
            if isinstance(output, Tensor) and output.shape[:1] == pixels.shape[:1]:
                outputs[name] = output.reshape(len(pixels), -1).clone()  # The next layer may work in place.

        self._run_with_hooks(output_names, record_output, pixels)
        return [outputs.get(name) for name in output_names]

    def _record_call(self, name: str, output: Any) -> None:
        index = len(self._call_order)
        self._call_order.setdefault(name, index)

    def _find_call_index(self, name: str) -> float:
        """A container such as nn.ModuleList is never called itself. A module that never runs comes last."""
        if name in self._call_order:
            return self._call_order[name]
        return min(map(self._find_call_index, self._children[name]), default=torch.inf)

    def _add_operations(self, name: str) -> Block:
        start = len(self._names)
        self._names.append(name)
        self.tensor_names.append(self._own_tensor_names[name])
        self._children[name].sort(key=self._find_call_index)
        for child_name in self._children[name]:
            self._add_operations(child_name)
        self.named_blocks[name] = Block(name, name, start, len(self._names))
        return self.named_blocks[name]

    @torch.no_grad()
    def _run_with_hooks(self, names: list[str], observe: Callable[[str, Any], None], pixels: Tensor) -> None:
        with ExitStack() as hooks:
            for name in names:
                module: nn.Module = self._modules[name]
                if not isinstance(module, torch.jit.ScriptModule):  # TorchScript has no hooks.
                    hook = module.register_forward_hook(lambda _, __, output, name=name: observe(name, output))  # type: ignore[misc]
                    hooks.enter_context(hook)
            self.model.features(pixels)
