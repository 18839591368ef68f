"""What the built-in losses share: float32 arithmetic, and centre loss."""

import torch
from torch import Tensor, nn

from fgf.models.loss_settings import LossSettings


class BuiltInLoss(nn.Module):
    """Adds centre loss (Wen et al., 2016) to `compute_loss`, if `settings.centre` is above 0."""

    centres: nn.Parameter | None

    def __init__(self, settings: LossSettings) -> None:
        super().__init__()
        self.settings = settings

    def add_centres(self, embedding_size: int, num_classes: int) -> None:
        """Register the centres. Checkpoints store the optimizer's state in the order of registration."""
        self.centres = nn.Parameter(torch.zeros(num_classes, embedding_size)) if self.settings.centre else None

    def compute_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the loss without its centre term."""
        raise NotImplementedError

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the loss of (N, embedding_size) `features`, in float32 whatever the precision around it."""
        with torch.autocast(features.device.type, enabled=False):
            features = features.float()
            loss = self.compute_loss(features, labels)
            if self.centres is None:
                return loss
            squared_distances = (features - self.centres[labels]).square().sum(1)
            return loss + self.settings.centre * squared_distances.mean() / 2
