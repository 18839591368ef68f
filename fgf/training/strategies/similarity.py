"""Keep the similarities within a batch, except where the labels contradict the old model.

After LSTKC (Xu et al., 2024).
"""

import torch
from pydantic import NonNegativeFloat, PositiveFloat
from torch import Tensor
from torch.nn.functional import kl_div, normalize

from fgf.models.losses import IMPERSONATOR_LABEL
from fgf.training.strategies import Step, Strategy


class Similarity(Strategy):
    """Distills each image's softmax over its cosines to the batch's other images."""

    strength: NonNegativeFloat = 3.0
    temperature: PositiveFloat = 0.1

    def loss(self, step: Step) -> Tensor:
        """Return the KL divergence from the old model's corrected similarities."""
        labels = step.labels
        with torch.autocast(step.features.device.type, enabled=False):
            student = normalize(step.features[: len(labels)])
            teacher = normalize(step.teacher_features[: len(labels)])
            is_genuine = _drop_diagonal((labels[:, None] == labels) & (labels != IMPERSONATOR_LABEL))
            student_cosines = _drop_diagonal(student @ student.T)
            target_cosines = correct_cosines(_drop_diagonal(teacher @ teacher.T), is_genuine)
            predicted = (student_cosines / self.temperature).log_softmax(dim=1)
            target = (target_cosines / self.temperature).log_softmax(dim=1)
        return self.strength * kl_div(predicted, target, reduction="batchmean", log_target=True)


def correct_cosines(cosines: Tensor, is_genuine: Tensor) -> Tensor:
    """In each row, raise genuine pairs to the highest impostor, and lower impostors to the lowest genuine pair.

    >>> correct_cosines(torch.tensor([[0.2, 0.5, 0.1]]), torch.tensor([[True, False, False]]))
    tensor([[0.5000, 0.2000, 0.1000]])
    """
    if not cosines.numel():
        return cosines
    highest_impostor = cosines.masked_fill(is_genuine, -1).amax(dim=1, keepdim=True)
    lowest_genuine = cosines.masked_fill(~is_genuine, 1).amin(dim=1, keepdim=True)
    return torch.where(is_genuine, cosines.maximum(highest_impostor), cosines.minimum(lowest_genuine))


def _drop_diagonal(matrix: Tensor) -> Tensor:
    """Map (N, N) to (N, N - 1). A view does it, where a boolean mask would synchronize a GPU."""
    size = len(matrix)
    return matrix.flatten()[1:].view(size - 1, size + 1)[:, :-1].reshape(size, size - 1)
