"""Smoothed error rates, against counted ones."""

import pytest
import torch
from torch.nn.functional import normalize

import fgf
from fgf.metrics.smoothed import SmoothedScores, compute_miss_rates

SUBJECT_COUNT = 200
IMAGE_COUNT = 2000
EMBEDDING_SIZE = 128


def test_smoothed_miss_ratio_approximates_the_counted_ratio():
    generator = torch.Generator().manual_seed(0)
    subjects = torch.arange(IMAGE_COUNT) // (IMAGE_COUNT // SUBJECT_COUNT)
    noise_scales = 0.4 + torch.rand(IMAGE_COUNT, 1, generator=generator)  # Real images vary in quality.
    centers = torch.randn(SUBJECT_COUNT, EMBEDDING_SIZE, generator=generator)
    features = centers[subjects] + noise_scales * torch.randn(IMAGE_COUNT, EMBEDDING_SIZE, generator=generator)
    before = normalize(features)
    after = normalize(features + 0.3 * torch.randn(IMAGE_COUNT, EMBEDDING_SIZE, generator=generator))

    def count_miss_rate(embeddings):
        return 1 - float(fgf.gar_at_far(embeddings, subjects, 1e-5))

    before_rate, after_rate = compute_miss_rates(
        SmoothedScores.from_embeddings(before, before, subjects), SmoothedScores.from_embeddings(after, after, subjects)
    )
    assert after_rate > 1.1 * before_rate
    assert after_rate / before_rate == pytest.approx(count_miss_rate(after) / count_miss_rate(before), rel=0.15)
