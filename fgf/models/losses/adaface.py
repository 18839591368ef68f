"""AdaFace (Kim, Jain and Liu, 2022). conf/loss/adaface.yaml names it with `_target_`, as for a user's own loss."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, linear, normalize

EPSILON = 1e-3
NORM_RANGE = (0.001, 100.0)
INITIAL_NORM_MEAN = 20.0
INITIAL_NORM_STD = 100.0


class AdaFace(nn.Module):
    """A margin that depends on image quality, for which the feature norm is the proxy.

    With q = clip(concentration * (norm - mean) / std, -1, 1), the true class's cosine becomes
    cos(angle - margin * q) - margin * (1 + q). `momentum` updates the running mean and std of the norms.
    """

    norm_mean: Tensor
    norm_std: Tensor

    def __init__(
        self, embedding_size: int, num_classes: int, scale: float, margin: float, concentration: float, momentum: float
    ) -> None:
        super().__init__()
        self.scale = scale
        self.margin = margin
        self.concentration = concentration
        self.momentum = momentum
        self.weight = nn.Parameter(torch.randn(num_classes, embedding_size) / math.sqrt(embedding_size))
        self.register_buffer("norm_mean", torch.tensor(INITIAL_NORM_MEAN))
        self.register_buffer("norm_std", torch.tensor(INITIAL_NORM_STD))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of (N, embedding_size) unnormalized `features`."""
        quality = self._estimate_quality(features)[:, None]
        cosines = linear(normalize(features), normalize(self.weight))
        true_angles = cosines.gather(1, labels[:, None]).clamp(EPSILON - 1, 1 - EPSILON).acos()
        true_angles = (true_angles - self.margin * quality).clamp(EPSILON, math.pi - EPSILON)
        true_cosines = true_angles.cos() - self.margin * (1 + quality)
        return cross_entropy(self.scale * cosines.scatter(1, labels[:, None], true_cosines), labels)

    @torch.no_grad()
    def _estimate_quality(self, features: Tensor) -> Tensor:
        norms = features.norm(dim=1).clamp(*NORM_RANGE)
        if self.training and len(norms) > 1:
            self.norm_mean.lerp_(norms.mean(), self.momentum)
            self.norm_std.lerp_(norms.std(), self.momentum)
        return (self.concentration * (norms - self.norm_mean) / (self.norm_std + EPSILON)).clamp(-1, 1)
