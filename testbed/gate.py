"""Measure the gate's outcomes, and the coverage of its intervals, with few errors and with skewed image counts.

An embedding is its subject's center plus isotropic noise. Impostor cosines therefore follow the distribution of two
random directions, which gives every true threshold and FAR in closed form.
"""

from collections import Counter
from dataclasses import dataclass
from functools import cache
from typing import Literal

import numpy as np
import torch
from scipy.optimize import brentq
from scipy.stats import beta
from torch.nn.functional import normalize, pad

from fgf.metrics import changes
from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.noninferiority import classify_ratio, combine_outcomes
from fgf.metrics.pairs import OVERALL_PROTOCOL, Pairing
from fgf.metrics.scorers import EmbeddingScorer
from testbed.calibration import REPLICATE_COUNT

EMBEDDING_SIZE = 64
MISS_TOLERANCE = 1.25
FALSE_ACCEPT_TOLERANCE = 2.0
# Correlations between two models' noise. The first flips about 12 genuine pairs for every 100 misses, as a fine-tune of
# EdgeFace with anchor and nullspace does on LFW. The second flips about 45.
CAREFUL_CORRELATION = 0.995
LOOSE_CORRELATION = 0.94
MANY_MISSES = 50
POPULATION_PAIR_COUNT = 1_000_000
IMPOSTOR_COSINES = beta((EMBEDDING_SIZE - 1) / 2, (EMBEDDING_SIZE - 1) / 2, loc=-1, scale=2)

CONTRAST_NAMES = ("change", "miss", "false_accept")


@dataclass(frozen=True)
class GateScenario:
    """A benchmark's size, and the true error rates of two models on its population."""

    image_counts: tuple[int, ...]  # For each subject.
    expected_miss_count: float  # Of the old model, at its own threshold.
    miss_ratio: float = 1.0
    # The cause of the new model's extra misses: more noise on every image, or some images embedded at random.
    harm: Literal["noise", "random_images"] = "noise"
    false_accept_ratio: float = 1.0
    noise_correlation: float = CAREFUL_CORRELATION
    # If given, another benchmark sets the deployed threshold, at a target FAR that allows this many false accepts here.
    expected_false_accept_count: float | None = None

    @property
    def genuine_count(self):
        """The number of genuine pairs."""
        return sum(count * (count - 1) // 2 for count in self.image_counts)

    @property
    def impostor_count(self):
        """The number of impostor pairs."""
        image_count = sum(self.image_counts)
        return image_count * (image_count - 1) // 2 - self.genuine_count

    @property
    def far(self):
        """The FAR at which misses count."""
        return select_far(self.impostor_count)

    @property
    def target_far(self):
        """The FAR for which the deployed threshold is set."""
        if self.expected_false_accept_count is None:
            return self.far
        return self.expected_false_accept_count / self.impostor_count

    @property
    def miss_rates(self):
        """The true miss rates of the old and the new model. Random embeddings accept a fraction `far` of any pairs."""
        before_rate = self.expected_miss_count / self.genuine_count
        return before_rate, min(self.miss_ratio * before_rate, 1 - self.far)


def calibrate_gate(scenario, trial_count):
    """Return a Counter of fractions of the trials: each outcome's, and the coverage of each of CONTRAST_NAMES.

    "pass_with_many_misses" is the fraction that passed among the trials in which the old model had at least
    MANY_MISSES misses. It is absent if there were none.
    """
    counts = Counter()
    passes_with_many_misses = []
    for seed in range(trial_count):
        contrasts, true_values = run_gate_trial(scenario, seed)
        for name, contrast in contrasts.items():
            low, high = contrast.interval
            counts[name] += low <= true_values[name] <= high
        miss_outcome = classify_ratio(contrasts["miss"], MISS_TOLERANCE)
        false_accept_outcome = classify_ratio(contrasts["false_accept"], FALSE_ACCEPT_TOLERANCE)
        outcome = combine_outcomes([miss_outcome, false_accept_outcome])
        counts[outcome] += 1
        if contrasts["miss"].before_count >= MANY_MISSES:
            passes_with_many_misses.append(outcome == "pass")
    fractions = Counter({name: count / trial_count for name, count in counts.items()})
    if passes_with_many_misses:
        fractions["pass_with_many_misses"] = np.mean(passes_with_many_misses)
    return fractions


def run_gate_trial(scenario, seed):
    """Sample one benchmark of `scenario`. Return its contrasts and their true values, both by CONTRAST_NAMES."""
    subject_count = len(scenario.image_counts)
    subjects = torch.arange(subject_count).repeat_interleave(torch.tensor(scenario.image_counts))
    pairing = Pairing.from_subjects(subjects)
    weights = sample_subject_weights(subject_count, REPLICATE_COUNT, seed)
    before_embeddings, after_embeddings = _sample_embeddings(scenario, subjects, seed)

    # A constant coordinate maps each cosine c to (c + shift) / (1 + shift), which changes only the false accepts.
    target_threshold = _compute_true_threshold(scenario.target_far)
    unshifted_threshold = _compute_true_threshold(scenario.false_accept_ratio * scenario.target_far)
    shift = (target_threshold - unshifted_threshold) / (1 - target_threshold)
    before = EmbeddingScorer(before_embeddings, pairing, weights)
    after = EmbeddingScorer(pad(normalize(after_embeddings), (0, 1), value=shift**0.5), pairing, weights)

    threshold = target_threshold
    if scenario.expected_false_accept_count is None:
        threshold = float(before.compute_rate(OVERALL_PROTOCOL, scenario.far).threshold[0])
    before_far, after_far = IMPOSTOR_COSINES.sf([threshold, threshold * (1 + shift) - shift])
    before_miss_rate, after_miss_rate = scenario.miss_rates
    contrasts = {
        "change": changes.compute_gar_change(before, after, OVERALL_PROTOCOL, scenario.far),
        "miss": changes.compute_miss_ratio(before, after, OVERALL_PROTOCOL, scenario.far),
        "false_accept": changes.compute_false_accept_ratio(
            before, after, OVERALL_PROTOCOL, threshold, target_far=scenario.target_far
        ),
    }
    true_values = {
        "change": before_miss_rate - after_miss_rate,
        "miss": after_miss_rate / before_miss_rate,
        "false_accept": after_far / max(before_far, scenario.target_far),
    }
    return contrasts, true_values


def select_far(impostor_count):
    """Return the strictest FAR that allows 50 false accepts, as the verdict does."""
    return min((far for far in (1e-3, 1e-4, 1e-5) if far * impostor_count >= 50), default=0.01)


def _sample_embeddings(scenario, subjects, seed):
    """Return the old and the new model's embeddings of images of `subjects`."""
    # The offset keeps these samples independent of the bootstrap weights, which have the same seed.
    generator = torch.Generator().manual_seed(2 * 10**6 + seed)
    centers = normalize(torch.randn(len(scenario.image_counts), EMBEDDING_SIZE, generator=generator))[subjects]
    difficulty = _sample_difficulty(subjects, generator)[:, None]
    noise, independent_noise = torch.randn(2, len(subjects), EMBEDDING_SIZE, generator=generator)
    correlation = scenario.noise_correlation
    after_noise = correlation * noise + (1 - correlation**2) ** 0.5 * independent_noise
    before_rate, after_rate = scenario.miss_rates
    before_scale = _find_noise_scale(before_rate, scenario.far)
    before = centers + before_scale * difficulty * noise
    if scenario.harm == "noise":
        return before, centers + _find_noise_scale(after_rate, scenario.far) * difficulty * after_noise
    # A pair is accepted at the old rate if both of its images are intact, and at the FAR otherwise.
    intact_fraction = (max(1 - after_rate - scenario.far, 0) / (1 - before_rate - scenario.far)) ** 0.5
    is_intact = torch.rand(len(subjects), 1, generator=generator) < intact_fraction
    return before, is_intact * centers + before_scale * difficulty * after_noise


def _sample_difficulty(subjects, generator):
    """Return each image's factor on the noise. It is log-normal, and partly shared within a subject."""
    subject_terms = 0.15 * torch.randn(int(subjects.max()) + 1, generator=generator)
    image_terms = 0.25 * torch.randn(len(subjects), generator=generator)
    return (subject_terms[subjects] + image_terms).exp() / EMBEDDING_SIZE**0.5


@cache
def _compute_true_threshold(far):
    return float(IMPOSTOR_COSINES.isf(far))


@cache
def _find_noise_scale(miss_rate, far):
    """Return the noise scale at which the population has `miss_rate`, at its threshold for `far`."""
    rank = round(miss_rate * POPULATION_PAIR_COUNT)
    threshold = _compute_true_threshold(far)

    def compute_margin(noise_scale):
        return np.partition(_compute_population_cosines(noise_scale), rank)[rank] - threshold

    return brentq(compute_margin, 0.1, 20, xtol=1e-4)


def _compute_population_cosines(noise_scale):
    """Return the cosines of POPULATION_PAIR_COUNT genuine pairs, each of a different subject."""
    parallel_noise, orthogonal_norms, orthogonal_cosines = _sample_population()
    parallel = 1 + noise_scale * parallel_noise
    orthogonal = noise_scale * orthogonal_norms
    dot_products = parallel.prod(axis=0) + orthogonal.prod(axis=0) * orthogonal_cosines
    return dot_products / np.sqrt((parallel**2 + orthogonal**2).prod(axis=0))


@cache
def _sample_population():
    """Return the noise of each pair's two images, by its parts along the subject's center and orthogonal to it.

    The results are the parallel parts, the norms of the orthogonal parts, and the cosine between those parts.
    """
    subjects = torch.arange(POPULATION_PAIR_COUNT).repeat(2)
    difficulty = _sample_difficulty(subjects, torch.Generator().manual_seed(0)).view(2, -1).numpy()
    rng = np.random.default_rng(0)
    parallel_noise = difficulty * rng.standard_normal(difficulty.shape)
    orthogonal_norms = difficulty * np.sqrt(rng.chisquare(EMBEDDING_SIZE - 1, difficulty.shape))
    orthogonal_cosines = 2 * rng.beta(EMBEDDING_SIZE / 2 - 1, EMBEDDING_SIZE / 2 - 1, POPULATION_PAIR_COUNT) - 1
    return parallel_noise.astype("f4"), orthogonal_norms.astype("f4"), orthogonal_cosines.astype("f4")
