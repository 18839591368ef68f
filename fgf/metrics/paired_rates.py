"""Confidence intervals for the difference and the ratio of two models' error rates on the same pairs.

The bootstrap gives the variances. Its percentiles are not used, because resampling cannot create an error that the
benchmark does not contain, and a few hundred replicates do not reach the levels that a correction for many comparisons
needs. The notation is that of docs/method.md: e is one error's share of the pairs, and V is the variance of the
difference.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import NamedTuple, Self

import torch
from torch import Tensor

from fgf.metrics.bootstrap import ThresholdedScores
from fgf.metrics.intervals import NORMAL_QUANTILE, compute_effective_subject_count, compute_t_quantile

PRIOR_ERROR_COUNT = 0.5  # Jeffreys' prior for a Poisson count.
MIN_HALF_WIDTH_ERRORS = 2.5  # The 97.5% quantile of that prior.
# The Cornish-Fisher shift of a studentized mean's 97.5% quantile, per unit of skewness.
SKEWNESS_COEFFICIENT = (2 * NORMAL_QUANTILE**2 + 1) / 6
MAX_UPPER_BOUND_FACTOR = 100  # An upper bound beyond this multiple of the ratio, or of 1, is reported as unbounded.


class CubeRoot(NamedTuple):
    """The normal distribution of a rate's cube root."""

    mean: float
    std: float

    @classmethod
    def from_gamma(cls, mean: float, variance: float) -> Self:
        """Return Wilson and Hilferty's approximation for a gamma distribution with these moments.

        The approximation fails at shapes below the prior's, so `mean` is raised to reach that shape.
        """
        mean = max(mean, math.sqrt(PRIOR_ERROR_COUNT * variance))
        shape = mean**2 / variance
        return cls(math.cbrt(mean) * (1 - 1 / (9 * shape)), math.cbrt(mean) / (3 * math.sqrt(shape)))


@dataclass(frozen=True)
class PairedErrorRates:
    """Two models' error rates on the same pairs, under the same bootstrap weights."""

    samples: Tensor  # (2, 1 + replicates): the new model's rates, then the old model's.
    pair_count: int
    pairs_per_error: float = 1.0  # The number of pairs that one cause, such as a bad image, fails together.
    subject_count: float = math.inf  # The t quantile has one degree of freedom less.
    skewness: float = 0.0  # Of the new rate minus the old.

    @classmethod
    def from_misses(cls, after: ThresholdedScores, before: ThresholdedScores) -> Self:
        """Return the miss rates. One error is all the genuine pairs of one image."""
        pairs_per_subject = before.scores.count_pairs_per_subject()
        direction_count = len(after.scores.scores) / len(before.scores.scores)  # 2 against another model's gallery.
        extra_misses = after.count_misses_per_subject() / direction_count - before.count_misses_per_subject()
        return cls(
            samples=1 - torch.stack([after.compute_gar(), before.compute_gar()]),
            pair_count=int(pairs_per_subject.sum()),
            pairs_per_error=_estimate_pairs_per_image(pairs_per_subject),
            subject_count=_compute_subject_count(pairs_per_subject),
            skewness=_compute_cluster_skewness(extra_misses),
        )

    @classmethod
    def from_false_accepts(
        cls, after_far: Tensor, before_far: Tensor, impostor_count: int, pairs_per_subject: Tensor
    ) -> Self:
        """Return the false accept rates. `pairs_per_subject` counts genuine pairs.

        An image that resembles another subject matches from one to all of that subject's images, so one error is the
        geometric mean of those two numbers of pairs.
        """
        return cls(
            samples=torch.stack([after_far, before_far]),
            pair_count=impostor_count,
            pairs_per_error=math.sqrt(_estimate_pairs_per_image(pairs_per_subject)),
            subject_count=_compute_subject_count(pairs_per_subject),
        )

    @property
    def after_rate(self) -> float:
        """The new model's point estimate."""
        return float(self.samples[0, 0])

    @property
    def before_rate(self) -> float:
        """The old model's point estimate."""
        return float(self.samples[1, 0])

    def compute_difference_interval(self, comparison_count: int = 1) -> tuple[float, float]:
        """Return the interval of the new rate minus the old, at a level of 1 - 0.05 / `comparison_count`."""
        if not self._has_interval:
            return math.nan, math.nan
        difference = self.after_rate - self.before_rate
        low_quantile, high_quantile = self._compute_quantiles(comparison_count)
        standard_error = math.sqrt(self._difference_variance)
        min_half_width = MIN_HALF_WIDTH_ERRORS * self._unit_rate
        low = difference - max(low_quantile * standard_error, min_half_width)
        high = difference + max(high_quantile * standard_error, min_half_width)
        return max(low, -1.0), min(high, 1.0)

    def compute_ratio_interval(self, comparison_count: int = 1, min_denominator: float = 0.0) -> tuple[float, float]:
        """Return the interval of `compute_error_ratio`, at a level of 1 - 0.05 / `comparison_count`.

        It is Fieller's interval on the cube roots of the rates, cubed. An unbounded upper limit is `math.inf`.
        """
        if not self._has_interval:
            return math.nan, math.nan
        unit_rate = self._unit_rate
        after_variance, before_variance = (value + PRIOR_ERROR_COUNT * unit_rate**2 for value in self._variances[:2])
        after = CubeRoot.from_gamma(self.after_rate + PRIOR_ERROR_COUNT * unit_rate, after_variance)
        before = CubeRoot.from_gamma(self.before_rate + PRIOR_ERROR_COUNT * unit_rate, before_variance)
        covariance = (after_variance + before_variance - self._difference_variance) / 2
        correlation = max(covariance / math.sqrt(after_variance * before_variance), -1.0)

        low_quantile, high_quantile = self._compute_quantiles(comparison_count)
        low = _compute_lower_bound(after, before, correlation, low_quantile)
        inverse_high = _compute_lower_bound(before, after, correlation, high_quantile)
        high = 1 / inverse_high if inverse_high else math.inf
        if min_denominator:  # after / max(before, m) is the smaller of after / before and after / m.
            half_width = compute_t_quantile(self.subject_count, comparison_count) * after.std
            low = min(low, max(after.mean - half_width, 0) ** 3 / min_denominator)
            high = min(high, (after.mean + half_width) ** 3 / min_denominator)

        estimate = float(compute_error_ratio(self.samples[:, 0], min_denominator))
        if high > MAX_UPPER_BOUND_FACTOR * max(estimate, 1):
            high = math.inf
        return min(low, estimate), max(high, estimate)

    def scale_sample_size(self, factor: float) -> Self:
        """Return the rates that `factor` times as many subjects would give, if the point estimates held."""
        estimates = self.samples[:, :1]
        return replace(
            self,
            samples=estimates + (self.samples - estimates) / math.sqrt(factor),
            pair_count=round(factor * self.pair_count),
            subject_count=factor * self.subject_count,
            skewness=self.skewness / math.sqrt(factor),
        )

    @property
    def _unit_rate(self) -> float:
        """e: the rate that one error amounts to."""
        return self.pairs_per_error / self.pair_count

    @property
    def _has_interval(self) -> bool:
        return not math.isnan(sum(self._variances))

    @cached_property
    def _variances(self) -> list[float]:
        """The replicates' mean squared distances from the point estimates: the new rate, the old, and the difference.

        A replicate without pairs is ignored. Distances from the replicates' own mean would be too small where one
        subject has most of the pairs, because half of the replicates then stay at that subject's rate.
        """
        deviations = self.samples[:, 1:] - self.samples[:, :1]
        return torch.cat([deviations, deviations.diff(dim=0)]).square().nanmean(dim=1).tolist()

    @property
    def _difference_variance(self) -> float:
        """V: the bootstrap's variance plus that of one more pair, and at least the variance of one error."""
        return max(self._variances[2] + 1 / self.pair_count**2, self._unit_rate**2)

    def _compute_quantiles(self, comparison_count: int) -> tuple[float, float]:
        """Return the number of standard errors to the lower bound, and to the upper. Skewness only widens."""
        quantile = compute_t_quantile(self.subject_count, comparison_count)
        shift = SKEWNESS_COEFFICIENT * self.skewness
        return quantile + max(-shift, 0), quantile + max(shift, 0)


def average_error_rates(seed_rates: Sequence[PairedErrorRates]) -> PairedErrorRates:
    """Return the mean over training seeds, replicate by replicate."""
    mean_samples = torch.stack([rates.samples for rates in seed_rates]).mean(dim=0)
    return replace(seed_rates[0], samples=mean_samples, skewness=fmean(rates.skewness for rates in seed_rates))


def compute_error_ratio(rates: Tensor, min_denominator: float = 0.0) -> Tensor:
    """Return `rates[0] / max(rates[1], min_denominator)`, where 0 / 0 counts as 1."""
    denominator = rates[1].clamp(min=min_denominator)
    return (rates[0] / denominator).masked_fill(rates[0] == denominator, 1)


def _compute_lower_bound(numerator: CubeRoot, denominator: CubeRoot, correlation: float, quantile: float) -> float:
    """Return r^3 for the least r >= 0 at which numerator - r x denominator is `quantile` standard errors above 0.

    That is a root of a r^2 - 2 b r + c. The result is 0 if the numerator itself is not so far above 0.
    """
    a = denominator.mean**2 - (quantile * denominator.std) ** 2
    b = numerator.mean * denominator.mean - quantile**2 * correlation * numerator.std * denominator.std
    c = numerator.mean**2 - (quantile * numerator.std) ** 2
    if c <= 0:
        return 0.0
    return (c / (b + math.sqrt(max(b**2 - a * c, 0)))) ** 3


def _compute_cluster_skewness(extra_misses: Tensor) -> float:
    """Return (sum of d_i^3 - d_i) / (sum of d_i^2)^1.5, where subject i has d_i more misses under the new model.

    A few subjects that each lose several pairs indicate that others like them were missed by chance. A single pair adds
    nothing, because V already allows for one more.
    """
    return float((extra_misses**3 - extra_misses).sum() / extra_misses.square().sum().clamp(min=1) ** 1.5)


def _estimate_pairs_per_image(pairs_per_subject: Tensor) -> float:
    """Return the number of genuine pairs that an image is part of, averaged over the genuine pairs.

    A subject with n images has c = n (n - 1) / 2 pairs. Solving for n - 1 also serves a score file, without images.
    """
    counts = pairs_per_subject.double()
    pairs_per_image = (2 * counts + 0.25).sqrt() - 0.5
    return float((counts * pairs_per_image).sum() / counts.sum())


def _compute_subject_count(pairs_per_subject: Tensor) -> float:
    """Return the geometric mean of the number of subjects with pairs and of their effective number.

    The effective number alone is too low, because replicates that drop a large subject already add to the variance.
    """
    return math.sqrt(int(pairs_per_subject.count_nonzero()) * compute_effective_subject_count(pairs_per_subject))
