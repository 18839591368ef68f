"""Losses with a class for each identity: softmax, CosFace and ArcFace."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize

from fgf.models.loss_settings import LossSettings
from fgf.models.losses.base import BuiltInLoss


class ClassificationLoss(BuiltInLoss):
    """Cross-entropy over scaled cosines to the rows of `weight`, which is (num_classes, embedding_size)."""

    def __init__(self, settings: LossSettings, embedding_size: int, num_classes: int) -> None:
        super().__init__(settings)
        self.weight = nn.Parameter(torch.randn(num_classes, embedding_size) / math.sqrt(embedding_size))
        self.add_centres(embedding_size, num_classes)

    def compute_logits(self, features: Tensor) -> Tensor:
        """Return the classifier's (N, num_classes) outputs, with no margin."""
        return self.settings.scale * linear(normalize(features), normalize(self.weight))

    def compute_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the cross-entropy of the logits."""
        return cross_entropy(self.compute_logits(features), labels)


class Softmax(ClassificationLoss):
    """A linear classifier on unnormalized features."""

    def __init__(self, settings: LossSettings, embedding_size: int, num_classes: int) -> None:
        super().__init__(settings, embedding_size, num_classes)
        self.bias = nn.Parameter(torch.zeros(num_classes))

    def compute_logits(self, features: Tensor) -> Tensor:
        """Return the linear layer's outputs."""
        return linear(features, self.weight, self.bias)


class CosFace(ClassificationLoss):
    """An additive cosine margin (Wang et al., 2018)."""

    def apply_margin(self, cosine: Tensor) -> Tensor:
        """Return the penalized cosine to the true class."""
        return cosine - self.settings.margin

    def compute_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the cross-entropy, with the margin applied to the true class."""
        scale = self.settings.scale
        logits = self.compute_logits(features)
        true_cosines = logits.gather(1, labels[:, None]) / scale
        logits = logits.scatter(1, labels[:, None], scale * self.apply_margin(true_cosines))
        return cross_entropy(logits, labels)


class ArcFace(CosFace):
    """An additive angular margin, in radians (Deng et al., 2019)."""

    def apply_margin(self, cosine: Tensor) -> Tensor:
        """Return cos(angle + margin). It avoids acos, whose slope is infinite at 1 and -1."""
        margin = self.settings.margin
        sine = (1 - cosine.square()).clamp(min=1e-7).sqrt()
        rotated_cosine = cosine * math.cos(margin) - sine * math.sin(margin)
        # Beyond an angle of pi the cosine would rise again, so it continues linearly from -1.
        return torch.where(cosine > -math.cos(margin), rotated_cosine, cosine + math.cos(margin) - 1)
