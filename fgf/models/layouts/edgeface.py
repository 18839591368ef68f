"""EdgeFace's files, with or without low-rank layers."""

from fgf.models.backbones.edgeface import VARIANT_BY_STEM_WIDTH
from fgf.models.card import INSIGHTFACE_PREPROCESSING, Architecture, Card
from fgf.models.io.checkpoint import Checkpoint
from fgf.models.layouts import Weights

IMAGENET_CLASS_COUNT = 1000
LOW_RANK_SUFFIX = ".linear1.weight"


def read(checkpoint: Checkpoint) -> Weights | None:
    """Read an EdgeNeXt whose head is an embedding layer. Return None for any other checkpoint."""
    prefix = checkpoint.prefix_of("stem.0.weight", "head.norm.weight")
    if prefix is None or not any(".xca." in name for name in checkpoint.tensors):
        return None
    tensors = checkpoint.under(prefix)
    stem_width = len(tensors["stem.0.weight"])
    head_bias = tensors.get("head.fc.bias", tensors.get("head.fc.linear2.bias", ()))
    embedding_size = len(head_bias)
    if stem_width not in VARIANT_BY_STEM_WIDTH or embedding_size in (0, IMAGENET_CLASS_COUNT):
        return None
    ranks = {
        name.removesuffix(LOW_RANK_SUFFIX): len(weight)
        for name, weight in tensors.items()
        if name.endswith(LOW_RANK_SUFFIX)
    }
    args: dict = {"variant": VARIANT_BY_STEM_WIDTH[stem_width], "embedding": embedding_size, "ranks": ranks}
    architecture = Architecture(family="edgeface", args=args)
    return Weights(Card(architecture=architecture, preprocessing=INSIGHTFACE_PREPROCESSING, lineage=None), tensors)
