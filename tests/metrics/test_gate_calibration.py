"""A short version of benchmarks/gate.py, with bounds that allow for the noise of 20 trials."""

import pytest

from testbed.gate import CONTRAST_NAMES, GateScenario, calibrate_gate

TRIAL_COUNT = 20


@pytest.mark.parametrize(
    ("scenario", "min_pass_rate", "max_pass_rate"),
    [
        (GateScenario((5,) * 20, 1, miss_ratio=100, false_accept_ratio=100, expected_false_accept_count=1), 0, 0),
        (GateScenario((50,) + (3,) * 29, 300, miss_ratio=1.26, harm="random_images"), 0, 0.1),
        (GateScenario((5,) * 40, 100), 0.8, 1),
    ],
    ids=["few errors", "skewed image counts", "equal models"],
)
def test_gate_intervals_and_outcomes_are_calibrated(scenario, min_pass_rate, max_pass_rate):
    fractions = calibrate_gate(scenario, TRIAL_COUNT)
    assert min(fractions[name] for name in CONTRAST_NAMES) >= 0.85
    assert min_pass_rate <= fractions["pass"] <= max_pass_rate
