"""Findings, and pooling over seeds."""

import pytest
import torch

from fgf.metrics.contrasts import Contrast, MatchedContrast, pool_contrasts


@pytest.mark.parametrize(
    ("low", "high", "finding"),
    [(0.03, 0.1, "positive"), (-0.1, -0.03, "negative"), (-0.01, 0.01, "negligible"), (0.01, 0.1, "inconclusive")],
)
def test_matched_finding_compares_the_interval_with_the_margin(low, high, finding):
    estimate = (low + high) / 2
    replicates = [low, high] * 50
    assert MatchedContrast(torch.tensor([estimate, *replicates])).finding == finding


def test_seeds_are_averaged_replicate_by_replicate():
    deviations = torch.tensor([0.0, -0.5, 0.5])
    pooled = pool_contrasts([Contrast(0.1 + deviations), Contrast(0.1 - deviations)])
    assert pooled.interval == pytest.approx((0.1, 0.1))
