"""facenet-pytorch's Inception-ResNet. The size of its classifier identifies the dataset that it was trained on."""

from fgf.models.backbones.facenet import PREPROCESSING
from fgf.models.card import Architecture, Card, TrainingSet
from fgf.models.io.checkpoint import Checkpoint
from fgf.models.layouts import Weights
from fgf.models.loss_settings import LossSettings

DATASET_BY_CLASS_COUNT = {8631: "vggface2", 10575: "casia"}


def read(checkpoint: Checkpoint) -> Weights | None:
    """Read an InceptionResnetV1, with or without its classifier. Return None for any other checkpoint."""
    prefix = checkpoint.prefix_of("conv2d_1a.conv.weight", "last_linear.weight", "last_bn.weight")
    if prefix is None:
        return None
    tensors = checkpoint.under(prefix)
    classifier = {name: tensors.pop(f"logits.{name}") for name in ("weight", "bias") if f"logits.{name}" in tensors}
    dataset_name = DATASET_BY_CLASS_COUNT.get(len(classifier.get("weight", ())))
    card = Card(
        architecture=Architecture(family="facenet"),
        preprocessing=PREPROCESSING,
        lineage=[TrainingSet(set=dataset_name)] if dataset_name else None,
        loss=LossSettings(name="softmax") if classifier else None,
    )
    return Weights(card, tensors, classifier)
