"""Replay without old images: invert the old model and its classifier into images of the old identities."""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
import torch
from pydantic import PositiveInt
from torch import Tensor, nn
from torch.nn.functional import interpolate

from fgf.models.optimization import get_default_batch_size
from fgf.training.augment import UNIFORM_SAMPLES_PER_IMAGE, augment_batch
from fgf.training.sampler import IdentityBalancedBatchSampler
from fgf.training.strategies import Setup
from fgf.training.strategies.replay import Rehearsal
from fgf.utils.console import report_progress

DOWNSCALE_FACTOR = 2  # Pixels are optimized at half size, which leaves less room for adversarial noise.
PIXEL_LR = 0.1
STATISTICS_WEIGHT = 10.0
MIN_SYNTHESIS_BATCH_SIZE = 32


class Generative(Rehearsal):
    """Rehearses `photos_per_person` images of up to `max_people` classes, each optimized for `iterations` steps."""

    needs_classifier: ClassVar[bool] = True

    photos_per_person: PositiveInt = 4
    iterations: PositiveInt = 60
    max_people: PositiveInt = 2000

    def rehearsal(self, setup: Setup) -> IdentityBalancedBatchSampler | None:
        """Synthesize the images."""
        batch_size = self.get_batch_size(setup)
        if not batch_size:
            return None
        self.classifier = setup.classifier
        generator = torch.Generator().manual_seed(setup.seed)
        classes = torch.randperm(len(setup.classifier.weight), generator=generator)[: self.max_people]
        identities = torch.arange(len(classes)).repeat(self.photos_per_person)
        labels = classes[identities]
        images = _SyntheticImages(synthesize_images(setup, labels, self.iterations, generator))
        seed = (setup.seed, 3)
        return IdentityBalancedBatchSampler(images, identities.numpy(), batch_size, seed, labels=labels.numpy())


@dataclass
class _SyntheticImages:
    pixels: Tensor  # uint8 (N, side, side, 3)
    errors: dict[int, str] = field(default_factory=dict)
    is_filled: bool = True

    def load(self, indices: np.ndarray, errors: dict[int, str]) -> Tensor:
        return self.pixels[torch.from_numpy(indices)].permute(0, 3, 1, 2)


def get_synthesis_batch_size(side: int) -> int:
    """Return how many images are optimized together. They need gradients, so a GPU's inference batch would not fit."""
    return max(get_default_batch_size(side, torch.device("cpu")), MIN_SYNTHESIS_BATCH_SIZE)


def synthesize_images(setup: Setup, labels: Tensor, iterations: int, generator: torch.Generator) -> Tensor:
    """Return uint8 (N, side, side, 3) images that the old classifier assigns to `labels` under any augmentation.

    Matching BatchNorm's stored statistics keeps them near the old faces (Yin et al., DeepInversion).
    """
    model = setup.model.clone().eval().requires_grad_(False)
    preprocessing = model.preprocessing
    statistics_errors: list[Tensor] = []

    def record_statistics_error(layer: nn.BatchNorm2d, inputs: tuple[Tensor, ...]) -> None:
        statistics_errors.append(_compute_statistics_error(layer, inputs[0]))

    def decode_pixels(latent: Tensor) -> Tensor:
        return 255 * interpolate(latent, size=preprocessing.resize, mode="bilinear").sigmoid()

    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.register_forward_pre_hook(record_statistics_error)
    label_batches = labels.tensor_split(math.ceil(len(labels) / get_synthesis_batch_size(preprocessing.resize)))
    latent_side = preprocessing.resize // DOWNSCALE_FACTOR

    images = []
    with report_progress("Synthesizing old identities", len(label_batches) * iterations) as advance:
        for batch_labels in label_batches:
            noise = torch.randn(len(batch_labels), 3, latent_side, latent_side, generator=generator)
            latent = (0.3 * noise).to(setup.device).requires_grad_()
            optimizer = torch.optim.Adam([latent], lr=PIXEL_LR, betas=(0.5, 0.9))
            for _ in range(iterations):
                samples = torch.rand(len(batch_labels), UNIFORM_SAMPLES_PER_IMAGE, generator=generator).to(setup.device)
                statistics_errors.clear()
                pixels = augment_batch(decode_pixels(latent), samples, preprocessing.side, setup.recipe.augment)
                class_loss = setup.classifier(model.features(pixels), batch_labels.to(setup.device))
                statistics_loss = STATISTICS_WEIGHT * sum(statistics_errors) / max(len(statistics_errors), 1)
                optimizer.zero_grad()
                (class_loss + statistics_loss).backward()
                optimizer.step()
                advance(1)
            images.append(decode_pixels(latent.detach()).round().byte().permute(0, 2, 3, 1).cpu())
    return torch.cat(images)


def _compute_statistics_error(layer: nn.BatchNorm2d, inputs: Tensor) -> Tensor:
    """Return the distance of the batch's mean and std from the stored ones, in units of the stored std."""
    assert layer.running_mean is not None and layer.running_var is not None
    mean = inputs.mean(dim=(0, 2, 3))
    mean_square = inputs.square().mean(dim=(0, 2, 3))
    std = ((mean_square - mean**2).clamp(min=0) + layer.eps).sqrt()
    stored_std = (layer.running_var + layer.eps).sqrt()
    return (((mean - layer.running_mean) / stored_std) ** 2 + (std / stored_std - 1) ** 2).mean().sqrt()
