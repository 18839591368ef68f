"""Oxford's SE-ResNet-50, with or without its projection."""

from torch import nn

from fgf.models.card import OXFORD_PREPROCESSING

PREPROCESSING = OXFORD_PREPROCESSING


def build(embedding: int | None = 256) -> nn.Module:
    """Build an SE-ResNet-50 that projects to `embedding` outputs. With None, it returns its 2,048 pooled features."""
    import timm

    network = timm.create_model("legacy_seresnet50", num_classes=0, drop_rate=0.0)
    if embedding:
        network.last_linear = nn.Linear(network.num_features, embedding, bias=False)
    return network
