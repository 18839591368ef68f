"""Oxford's ResNet-50 and SE-ResNet-50, as *_dag.pth and as *_weight.pkl."""

import re
from pathlib import Path

from fgf.models.card import OXFORD_PREPROCESSING, Architecture, Card, TrainingSet
from fgf.models.io.checkpoint import Checkpoint
from fgf.models.layouts import Weights
from fgf.models.loss_settings import LossSettings

VGGFACE2_IDENTITY_COUNT = 8631
# From the layer names of *_dag.pth to those of *_weight.pkl, inside and outside the residual blocks.
BLOCK_LAYER_NAMES = {
    "1x1_reduce": "conv1",
    "1x1_reduce_bn": "bn1",
    "3x3": "conv2",
    "3x3_bn": "bn2",
    "1x1_increase": "conv3",
    "1x1_increase_bn": "bn3",
    "1x1_proj": "downsample.0",
    "1x1_proj_bn": "downsample.1",
    "1x1_down": "conv4",
    "1x1_up": "conv5",
}
OUTER_LAYER_NAMES = {
    "conv1_7x7_s2": "conv1",
    "conv1_7x7_s2_bn": "bn1",
    "classifier": "fc",
    "feat_extract": "last_linear",
}
# From the names of *_weight.pkl to those of timm's SE-ResNet, as regular expressions.
SE_RESNET_SUBSTITUTIONS = {r"^(conv1|bn1)\.": r"layer0.\1.", "conv4": "se_module.fc1", "conv5": "se_module.fc2"}


def read(checkpoint: Checkpoint) -> Weights | None:
    """Read either network from either file format. Return None for any other checkpoint."""
    if (prefix := checkpoint.prefix_of("conv1_7x7_s2.weight")) is not None:
        tensors = {_convert_dag_name(name): tensor for name, tensor in checkpoint.under(prefix).items()}
        preprocessing = OXFORD_PREPROCESSING
    elif (prefix := checkpoint.prefix_of("layer4.2.conv3.weight", "conv1.weight", "fc.bias")) is not None:
        tensors = checkpoint.under(prefix)
        preprocessing = OXFORD_PREPROCESSING.model_copy(update={"bgr": True})
        if len(tensors["fc.bias"]) != VGGFACE2_IDENTITY_COUNT:  # ImageNet's ResNet-50 has the same names.
            return None
    else:
        return None

    classifier = {}
    if {"fc.weight", "fc.bias"} <= set(tensors):
        classifier = {"weight": tensors.pop("fc.weight").flatten(1), "bias": tensors.pop("fc.bias")}
    architecture = Architecture(family="resnet50")
    has_excitation = "layer1.0.conv4.weight" in tensors
    if has_excitation:
        embedding_size = len(tensors.get("last_linear.weight", ())) or None
        architecture = Architecture(family="seresnet50", args={"embedding": embedding_size})
        for pattern, replacement in SE_RESNET_SUBSTITUTIONS.items():
            tensors = {re.sub(pattern, replacement, name): tensor for name, tensor in tensors.items()}
    card = Card(
        architecture=architecture,
        preprocessing=preprocessing,
        lineage=_infer_lineage(checkpoint.path),
        loss=LossSettings(name="softmax") if classifier else None,
    )
    return Weights(card, tensors, classifier)


def _convert_dag_name(name: str) -> str:
    layer_name, _, tensor_name = name.rpartition(".")
    match = re.fullmatch(r"conv(\d)_(\d)_(.+)", layer_name)
    if match and match[3] in BLOCK_LAYER_NAMES:
        stage, block, block_layer_name = match.groups()
        return f"layer{int(stage) - 1}.{int(block) - 1}.{BLOCK_LAYER_NAMES[block_layer_name]}.{tensor_name}"
    return f"{OUTER_LAYER_NAMES.get(layer_name, layer_name)}.{tensor_name}"


def _infer_lineage(path: Path) -> list[TrainingSet] | None:
    """Only a file's published name identifies its training data. Oxford's models with a projection are fine-tuned."""
    match = re.fullmatch(r"(?:resnet|senet)50_(?:(scratch|ft)_(?:dag|weight)|256|128)", path.stem.lower())
    if not match:
        return None
    dataset_names = ["vggface2"] if match[1] == "scratch" else ["msceleb", "vggface2"]
    return [TrainingSet(set=name) for name in dataset_names]
