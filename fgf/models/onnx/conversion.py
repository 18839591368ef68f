"""Convert a face model to an ONNX graph."""

from contextlib import suppress
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from fgf.errors import FgfError
from fgf.models.card import ONNX_FAMILY
from fgf.models.face_model import FaceModel, extract_embeddings
from fgf.models.optimization import OUTPUT_TOLERANCE, are_outputs_close

if TYPE_CHECKING:
    from onnx import ModelProto

TRACING_TOLERANCE = 10 * OUTPUT_TOLERANCE

# Tracing takes seconds, and every stage of a custom network is stored as a graph, so each architecture is traced once.
_structure_by_architecture: dict[str, "ModelProto"] = {}


@torch.no_grad()
def convert_to_onnx(model: FaceModel) -> "ModelProto":
    """Return the backbone of `model` as an ONNX graph, which takes preprocessed pixels as the backbone does.

    Raises FgfError if the backbone cannot be traced, or if the graph's embeddings of a dummy batch differ from its own.
    """
    from fgf.models.onnx.tracing import trace_structure

    if model.family == ONNX_FAMILY:
        return model.backbone.to_proto()  # type: ignore[operator]
    reference = model.clone().eval().cpu().to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    network = _EmbeddingExtractor(reference.backbone).eval()
    pixels = reference.preprocess_pixels(reference.create_dummy_batch())
    expected = network(pixels)
    key = f"{model.card.architecture.model_dump_json()} {model.preprocessing.shape}"
    if key in _structure_by_architecture:
        with suppress(FgfError):  # The architecture does not cover everything that the network's code depends on.
            return _create_verified_graph(_structure_by_architecture[key], network, pixels, expected)
    # Trace with other images and another batch size, so that the check exposes values traced as constants.
    _structure_by_architecture[key] = trace_structure(network, pixels.flip(2)[:2])
    return _create_verified_graph(_structure_by_architecture[key], network, pixels, expected)


def _create_verified_graph(
    structure: "ModelProto", network: nn.Module, pixels: Tensor, expected: Tensor
) -> "ModelProto":
    from fgf.models.onnx.session import OnnxSession
    from fgf.models.onnx.tracing import complete_graph

    proto = complete_graph(structure, network)
    actual = OnnxSession(proto, "the network's graph")(pixels)
    if not are_outputs_close(actual, expected, TRACING_TOLERANCE):
        raise FgfError("The network cannot be written as ONNX: its traced graph computes different embeddings.")
    return proto


class _EmbeddingExtractor(nn.Module):
    """Discards every output of a backbone except its embeddings."""

    def __init__(self, backbone: nn.Module) -> None:
        super().__init__()
        self.backbone = backbone

    def forward(self, pixels: Tensor) -> Tensor:
        return extract_embeddings(self.backbone(pixels))
