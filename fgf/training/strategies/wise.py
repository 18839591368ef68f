"""WiSE-FT: interpolate the old and the fine-tuned weights."""

from typing import ClassVar

from fgf.models.face_model import FaceModel
from fgf.training.strategies import Strategy
from fgf.utils.settings import Fraction


class Wise(Strategy):
    """Mixes in `share` of the old weights and BatchNorm statistics."""

    after_training: ClassVar[bool] = True

    share: Fraction = 0.15

    def revise(self, model: FaceModel, before: FaceModel) -> None:
        """Interpolate `model` towards `before`."""
        for tensor, old_tensor in zip(model.state_dict().values(), before.state_dict().values(), strict=True):
            if tensor.is_floating_point():
                tensor.lerp_(old_tensor, self.share)
