"""The layout of a publisher's checkpoint, recorded so that new weights can be exported in the same layout."""

import io
import pickle
from collections import OrderedDict
from typing import Self

import safetensors.torch
import torch

from fgf.models.io.checkpoint import Checkpoint, Container, Tensors
from fgf.models.io.export_mark import MARK_KEY, add_archive_mark, encode_trailer
from fgf.utils.settings import Settings


class CheckpointLayout(Settings):
    """A checkpoint's container, wrapper key, and tensor names and shapes. It is stored in model files."""

    container: Container = "torch"
    wrapper: str | None = None
    # For each tensor of the checkpoint, in order: its shape, and its name in the backbone, or None if it is unused.
    tensors: dict[str, tuple[list[int], str | None]]

    @classmethod
    def from_checkpoint(cls, checkpoint: Checkpoint, backbone_tensors: Tensors) -> Self:
        """Record the layout of `checkpoint`.

        `backbone_tensors` has the backbone's names for the checkpoint's tensors, which are matched by object identity.
        """
        backbone_name_by_id = {id(tensor): name for name, tensor in backbone_tensors.items()}
        tensors = {
            name: (list(tensor.shape), backbone_name_by_id.get(id(tensor)))
            for name, tensor in checkpoint.tensors.items()
        }
        return cls(container=checkpoint.container, wrapper=checkpoint.wrapper, tensors=tensors)

    @classmethod
    def from_state_dict(cls, state_dict: Tensors) -> Self:
        """Return the layout that `torch.save(state_dict)` writes."""
        return cls(tensors={name: (list(tensor.shape), name) for name, tensor in state_dict.items()})

    def select_unused_tensors(self, checkpoint: Checkpoint) -> Tensors:
        """Return the tensors that the publisher's class expects and the backbone lacks: mostly the old classifier."""
        return {
            name: checkpoint.tensors[name] for name, (_, backbone_name) in self.tensors.items() if backbone_name is None
        }

    def select_backbone_tensors(self, checkpoint: Checkpoint) -> Tensors:
        """Return the backbone's tensors in `checkpoint`, under the backbone's names and in the checkpoint's shapes."""
        return {
            backbone_name: checkpoint.tensors[name]
            for name, (_, backbone_name) in self.tensors.items()
            if backbone_name is not None
        }

    def serialize_checkpoint(
        self, backbone_tensors: Tensors, unused_tensors: Tensors, container: Container, mark: str
    ) -> bytes:
        """Return a file with a backbone's state dict and the original checkpoint's `unused_tensors`, in this layout.

        `container` is the file's format, and `mark` the export's mark. safetensors cannot hold the wrapper key.
        """
        tensors = OrderedDict()
        for name, (shape, backbone_name) in self.tensors.items():
            tensor = backbone_tensors[backbone_name] if backbone_name else unused_tensors[name]
            tensors[name] = tensor.detach().cpu().reshape(shape).clone(memory_format=torch.contiguous_format)
        if container == "safetensors":
            return safetensors.torch.save(tensors, {"format": "pt", MARK_KEY: mark})  # transformers needs `format`.
        if container == "pickle":
            arrays = {name: tensor.numpy() for name, tensor in tensors.items()}
            return pickle.dumps(self._wrap(arrays), protocol=2) + encode_trailer(mark)
        content = io.BytesIO()
        torch.save(self._wrap(tensors), content)
        add_archive_mark(content, mark)
        return content.getvalue()

    def _wrap(self, state_dict: dict) -> dict:
        return {self.wrapper: state_dict} if self.wrapper else state_dict
