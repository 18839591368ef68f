"""CosFace with class centres that do not train, for classes that may show the same person."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from fgf.metrics.impostor_distribution import estimate_location_and_scale

SAME_PERSON_SCORE = 4.0  # In standard deviations of a centre's cosines to all centres.


class FixedCenterLoss(nn.Module):
    """Pulls each image to its class's row of `weight`, which `classifier=centroids` fills from the old model.

    A centre that is much nearer to the true one than chance gives is probably the same person, and is no negative.
    """

    weight: Tensor

    def __init__(self, embedding_size: int, num_classes: int, scale: float, margin: float) -> None:
        super().__init__()
        self.scale = scale
        self.margin = margin
        self.register_buffer("weight", normalize(torch.randn(num_classes, embedding_size)))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of (N, embedding_size) `features`."""
        center_cosines = self.weight[labels] @ self.weight.T
        median, standard_deviation = estimate_location_and_scale(center_cosines)
        is_true_class = labels[:, None] == torch.arange(len(self.weight), device=labels.device)
        is_same_person = (center_cosines > median + SAME_PERSON_SCORE * standard_deviation) & ~is_true_class
        logits = self.scale * (normalize(features) @ self.weight.T - self.margin * is_true_class)
        return cross_entropy(logits.masked_fill(is_same_person, -torch.inf), labels)
