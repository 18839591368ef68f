"""Siamese training on every pair in the batch."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgf.models.loss_settings import LossSettings
from fgf.models.losses.base import BuiltInLoss

IMPERSONATOR_LABEL = -1  # An impersonator matches no other image.


class Contrastive(BuiltInLoss):
    """Pulls genuine pairs to a cosine of 1, and pushes impostor pairs below `margin`. It has no classifier."""

    def __init__(self, settings: LossSettings, embedding_size: int, num_classes: int) -> None:
        super().__init__(settings)
        self.add_centres(embedding_size, num_classes)

    def compute_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the mean genuine term plus the mean of the non-zero impostor terms."""
        embeddings = normalize(features)
        cosines = embeddings @ embeddings.T
        has_identity = labels != IMPERSONATOR_LABEL
        # Two impersonators may be one identity, so their pair is not counted.
        is_counted = torch.triu(has_identity[:, None] | has_identity, diagonal=1)
        is_genuine = is_counted & (labels[:, None] == labels)
        genuine_terms = (1 - cosines) * is_genuine
        impostor_terms = (cosines - self.settings.margin).relu() * (is_counted & ~is_genuine)
        genuine_loss = genuine_terms.sum() / is_genuine.sum().clamp(min=1)
        impostor_loss = impostor_terms.sum() / (impostor_terms > 0).sum().clamp(min=1)
        return genuine_loss + impostor_loss
