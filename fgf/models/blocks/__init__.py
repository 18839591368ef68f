"""A network as a sequence of blocks, whose weights can be exchanged and whose outputs can be observed."""

from fgf.models.blocks.base import Block, BlockView
from fgf.models.blocks.graph import GraphView
from fgf.models.blocks.module import ModuleView
from fgf.models.card import ONNX_FAMILY
from fgf.models.face_model import FaceModel

__all__ = ["Block", "BlockView", "create_block_view"]


def create_block_view(model: FaceModel) -> BlockView:
    """Return the view that suits the network of `model`."""
    return GraphView(model) if model.family == ONNX_FAMILY else ModuleView(model)
