"""Keep the new identities away from the old classifier's class centres."""

from typing import ClassVar

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from fgf.training.strategies import Step, Strategy


class Prototypes(Strategy):
    """Each row of the old classifier is an old identity's prototype. A training image may not approach them."""

    needs_classifier: ClassVar[bool] = True

    strength: NonNegativeFloat = 1.0

    def loss(self, step: Step) -> Tensor:
        """Return the mean increase of the old logits' log-sum-exp."""
        classifier = step.setup.classifier
        image_count = len(step.labels)
        with torch.autocast(step.features.device.type, enabled=False):
            student = classifier.compute_logits(step.features[:image_count]).logsumexp(dim=1)
            teacher = classifier.compute_logits(step.teacher_features[:image_count]).logsumexp(dim=1)
        return self.strength * (student - teacher).relu().mean()
