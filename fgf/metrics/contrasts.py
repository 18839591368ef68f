"""Differences and ratios of two models' rates, with their paired confidence intervals and findings."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor

from fgf.metrics.bootstrap import SortedWeightedScores, ThresholdedScores
from fgf.metrics.intervals import compute_effective_subject_count, compute_paired_interval, sample_prior_errors
from fgf.metrics.paired_rates import PairedErrorRates, average_error_rates, compute_error_ratio

MATCHED_MARGIN = 0.02  # Matching two models' strength leaves a bias of about this much GAR.
NEGLIGIBLE_RATIO_RANGE = (0.9, 1.1)
# A ratio is informative if its denominator amounts to at least this many errors, and its upper bound is at most this.
MIN_DENOMINATOR_COUNT = 5
MAX_INFORMATIVE_RATIO = 1000


@dataclass(frozen=True)
class Contrast:
    """A difference of two rates. Its finding is positive or negative if its interval excludes 0."""

    bootstrap_samples: Tensor
    effective_subject_count: float = math.inf
    decline_reason: str | None = None  # Why the contrast cannot be computed.
    has_identical_scores: bool = False  # If so, the estimate is exact.
    comparison_count: int = 1  # The finding is corrected for this many comparisons.

    @classmethod
    def create_declined(cls, template: Tensor, reason: str) -> Self:
        """Return a declined contrast whose samples are NaN, with the shape and device of `template`."""
        return cls(torch.full_like(template, torch.nan, dtype=torch.float64), decline_reason=reason)

    @property
    def estimate(self) -> float:
        """The point estimate."""
        return float(self.bootstrap_samples[0])

    @cached_property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval, which is not corrected for `comparison_count`."""
        return (self.estimate, self.estimate) if self.has_identical_scores else self._compute_interval(1)

    @cached_property
    def finding(self) -> str:
        """The conclusion that the interval supports, as in the `finding` column of the result tables."""
        if self.decline_reason:
            return "declined"
        if self.has_identical_scores:
            return "negligible"
        return self._classify_interval(*self._compute_interval(self.comparison_count))

    def correct_for_multiplicity(self, comparison_count: int) -> Self:
        """Return this contrast with a Bonferroni correction of its finding. Its `interval` remains at 95%."""
        return replace(self, comparison_count=max(comparison_count, 1))

    def mark_identical(self, has_identical_scores: bool) -> Self:
        """Return this contrast, which is exact and negligible if its two models have identical scores."""
        return replace(self, has_identical_scores=has_identical_scores and not self.decline_reason)

    def _average(self, contrasts: Sequence[Self]) -> Self:
        """Return this contrast with the mean of the samples of `contrasts`."""
        mean_samples = torch.stack([contrast.bootstrap_samples for contrast in contrasts]).mean(dim=0)
        return replace(self, bootstrap_samples=mean_samples)

    def _compute_interval(self, comparison_count: int) -> tuple[float, float]:
        low, high = compute_paired_interval(self.bootstrap_samples, self.effective_subject_count, comparison_count)
        return max(low, -1.0), min(high, 1.0)

    def _classify_interval(self, low: float, high: float) -> str:
        if low > 0:
            return "positive"
        if high < 0:
            return "negative"
        return "inconclusive"


class MatchedContrast(Contrast):
    """A difference of two advantages (see `forgetting.py`). It is positive or negative only beyond MATCHED_MARGIN."""

    @classmethod
    def from_gars(cls, first_gar: Tensor, second_gar: Tensor, genuine_scores: SortedWeightedScores) -> Self:
        """Return `first_gar - second_gar`, from bootstrap samples of two GARs on the pairs of `genuine_scores`."""
        difference = first_gar - second_gar
        unit_miss_rate = genuine_scores.compute_pairs_per_image() / len(genuine_scores.scores)  # One bad image.
        first_prior, second_prior = sample_prior_errors(difference, unit_miss_rate)
        subject_count = compute_effective_subject_count(genuine_scores.count_pairs_per_subject())
        return cls(difference + (first_prior - second_prior), subject_count)

    def _classify_interval(self, low: float, high: float) -> str:
        if low >= -MATCHED_MARGIN and high <= MATCHED_MARGIN:
            return "negligible"
        if low > MATCHED_MARGIN:
            return "positive"
        if high < -MATCHED_MARGIN:
            return "negative"
        return "inconclusive"


@dataclass(frozen=True, kw_only=True)
class ErrorRateContrast(Contrast, ABC):
    """A contrast of two models' error rates on the same pairs. Its interval comes from `paired_rates.py`."""

    bootstrap_samples: Tensor = field(init=False)
    error_rates: PairedErrorRates

    def __post_init__(self) -> None:
        object.__setattr__(self, "bootstrap_samples", self._compute_samples())

    @classmethod
    def from_misses(cls, after: ThresholdedScores, before: ThresholdedScores) -> Self:
        """Return the contrast of two models' misses on the same genuine pairs."""
        return cls(error_rates=PairedErrorRates.from_misses(after, before))

    @classmethod
    def create_declined(cls, template: Tensor, reason: str) -> Self:
        """Return a declined contrast whose samples are NaN, with the shape and device of `template`."""
        samples = template.new_full((2, len(template)), torch.nan, dtype=torch.float64)
        return cls(error_rates=PairedErrorRates(samples, pair_count=0), decline_reason=reason)

    @abstractmethod
    def _compute_samples(self) -> Tensor:
        """Return bootstrap samples of the contrast, from `error_rates`."""

    def _average(self, contrasts: Sequence[Self]) -> Self:
        """Return the contrast of the mean error rates, which stays finite if one seed has no error."""
        return replace(self, error_rates=average_error_rates([contrast.error_rates for contrast in contrasts]))


class GarChange(ErrorRateContrast):
    """The new model's GAR minus the old model's."""

    def _compute_samples(self) -> Tensor:
        after_miss_rate, before_miss_rate = self.error_rates.samples
        return before_miss_rate - after_miss_rate

    def _compute_interval(self, comparison_count: int) -> tuple[float, float]:
        low_miss_change, high_miss_change = self.error_rates.compute_difference_interval(comparison_count)
        return -high_miss_change, -low_miss_change


@dataclass(frozen=True, kw_only=True)
class RatioContrast(ErrorRateContrast):
    """The new model's error rate over the larger of the old model's and `target_far`. 0 / 0 counts as 1."""

    target_far: float = 0.0

    @classmethod
    def from_false_accept_rates(
        cls,
        after_far: Tensor,
        before_far: Tensor,
        impostor_count: int,
        genuine_scores: SortedWeightedScores,
        target_far: float = 0.0,
    ) -> Self:
        """Return the false accept ratio, from bootstrap samples of two FARs on `impostor_count` pairs.

        `genuine_scores` holds the genuine pairs of the same subjects.
        """
        pairs_per_subject = genuine_scores.count_pairs_per_subject()
        error_rates = PairedErrorRates.from_false_accepts(after_far, before_far, impostor_count, pairs_per_subject)
        return cls(error_rates=error_rates, target_far=target_far)

    @property
    def before_rate(self) -> float:
        """The old model's error rate."""
        return self.error_rates.before_rate

    @property
    def after_rate(self) -> float:
        """The new model's error rate."""
        return self.error_rates.after_rate

    @property
    def pair_count(self) -> int:
        """The number of pairs on which the errors are counted."""
        return self.error_rates.pair_count

    @property
    def before_count(self) -> float:
        """The old model's number of errors. A mean over seeds may have a fractional part."""
        return round(self.before_rate * self.pair_count, 2)

    @property
    def after_count(self) -> float:
        """The new model's number of errors. A mean over seeds or over both directions of a pair may be fractional."""
        return round(self.after_rate * self.pair_count, 2)

    @property
    def has_few_errors(self) -> bool:
        """Whether the errors are too few for the estimate or the bounds to be informative."""
        denominator_count = max(self.before_count, self.target_far * self.pair_count)
        has_no_upper_bound = self.interval[1] > MAX_INFORMATIVE_RATIO
        return denominator_count < MIN_DENOMINATOR_COUNT or self.after_count == 0 or has_no_upper_bound

    def _compute_samples(self) -> Tensor:
        return compute_error_ratio(self.error_rates.samples, self.target_far)

    def _compute_interval(self, comparison_count: int) -> tuple[float, float]:
        return self.error_rates.compute_ratio_interval(comparison_count, self.target_far)

    def _classify_interval(self, low: float, high: float) -> str:
        min_negligible, max_negligible = NEGLIGIBLE_RATIO_RANGE
        if low >= min_negligible and high <= max_negligible:
            return "negligible"
        if low > 1:
            return "worse"
        # A ratio below 1 may be due to `target_far` alone, so "better" compares with the old model's own rate.
        _, high_without_target = self.error_rates.compute_ratio_interval(self.comparison_count)
        if high_without_target < 1:
            return "better"
        if self.before_rate < self.target_far and high <= max_negligible:
            return "negligible"
        return "inconclusive"


def pool_contrasts[ContrastType: Contrast](contrasts: Sequence[ContrastType]) -> ContrastType:
    """Return the mean of one contrast over training seeds. It is declined if any of `contrasts` is.

    All seeds share their bootstrap weights, so the mean is taken replicate by replicate.
    """
    decline_reason = next((contrast.decline_reason for contrast in contrasts if contrast.decline_reason), None)
    pooled = replace(contrasts[0]._average(contrasts), decline_reason=decline_reason)
    return pooled.mark_identical(all(contrast.has_identical_scores for contrast in contrasts))
