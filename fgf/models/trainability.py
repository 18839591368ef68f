"""Whether a model can be trained."""

from torch import Tensor

from fgf.errors import FgfError
from fgf.models.card import ONNX_FAMILY
from fgf.models.face_model import FaceModel


def make_trainable(model: FaceModel) -> None:
    """Prepare `model` for training in place, or raise if it can only be evaluated."""
    if model.family == ONNX_FAMILY:
        model.backbone.make_trainable(model.preprocess_pixels(model.create_dummy_batch()))  # type: ignore[operator]
    if is_quantized(model):
        raise FgfError(
            "The model is quantized, so it can only be evaluated. Fine-tune the floating-point module that it was made "
            "from, and quantize the result."
        )
    if not any(weight.requires_grad for weight in model.parameters()):
        raise FgfError(
            "The model has no weight to train. A function, or a module that is all frozen, can only be evaluated."
        )


def check_trainable(model: FaceModel) -> None:
    """Raise if `make_trainable` would. `model` is not changed."""
    make_trainable(model.clone())


def is_quantized(model: FaceModel) -> bool:
    """Return whether the backbone has torch's quantized layers, whose state includes dtypes and packed weights."""
    return any(not isinstance(value, Tensor) or value.is_quantized for value in model.state_dict().values())
