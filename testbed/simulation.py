"""Simulated benchmarks, for which the true rates and effects are known."""

from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import normalize

from fgf.metrics.pairs import IMPERSONATOR_ROLE, Pairing

EMBEDDING_SIZE = 32
DISGUISED_ROLE = 2


@dataclass(frozen=True)
class SimulationConfig:
    """The size and the difficulty of a simulated benchmark."""

    old_count: int = 70  # Subjects in the old training set.
    unseen_count: int = 140
    images_per_subject: int = 8
    impersonator_count: int = 0  # For each subject.
    noise_scale: float = 1.0
    old_noise_factor: float = 1.0  # On the old subjects' noise, for every model.
    # The fractions of the images that carry no information about their subject.
    old_outlier_rate: float = 0.0
    unseen_outlier_rate: float = 0.0
    has_heavy_tails: bool = False
    has_unequal_image_counts: bool = False


SCENARIOS = {
    "Groups equally hard": SimulationConfig(),
    "OLD harder": SimulationConfig(old_noise_factor=1.25),
    "20% of OLD's images hopeless, 5% of UNSEEN's": SimulationConfig(old_outlier_rate=0.2, unseen_outlier_rate=0.05),
    "20 + 20 subjects": SimulationConfig(old_count=20, unseen_count=20),
    "Impersonators": SimulationConfig(impersonator_count=4),
    "Heavy tails": SimulationConfig(has_heavy_tails=True),
    "Very unequal image counts": SimulationConfig(has_unequal_image_counts=True),
    "Very unequal image counts, 20 + 20 subjects": SimulationConfig(
        old_count=20, unseen_count=20, has_unequal_image_counts=True
    ),
    "Strong models": SimulationConfig(noise_scale=0.78),
    "Near the ceiling": SimulationConfig(noise_scale=0.55),
    "Near the ceiling, 20 + 20 subjects": SimulationConfig(old_count=20, unseen_count=20, noise_scale=0.55),
    "300 + 300 subjects": SimulationConfig(old_count=300, unseen_count=300),
}


class SimulatedBenchmark:
    """Subjects and their images. Each model embeds the same images, with noise that is 81% shared among models."""

    def __init__(self, config, seed):
        self._generator = torch.Generator().manual_seed(seed)
        subject_count = config.old_count + config.unseen_count
        self.old_mask = torch.arange(subject_count) < config.old_count

        genuine_image_counts = torch.full((subject_count,), config.images_per_subject)
        if config.has_unequal_image_counts:
            genuine_image_counts = (5 * self._sample_normal(subject_count).exp()).long().clamp(2, 60)
        image_counts = genuine_image_counts + config.impersonator_count
        self.subjects = torch.arange(subject_count).repeat_interleave(image_counts)
        image_count = len(self.subjects)
        # A subject's impersonators are its last images.
        first_impersonator_rows = image_counts.cumsum(0) - config.impersonator_count
        is_impersonator = torch.arange(image_count) >= first_impersonator_rows[self.subjects]
        roles = torch.where(is_impersonator, IMPERSONATOR_ROLE, DISGUISED_ROLE)
        self.pairing = Pairing.from_subjects(self.subjects, roles)

        self._signal = normalize(self._sample_normal(subject_count, EMBEDDING_SIZE))[self.subjects]
        unrelated_signal = normalize(self._sample_normal(image_count, EMBEDDING_SIZE))
        self._signal[is_impersonator] = normalize(0.7 * self._signal + unrelated_signal)[is_impersonator]
        outlier_rates = torch.where(self.old_mask, config.old_outlier_rate, config.unseen_outlier_rate)
        is_outlier = torch.rand(image_count, generator=self._generator) < outlier_rates[self.subjects]
        self._signal[is_outlier] = unrelated_signal[is_outlier]

        log_std = 0.35 if config.has_heavy_tails else 0.15
        group_difficulty = torch.where(self.old_mask, config.old_noise_factor, 1.0)
        subject_difficulty = (log_std * self._sample_normal(subject_count)).exp() * group_difficulty
        image_difficulty = (log_std * self._sample_normal(image_count)).exp()
        self._noise_scales = config.noise_scale * subject_difficulty[self.subjects] * image_difficulty
        self._shared_noise = self._sample_normal(image_count, EMBEDDING_SIZE)

    def generate_embeddings(self, noise_factor=1.0, old_noise_factor=1.0):
        """Return a new model's embeddings, with all noise and the old subjects' noise scaled by the two factors."""
        noise = 0.9 * self._shared_noise + 0.19**0.5 * self._sample_normal(*self._signal.shape)
        group_factors = torch.where(self.old_mask, old_noise_factor, 1.0)[self.subjects]
        noise_scales = noise_factor * self._noise_scales * group_factors
        return self._signal + noise_scales[:, None] * noise / EMBEDDING_SIZE**0.5

    def _sample_normal(self, *shape):
        return torch.randn(*shape, generator=self._generator)


def simulate_embeddings(subject_count=60, images_per_subject=5, embedding_size=24):
    """Return (float32 embeddings, subjects). An embedding is its subject's center plus noise of equal variance."""
    rng = np.random.default_rng(0)
    subjects = np.repeat(np.arange(subject_count), images_per_subject)
    centers = rng.normal(size=(subject_count, embedding_size))
    noise = rng.normal(size=(len(subjects), embedding_size))
    return torch.tensor(centers[subjects] + noise, dtype=torch.float32), torch.tensor(subjects)
