"""95% confidence intervals from bootstrap samples. Each is (NaN, NaN) without replicates or without an estimate."""

import math

import torch
from torch import Tensor

NORMAL_QUANTILE = 1.959964  # At 97.5%.


def compute_percentile_interval(samples: Tensor) -> tuple[float, float]:
    """Return the 2.5th and 97.5th percentiles of the replicates in `samples`, ignoring NaN."""
    if len(samples) == 1 or samples[0].isnan():
        return math.nan, math.nan
    low, high = samples[1:].nanquantile(samples.new_tensor([0.025, 0.975])).tolist()
    return low, high


def compute_effective_subject_count(pairs_per_subject: Tensor) -> float:
    """Return Kish's effective sample size S = (sum of c_i)^2 / (sum of c_i^2), where subject i has c_i pairs.

    It is less than the number of subjects when a few of them have most of the pairs.
    """
    counts = pairs_per_subject.double()
    return float(counts.sum() ** 2 / (counts**2).sum())


def compute_gar_interval(gar_samples: Tensor, pairs_per_subject: Tensor) -> tuple[float, float]:
    """Return the union of the percentile interval and a Wilson interval with a t quantile.

    The percentile interval alone is too narrow when there are few subjects, or none of them has an error. The Wilson
    interval's sample size n follows from the bootstrap variance, plus the variance that one more subject of typical
    weight would add if it differed from the others:

        p = (S x GAR + 1/2) / (S + 1)
        n = min(p (1 - p) / (bootstrap variance + 1 / (2 S)^2), genuine pairs)
    """
    low, high = compute_percentile_interval(gar_samples)
    if math.isnan(low):
        return low, high
    gar = float(gar_samples[0])
    replicates = gar_samples[1:][~gar_samples[1:].isnan()]
    subject_count = compute_effective_subject_count(pairs_per_subject)
    shrunk_gar = (gar * subject_count + 0.5) / (subject_count + 1)
    variance = float(replicates.var(correction=0)) + (0.5 / subject_count) ** 2
    sample_size = min(shrunk_gar * (1 - shrunk_gar) / variance, float(pairs_per_subject.sum()))
    wilson_low, wilson_high = _compute_wilson_interval(gar, sample_size, compute_t_quantile(subject_count))
    return max(min(low, wilson_low), 0.0), min(max(high, wilson_high), 1.0)


def compute_rare_rate_interval(rate_samples: Tensor, trial_count: int) -> tuple[float, float]:
    """Return the union of the percentile interval and the Clopper-Pearson interval, which holds for few errors."""
    from scipy.special import betaincinv

    low, high = compute_percentile_interval(rate_samples)
    if math.isnan(low):
        return low, high
    error_count = round(float(rate_samples[0]) * trial_count)
    success_count = trial_count - error_count
    exact_low = betaincinv(error_count, success_count + 1, 0.025) if error_count else 0.0
    exact_high = betaincinv(error_count + 1, success_count, 0.975) if success_count > 0 else 1.0
    return min(low, float(exact_low)), max(high, float(exact_high))


def compute_paired_interval(
    samples: Tensor, effective_subject_count: float, comparison_count: int = 1
) -> tuple[float, float]:
    """Return a contrast's interval: the percentile interval, scaled about its median by t / 1.96.

    The quantile t is corrected for `comparison_count`. The result always contains a finite point estimate.
    """
    low, high = compute_percentile_interval(samples)
    if math.isnan(low):
        return low, high
    median = float(samples[1:].nanmedian())
    scale = compute_t_quantile(effective_subject_count, comparison_count) / NORMAL_QUANTILE
    low = median - scale * (median - low)
    high = median + scale * (high - median)
    estimate = float(samples[0]) if samples[0].isfinite() else median
    return min(low, estimate), max(high, estimate)


def sample_prior_errors(difference_samples: Tensor, unit_error_rate: float) -> tuple[Tensor, Tensor]:
    """Return bootstrap samples of an extra error rate for each of two models. The point estimates are 0.

    Resampling cannot create an error that the benchmark does not contain, so it underestimates the variance when two
    models seldom disagree. Each model therefore gets Gamma(1/2) extra errors in each replicate (Jeffreys' prior),
    scaled by e^2 / (e^2 + v). Here e is `unit_error_rate`, the rate that one error amounts to, and v is the variance
    of `difference_samples`, the difference between the two models' rates.
    """
    generator = torch.Generator().manual_seed(0)
    normal_samples = torch.randn(2, len(difference_samples), generator=generator, dtype=torch.float64)
    errors = normal_samples.square() / 2  # Gamma(1/2)
    errors[:, 0] = 0
    variance = float((difference_samples - difference_samples.nanmean()).square().nanmean().nan_to_num())
    errors *= unit_error_rate**3 / (unit_error_rate**2 + variance)
    return errors[0].to(difference_samples.device), errors[1].to(difference_samples.device)


def compute_t_quantile(subject_count: float, comparison_count: int = 1) -> float:
    """Return Student's t at 1 - 0.025 / `comparison_count`, with max(`subject_count` - 1, 1) degrees of freedom."""
    from scipy.special import stdtrit

    return float(stdtrit(max(subject_count - 1, 1), 1 - 0.025 / comparison_count))


def _compute_wilson_interval(rate: float, sample_size: float, quantile: float) -> tuple[float, float]:
    denominator = 1 + quantile**2 / sample_size
    center = (rate + quantile**2 / (2 * sample_size)) / denominator
    variance = rate * (1 - rate) / sample_size + quantile**2 / (4 * sample_size**2)
    half_width = quantile * math.sqrt(variance) / denominator
    return center - half_width, center + half_width
