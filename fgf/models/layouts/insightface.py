"""The IResNet of InsightFace, ElasticFace and MagFace. Only its tensors' prefix distinguishes MagFace's."""

import re

from fgf.models.card import INSIGHTFACE_PREPROCESSING, Architecture, Card, Preprocessing
from fgf.models.io.checkpoint import Checkpoint, Tensors, strip_wrapper_modules
from fgf.models.layouts import Weights
from fgf.models.loss_settings import LossSettings

MAGFACE_PREPROCESSING = Preprocessing(size=112, resize=112, mean=(0, 0, 0), std=(255, 255, 255), aligned=True, bgr=True)
MAGFACE_BATCHNORM_EPS = 2e-5
ARCFACE_LOSS = LossSettings(name="arcface", scale=64, margin=0.5)


def read(checkpoint: Checkpoint) -> Weights | None:
    """Read an IResNet of any depth. Return None for any other checkpoint."""
    prefix = checkpoint.prefix_of("features.running_mean", "prelu.weight", "fc.weight")
    if prefix is None:
        return None
    tensors = checkpoint.under(prefix)
    block_names = [name for name in tensors if re.fullmatch(r"layer\d\.\d+\.conv1\.weight", name)]
    depths = [sum(name.startswith(f"layer{stage}") for name in block_names) for stage in (1, 2, 3, 4)]
    args: dict = {"depths": depths, "embedding": len(tensors["fc.weight"])}
    if strip_wrapper_modules(prefix) == "features.":
        architecture = Architecture(family="iresnet", args=args | {"eps": MAGFACE_BATCHNORM_EPS})
        return _create_magface_weights(checkpoint, architecture, tensors)
    return create_insightface_weights(checkpoint, Architecture(family="iresnet", args=args), tensors)


def create_insightface_weights(checkpoint: Checkpoint, architecture: Architecture, tensors: Tensors) -> Weights:
    """Combine a backbone's `tensors` with InsightFace's preprocessing and the classifier of a training checkpoint.

    After training on several GPUs, that classifier is only one GPU's shard.
    """
    classifier_weight = checkpoint.entries.get("state_dict_softmax_fc", {}).get("weight")
    classifier = {} if classifier_weight is None else {"weight": classifier_weight}
    loss = ARCFACE_LOSS if classifier else None
    card = Card(architecture=architecture, preprocessing=INSIGHTFACE_PREPROCESSING, lineage=None, loss=loss)
    return Weights(card, tensors, classifier, is_preprocessing_assumed=True)


def _create_magface_weights(checkpoint: Checkpoint, architecture: Architecture, tensors: Tensors) -> Weights:
    unwrapped_tensors = {strip_wrapper_modules(name): tensor for name, tensor in checkpoint.tensors.items()}
    classifier = {}
    if "fc.weight" in unwrapped_tensors:  # From training on one GPU: (embedding, classes).
        classifier["weight"] = unwrapped_tensors["fc.weight"].T
    elif "parallel_fc.weight" in unwrapped_tensors:  # From distributed training: (classes, embedding).
        classifier["weight"] = unwrapped_tensors["parallel_fc.weight"]
    loss = ARCFACE_LOSS if classifier else None
    card = Card(architecture=architecture, preprocessing=MAGFACE_PREPROCESSING, lineage=None, loss=loss)
    return Weights(card, tensors, classifier)
