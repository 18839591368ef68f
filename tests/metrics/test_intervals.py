"""Confidence intervals, and short versions of the calibration benchmarks."""

import pytest
import torch

from fgf.metrics.intervals import compute_gar_interval
from testbed import calibration
from testbed.simulation import SCENARIOS


def test_interval_of_a_perfect_gar_has_positive_width():
    low, high = compute_gar_interval(torch.ones(101, dtype=torch.float64), torch.full((20,), 10))
    assert 0.8 < low < 0.95
    assert high == 1


@pytest.mark.parametrize(
    ("scenario", "min_power"),
    [("Groups equally hard", 0.9), ("OLD harder", 0.9), ("Near the ceiling, 20 + 20 subjects", 0.4)],
)
def test_gar_intervals_and_acquired_findings_are_calibrated(scenario, min_power):
    """benchmarks/calibration.py is the full run. These bounds allow for the small number of trials."""
    trial_count = 40
    true_gars = calibration.estimate_true_gars(SCENARIOS[scenario], trial_count=50)
    counts = calibration.run_simulated_trials(SCENARIOS[scenario], trial_count, true_gars)
    assert min(counts["fgf", subset, far] for subset, far in true_gars) >= 0.85 * trial_count
    assert counts["false_finding"] <= 0.1 * trial_count
    assert counts["declined"] == 0
    assert counts["true_finding"] >= min_power * trial_count
