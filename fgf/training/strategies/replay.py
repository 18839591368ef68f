"""Replay: rehearse a few stored images of each old identity."""

from typing import ClassVar

from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor

from fgf.training.sampler import IdentityBalancedBatchSampler
from fgf.training.strategies import Setup, Strategy


class Rehearsal(Strategy):
    """Adds old faces to each batch. `rehearsal` must set `self.classifier`, the frozen classifier that scores them."""

    share: NonNegativeFloat = 0.5  # Old images for each training image in a batch. It also weights their loss.
    photos_per_person: PositiveInt = 2

    def get_batch_size(self, setup: Setup) -> int:
        """Return the number of old images in a batch."""
        return round(self.share * setup.recipe.batch_size)

    def rehearsal_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the old classifier's loss."""
        return self.share * self.classifier(features, labels)  # type: ignore[attr-defined]


class Replay(Rehearsal):
    """Rehearses `photos_per_person` real images of each old identity."""

    needs_old_images: ClassVar[bool] = True

    def rehearsal(self, setup: Setup) -> IdentityBalancedBatchSampler | None:
        """Choose the exemplars."""
        assert setup.old_set
        batch_size = self.get_batch_size(setup)
        if not batch_size:
            return None
        exemplars = setup.old_set.take(setup.old_set.rank_within_identity(setup.seed) < self.photos_per_person)
        self.classifier, labels = setup.get_classifier(exemplars)
        images = setup.open_images(exemplars)
        return IdentityBalancedBatchSampler(images, exemplars.labels, batch_size, (setup.seed, 2), labels=labels)
