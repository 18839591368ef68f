import pytest
import torch

from testbed import verdicts


@pytest.mark.parametrize(("gar", "subject_count"), [(0.75, 8), (0.95, 100)])
def test_contrast_intervals_and_findings_are_calibrated(gar, subject_count):
    """A short version of benchmarks/verdicts.py, with bounds that allow for the noise of 30 trials."""
    torch.manual_seed(0)
    population = verdicts.simulate_population(gar, subject_count, population_size=2000)
    _, rates = verdicts.calibrate_contrasts(*population, subject_count, trial_count=30)
    assert min(rates[name] for name in verdicts.CONTRAST_NAMES if name in rates) >= 0.85
    assert max(rates[name] for name in verdicts.FINDING_NAMES if name.startswith("false")) <= 0.1
