"""Less-forgetting learning: keep each embedding where the old model put it."""

from pydantic import NonNegativeFloat
from torch import Tensor
from torch.nn.functional import cosine_similarity

from fgf.training.strategies import Step, Strategy


class Distill(Strategy):
    """Feature distillation on the training images."""

    strength: NonNegativeFloat = 3.0

    def loss(self, step: Step) -> Tensor:
        """Return the mean cosine distance from the old model's embeddings."""
        return self.strength * (1 - cosine_similarity(step.features, step.teacher_features)).mean()
