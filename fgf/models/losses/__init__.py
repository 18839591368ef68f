"""Training losses. Each is a module from (features, labels) to a scalar, and holds its own classifier."""

from collections.abc import Callable

from torch import Tensor, nn

from fgf.errors import FgfError
from fgf.models.loss_settings import ComponentLossSettings, LossSettings
from fgf.models.losses.classification import ArcFace, ClassificationLoss, CosFace, Softmax
from fgf.models.losses.contrastive import IMPERSONATOR_LABEL, Contrastive
from fgf.utils.config import create_component

__all__ = ["IMPERSONATOR_LABEL", "ClassificationLoss", "create_classifier", "create_loss"]

CLASSIFICATION_LOSSES = {"softmax": Softmax, "cosface": CosFace, "arcface": ArcFace}
CLASS_CENTER_LOSS = LossSettings(name="cosface", scale=30, margin=0.2)  # For class centres of any other origin.


def create_loss(loss: LossSettings | Callable[..., nn.Module], embedding_size: int, num_classes: int) -> nn.Module:
    """Build a loss with a random classifier. A `_target_` or a factory gets the two sizes that it asks for."""
    if isinstance(loss, ComponentLossSettings) or callable(loss):
        component = loss if callable(loss) else loss.component
        module = create_component(component, "loss", embedding_size=embedding_size, num_classes=num_classes)
        if not isinstance(module, nn.Module):
            raise FgfError(f"loss must create a torch.nn.Module, got {type(module).__name__}.")
        return module
    if loss.name == "contrastive":
        return Contrastive(loss, embedding_size, num_classes)
    return CLASSIFICATION_LOSSES[loss.name](loss, embedding_size, num_classes)


def create_classifier(settings: LossSettings | None, weights: dict[str, Tensor]) -> ClassificationLoss:
    """Rebuild a stored classifier, frozen.

    The code of a `_target_` loss is not stored, so its `weight` is used as the class centres of CosFace.
    """
    if settings is None or settings.name not in CLASSIFICATION_LOSSES:
        settings = CLASS_CENTER_LOSS
        weights = {"weight": weights["weight"]}
    num_classes, embedding_size = weights["weight"].shape
    classifier = CLASSIFICATION_LOSSES[settings.name](settings, embedding_size, num_classes)
    classifier.load_state_dict(weights)
    return classifier.requires_grad_(False)
