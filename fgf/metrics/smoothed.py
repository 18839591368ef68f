"""Smoothed error rates, in which each pair counts by a sigmoid of its distance from the threshold.

A validation set has a few dozen errors, whose count cannot resolve an increase of 5%. The scores around them can, so
hyperparameter searches use these rates.
"""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

RELATIVE_WIDTH = 0.3  # The sigmoid's width, in standard deviations of the impostor scores.
# A model's threshold gives TARGET_FALSE_ACCEPTS false accepts, or a FAR of MAX_FAR if that is stricter.
TARGET_FALSE_ACCEPTS = 20
MAX_FAR = 0.01
MAX_IMPOSTOR_SCORES = 20_000  # Only the highest are kept. The others are too far below the threshold to contribute.
BISECTION_STEPS = 30


@dataclass(frozen=True)
class SmoothedScores:
    """One model's scores on a validation set, with the sigmoid width and the threshold that they determine."""

    genuine_scores: Tensor
    impostor_scores: Tensor
    width: float
    threshold: float

    @classmethod
    def from_embeddings(cls, probes: Tensor, gallery: Tensor, subjects: Tensor) -> Self:
        """Score every pair in both directions. `probes` and `gallery` are unit embeddings of the same images."""
        scores = probes @ gallery.T
        is_same_subject = subjects[:, None] == subjects
        impostor_scores = scores[~is_same_subject]
        genuine_scores = scores[is_same_subject.fill_diagonal_(False)].double()
        highest_scores = impostor_scores.topk(min(MAX_IMPOSTOR_SCORES, len(impostor_scores))).values.double()
        threshold_rank = min(2 * TARGET_FALSE_ACCEPTS, int(MAX_FAR * len(impostor_scores)))  # 2 directions.
        width = max(RELATIVE_WIDTH * float(impostor_scores.std()), 1e-9)
        return cls(genuine_scores, highest_scores, width, float(highest_scores[threshold_rank]))

    def compute_miss_rate(self, threshold: float, width: float) -> float:
        """Return the mean of sigmoid((`threshold` - score) / `width`) over the genuine pairs, and at least 1e-12."""
        return float(torch.sigmoid((threshold - self.genuine_scores) / width).mean().clamp(min=1e-12))

    def count_false_accepts(self, threshold: float, width: float) -> float:
        """Return the sum of sigmoid((score - `threshold`) / `width`) over the impostor pairs."""
        return float(torch.sigmoid((self.impostor_scores - threshold) / width).sum())

    def find_threshold(self, false_accept_count: float, width: float) -> float:
        """Return the threshold that gives the smoothed `false_accept_count`, by bisection."""
        low, high = -1.0, 2.0
        for _ in range(BISECTION_STEPS):
            middle = (low + high) / 2
            if self.count_false_accepts(middle, width) > false_accept_count:
                low = middle
            else:
                high = middle
        return high


def compute_miss_rates(before: SmoothedScores, after: SmoothedScores) -> tuple[float, float]:
    """Return the miss rates of `before` and `after`, each at the threshold that gives the false accepts of `before`."""
    width = before.width
    false_accept_count = before.count_false_accepts(before.threshold, width)
    before_rate = before.compute_miss_rate(before.find_threshold(false_accept_count, width), width)
    after_rate = after.compute_miss_rate(after.find_threshold(false_accept_count, width), width)
    return before_rate, after_rate


def compute_false_accept_ratio(before: SmoothedScores, after: SmoothedScores) -> float:
    """Return the false accepts of `after` over those of `before`, both at the threshold of `before`."""
    after_count = after.count_false_accepts(before.threshold, before.width)
    before_count = before.count_false_accepts(before.threshold, before.width)
    return after_count / before_count


def compute_deployed_miss_ratio(before: SmoothedScores, after: SmoothedScores) -> float:
    """Return the miss rate of `after` over that of `before`, both at the threshold of `before`."""
    after_rate = after.compute_miss_rate(before.threshold, before.width)
    before_rate = before.compute_miss_rate(before.threshold, before.width)
    return after_rate / before_rate
