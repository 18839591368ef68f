"""Intervals of error ratios and differences, against exact results for independent pairs."""

import math
from dataclasses import replace

import pytest
import torch
from scipy.stats import f as f_distribution

from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.contrasts import GarChange, RatioContrast, pool_contrasts
from fgf.metrics.noninferiority import classify_ratio, combine_outcomes, estimate_required_subject_factor
from fgf.metrics.paired_rates import PairedErrorRates

PAIR_COUNT = 4000
WEIGHTS = sample_subject_weights(PAIR_COUNT, 1000).double()


def create_ratio(before_only=0, after_only=0, shared=0, target_far=0.0):
    """Return the ratio on independent pairs, from the numbers that fail under either model alone and under both."""
    before_weight, after_weight, shared_weight, _ = (
        rows.sum(dim=0) for rows in WEIGHTS.tensor_split(torch.tensor([before_only, after_only, shared]).cumsum(0))
    )
    samples = (torch.stack([after_weight, before_weight]) + shared_weight) / WEIGHTS.sum(dim=0)
    return RatioContrast(error_rates=PairedErrorRates(samples, PAIR_COUNT), target_far=target_far)


@pytest.mark.parametrize(("before_count", "after_count"), [(0, 120), (1, 100), (5, 20), (3, 0), (60, 40)])
def test_ratio_bounds_are_close_to_jeffreys_bounds_for_two_poisson_counts(before_count, after_count):
    posterior = f_distribution(2 * after_count + 1, 2 * before_count + 1)
    expected_low, expected_high = posterior.ppf([0.025, 0.975]) * (after_count + 0.5) / (before_count + 0.5)
    low, high = create_ratio(before_count, after_count).interval
    assert low == pytest.approx(expected_low, rel=0.1, abs=0.001)
    assert high == (pytest.approx(expected_high, rel=0.25) if before_count else math.inf)


def test_ratio_without_errors_is_unbounded_and_undecided():
    ratio = create_ratio()
    assert ratio.estimate == 1
    assert ratio.interval == (0, math.inf)
    assert classify_ratio(ratio, 1.25) == "insufficient_data"
    assert math.isnan(estimate_required_subject_factor(ratio, 1.25))


@pytest.mark.parametrize(
    ("before_count", "after_count", "expected"), [(0, 3, True), (4, 50, True), (50, 0, True), (10, 12, False)]
)
def test_few_errors_are_flagged_and_counted(before_count, after_count, expected):
    ratio = create_ratio(before_count, after_count)
    assert (ratio.before_count, ratio.after_count, ratio.pair_count) == (before_count, after_count, PAIR_COUNT)
    assert ratio.has_few_errors == expected


def test_change_after_one_lost_pair_allows_for_a_true_mean_of_four():
    """A Poisson count with a mean of 4 is at most 1 in 9% of the samples."""
    low, high = GarChange(error_rates=create_ratio(after_only=1).error_rates).interval
    assert -6 < low * PAIR_COUNT < -3.5
    assert high > 0


@pytest.mark.parametrize(
    ("before_only", "after_only", "estimate", "finding"),
    [(0, 10, 0.1, "negligible"), (50, 10, 0.1, "better"), (10, 100, 1, "inconclusive"), (10, 200, 2, "worse")],
)
def test_target_far_is_the_least_denominator_and_alone_is_not_better(before_only, after_only, estimate, finding):
    ratio = create_ratio(before_only, after_only, target_far=100 / PAIR_COUNT)
    assert ratio.estimate == pytest.approx(estimate)
    assert ratio.finding == finding


@pytest.mark.parametrize(("after_only", "corrected_finding"), [(7, "inconclusive"), (20, "worse")])
def test_correction_for_many_comparisons_changes_the_finding_and_not_the_interval(after_only, corrected_finding):
    """The sign test's p-values are 2^-6 and 2^-19, and the corrected level is about 2^-13."""
    ratio = create_ratio(after_only=after_only)
    corrected = ratio.correct_for_multiplicity(500)
    assert (ratio.finding, corrected.finding) == ("worse", corrected_finding)
    assert corrected.interval == ratio.interval


def test_pooled_ratio_is_the_ratio_of_the_mean_rates_even_if_a_seed_has_no_errors():
    pooled = pool_contrasts([create_ratio(before_only=20), create_ratio(after_only=40, shared=20)])
    assert (pooled.before_count, pooled.after_count) == (20, 30)
    assert pooled.estimate == pytest.approx(1.5)
    assert 0 < pooled.interval[0] < pooled.interval[1] < math.inf


@pytest.mark.parametrize(
    ("counts", "outcome", "outcome_if_worse_is_accepted"),
    [
        ((5, 5, 200), "pass", "pass"),
        ((0, 30, 200), "fail", "pass"),
        ((0, 100, 200), "fail", "fail"),
        ((10, 10, 10), "insufficient_data", "insufficient_data"),
    ],
)
def test_ratio_passes_only_if_its_upper_bound_is_within_the_tolerance(counts, outcome, outcome_if_worse_is_accepted):
    ratio = create_ratio(*counts)
    assert classify_ratio(ratio, 1.25) == outcome
    assert classify_ratio(ratio, 1.25, accepts_worse=True) == outcome_if_worse_is_accepted


def test_ratio_without_an_interval_is_insufficient_data():
    ratio = create_ratio(shared=200)
    without_replicates = RatioContrast(error_rates=replace(ratio.error_rates, samples=ratio.error_rates.samples[:, :1]))
    for undecided in (without_replicates, RatioContrast.create_declined(WEIGHTS[0], "no pairs")):
        assert classify_ratio(undecided, 1.25) == "insufficient_data"
        assert math.isnan(estimate_required_subject_factor(undecided, 1.25))


@pytest.mark.parametrize(
    ("outcomes", "expected"),
    [
        (["pass", "pass"], "pass"),
        (["pass", "insufficient_data"], "insufficient_data"),
        (["insufficient_data", "fail", "pass"], "fail"),
        ([], "insufficient_data"),
    ],
)
def test_combined_outcome_is_the_worst_one(outcomes, expected):
    assert combine_outcomes(outcomes) == expected


@pytest.mark.parametrize(("counts", "outcome"), [((10, 10, 20), "pass"), ((5, 10, 5), "fail")])
def test_required_subject_factor_decides_a_benchmark_with_that_many_times_the_errors(counts, outcome):
    factor = estimate_required_subject_factor(create_ratio(*counts), 1.25)
    smaller, larger = (create_ratio(*(round(margin * factor * count) for count in counts)) for margin in (0.7, 1.4))
    assert (classify_ratio(smaller, 1.25), classify_ratio(larger, 1.25)) == ("insufficient_data", outcome)
    assert math.isnan(estimate_required_subject_factor(larger, 1.25))
