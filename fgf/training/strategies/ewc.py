"""Elastic weight consolidation: L2-SP, weighted by how much the old identities depend on each weight."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from fgf.inference.embed import create_crops
from fgf.models.face_model import FaceModel
from fgf.training.strategies import Setup
from fgf.training.strategies.l2sp import L2sp
from fgf.utils.console import track_progress


class Ewc(L2sp):
    """The importance is the diagonal Fisher information on `samples` old images."""

    needs_old_images: ClassVar[bool] = True
    version: ClassVar[int] = 2

    strength: NonNegativeFloat = 0.1
    samples: PositiveInt = 1000

    def compute_importances(self, setup: Setup) -> list[Tensor]:
        """Return the Fisher information, scaled to a mean of 1 so that `strength` means the same for any model."""
        assert setup.old_set
        # Every identity gives one image, in a random order, before any gives a second.
        tie_breaker = np.random.default_rng([setup.seed, 1]).random(len(setup.old_set))
        indices = np.lexsort([tie_breaker, setup.old_set.rank_within_identity(setup.seed)])[: self.samples]
        faces = setup.old_set.take(indices)
        classifier, labels = setup.get_classifier(faces)
        crops = create_crops(faces, setup.model.preprocessing, setup.workspace)
        images = crops.load(range(len(faces)), errors={}).to(setup.device)
        classes = torch.tensor(labels, dtype=torch.long, device=setup.device)
        diagonal = compute_fisher_diagonal(setup.model, classifier, images, classes)
        mean = torch.cat([values.flatten() for values in diagonal]).mean()
        return [values / mean.clamp(min=1e-30) for values in diagonal]


def compute_fisher_diagonal(model: FaceModel, classifier: nn.Module, images: Tensor, labels: Tensor) -> list[Tensor]:
    """Return each parameter's mean squared gradient, which is 0 for a frozen one.

    It takes one image at a time, because a batch's gradients would cancel before they are squared.
    """
    sums = {weight: torch.zeros_like(weight) for weight in model.eval().parameters()}
    trainable_weights = [weight for weight in sums if weight.requires_grad]
    for index in track_progress("Fisher information", range(len(images))):
        loss = classifier(model.features(images[index, None]), labels[index, None])
        gradients = torch.autograd.grad(loss, trainable_weights, materialize_grads=True)
        for weight, gradient in zip(trainable_weights, gradients, strict=True):
            sums[weight].addcmul_(gradient, gradient)
    return [total / len(images) for total in sums.values()]
