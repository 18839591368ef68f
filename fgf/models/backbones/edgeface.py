"""EdgeFace (George et al., 2024): timm's EdgeNeXt, whose head is the embedding layer."""

from collections import OrderedDict

from torch import nn

from fgf.errors import FgfError
from fgf.models.card import INSIGHTFACE_PREPROCESSING

PREPROCESSING = INSIGHTFACE_PREPROCESSING
VARIANT_BY_STEM_WIDTH = {24: "xx_small", 32: "x_small", 48: "small", 80: "base"}


def build(variant: str = "xx_small", embedding: int = 512, ranks: dict[str, int] | None = None) -> nn.Module:
    """Build an EdgeFace with `embedding` outputs. `ranks` has the rank of each factorised linear layer, by name."""
    import timm

    variants = list(VARIANT_BY_STEM_WIDTH.values())
    if variant not in variants:
        raise FgfError(f"The edgeface backbone's variant must be one of {variants}, got {variant!r}.")
    network = timm.create_model(f"edgenext_{variant}", num_classes=embedding)
    for name, rank in (ranks or {}).items():
        layer = network.get_submodule(name)
        down_projection = nn.Linear(layer.in_features, rank, bias=False)
        up_projection = nn.Linear(rank, layer.out_features, bias=layer.bias is not None)
        network.set_submodule(name, nn.Sequential(OrderedDict(linear1=down_projection, linear2=up_projection)))
    return network
