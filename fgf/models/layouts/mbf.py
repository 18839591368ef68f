"""InsightFace's MobileFaceNet."""

import re

from fgf.models.card import Architecture
from fgf.models.io.checkpoint import Checkpoint
from fgf.models.layouts import Weights
from fgf.models.layouts.insightface import create_insightface_weights

BLOCK_PATTERN = r"layers\.\d\.layers\.\d+\.layers\.0\.layers\.0\.weight"
STAGE_INDICES = (1, 3, 5, 7)  # The residual stages among the top-level `layers`.


def read(checkpoint: Checkpoint) -> Weights | None:
    """Read a MobileFaceNet of any depth and width. Return None for any other checkpoint."""
    prefix = checkpoint.prefix_of("conv_sep.layers.0.weight", "layers.0.layers.0.weight", "features.layers.2.weight")
    if prefix is None:
        return None
    tensors = checkpoint.under(prefix)
    block_names = [name for name in tensors if re.fullmatch(BLOCK_PATTERN, name)]
    block_counts = [sum(name.startswith(f"layers.{index}.") for name in block_names) for index in STAGE_INDICES]
    args: dict = {
        "depths": [max(count, 1) for count in block_counts],  # A first stage of depth 1 is one convolution.
        "width": len(tensors["layers.0.layers.0.weight"]),
        "embedding": len(tensors["features.layers.2.weight"]),
    }
    return create_insightface_weights(checkpoint, Architecture(family="mbf", args=args), tensors)
