"""Learning without forgetting: keep the old classifier's outputs on the new images."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import kl_div

from fgf.training.strategies import Step, Strategy


class Lwf(Strategy):
    """Logit distillation through the frozen old classifier."""

    needs_classifier: ClassVar[bool] = True
    version: ClassVar[int] = 2

    strength: NonNegativeFloat = 1.0
    temperature: PositiveFloat = 2.0

    def loss(self, step: Step) -> Tensor:
        """Return the KL divergence from the old model's softened class probabilities."""
        with torch.autocast(step.features.device.type, enabled=False):  # bf16 would round the logits by a tenth.
            student = self._compute_log_probabilities(step, step.features)
            teacher = self._compute_log_probabilities(step, step.teacher_features)
        return self.strength * self.temperature**2 * kl_div(student, teacher, reduction="batchmean", log_target=True)

    def _compute_log_probabilities(self, step: Step, features: Tensor) -> Tensor:
        return (step.setup.classifier.compute_logits(features.float()) / self.temperature).log_softmax(dim=1)
