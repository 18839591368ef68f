"""Oxford's vgg_face_dag.pth."""

import re

from fgf.models.card import VGGFACE_PREPROCESSING, Architecture, Card, TrainingSet
from fgf.models.io.checkpoint import Checkpoint
from fgf.models.layouts import Weights

FIRST_LAYER_INDEX_BY_STAGE = {"1": 0, "2": 5, "3": 10, "4": 17, "5": 24}  # In timm's flat list of layers.


def read(checkpoint: Checkpoint) -> Weights | None:
    """Read VGGFace's VGG-16. Return None for any other checkpoint."""
    prefix = checkpoint.prefix_of("conv1_1.weight", "fc7.weight")
    if prefix is None:
        return None
    # fc8 takes fc7's output after its ReLU, so it is not a classifier of the embedding.
    tensors = {
        _convert_name(name): tensor for name, tensor in checkpoint.under(prefix).items() if not name.startswith("fc8.")
    }
    lineage = [TrainingSet(set="vggface")]
    card = Card(architecture=Architecture(family="vggface"), preprocessing=VGGFACE_PREPROCESSING, lineage=lineage)
    return Weights(card, tensors)


def _convert_name(name: str) -> str:
    if match := re.fullmatch(r"conv([1-5])_(\d)\.(\w+)", name):
        stage, convolution_number, tensor_name = match.groups()
        layer_index = FIRST_LAYER_INDEX_BY_STAGE[stage] + 2 * (int(convolution_number) - 1)  # Each has a ReLU.
        return f"features.{layer_index}.{tensor_name}"
    return name.replace("fc6", "pre_logits.fc1").replace("fc7", "pre_logits.fc2")
