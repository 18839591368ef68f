"""The code paths for benchmarks with many impostor pairs agree with those for small benchmarks."""

from unittest.mock import Mock

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from fgf.metrics import curves, scorers
from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.pairs import OVERALL_PROTOCOL, Pairing
from fgf.metrics.scorers import EmbeddingScorer


@given(seed=st.integers(0, 10**6), has_ties=st.booleans(), has_gallery=st.booleans(), far=st.sampled_from([0.02, 0.3]))
def test_long_list_pairing_gives_the_same_bootstrap_samples_as_a_short_list(seed, has_ties, has_gallery, far):
    rng = np.random.default_rng(seed)
    subjects = torch.arange(30) % 6
    pairs = torch.from_numpy(rng.integers(0, 30, (200, 2)))
    is_genuine = subjects[pairs[:, 0]] == subjects[pairs[:, 1]]
    embeddings = rng.choice([-1.0, 1], (2, 30, 4)) if has_ties else rng.normal(size=(2, 30, 5))
    probes = torch.from_numpy(embeddings[0])
    gallery = torch.from_numpy(embeddings[1]) if has_gallery else None
    weights = sample_subject_weights(6, 5, seed)
    short_list = EmbeddingScorer(probes, Pairing.from_list(subjects, pairs, is_genuine), weights, gallery)
    long_pairing = Pairing.from_long_list(subjects, pairs[is_genuine], pairs[~is_genuine])
    long_list = EmbeddingScorer(probes, long_pairing, weights, gallery)

    for subject_mask in (None, torch.arange(6) > 0):
        actual = long_list.compute_rate(OVERALL_PROTOCOL, far, subject_mask).gar
        expected = short_list.compute_rate(OVERALL_PROTOCOL, far, subject_mask).gar
        torch.testing.assert_close(actual, expected, equal_nan=True)
    actual_fars = long_list.compute_far_at(OVERALL_PROTOCOL, 0.5)
    torch.testing.assert_close(actual_fars, short_list.compute_far_at(OVERALL_PROTOCOL, 0.5), equal_nan=True)


@pytest.mark.parametrize("noise", [0.5, 1.5])
def test_subsampling_impostors_keeps_the_point_estimates_exact(noise, monkeypatch):
    subjects = torch.arange(3000) // 5
    generator = torch.Generator().manual_seed(0)
    centers = torch.randn(600, 32, generator=generator)
    embeddings = centers[subjects] + noise * torch.randn(3000, 32, generator=generator)

    def compute_rate_and_curve():
        scorer = EmbeddingScorer(embeddings, Pairing.from_subjects(subjects), sample_subject_weights(600, 200))
        return scorer.compute_rate(OVERALL_PROTOCOL, 0.01), curves.compute_roc_curves(scorer)[OVERALL_PROTOCOL]

    expected, expected_curve = compute_rate_and_curve()
    monkeypatch.setattr(scorers, "MAX_SORTED_PAIRS", 25_000)
    monkeypatch.setattr(curves, "MAX_EXACT_CROSS_PAIRS", 0)
    actual, actual_curve = compute_rate_and_curve()
    assert (actual.gar[0], actual.threshold[0], actual.far) == (expected.gar[0], expected.threshold[0], expected.far)
    assert actual_curve.eer == expected_curve.eer
    assert not torch.equal(actual.threshold, expected.threshold)  # The replicates were subsampled.
    assert (actual.gar - expected.gar).std() < 0.35 * expected.gar.std()
    assert (actual_curve.sample_log_grid()[1] - expected_curve.sample_log_grid()[1]).abs().max() < 0.005


def test_low_far_sorts_few_pairs_after_a_high_far_has_cached_many(monkeypatch):
    embeddings = torch.randn(1500, 32, generator=torch.Generator().manual_seed(0))
    pairing = Pairing.from_subjects(torch.arange(1500) // 3)
    scorer = EmbeddingScorer(embeddings, pairing, sample_subject_weights(500, 20))
    max_sorted_pairs = 3000
    sorted_scores_class = Mock(wraps=scorers.SortedWeightedScores)
    monkeypatch.setattr(scorers, "MAX_SORTED_PAIRS", max_sorted_pairs)
    monkeypatch.setattr(scorers, "SortedWeightedScores", sorted_scores_class)
    scorer.compute_rates(OVERALL_PROTOCOL, [0.3, 0.003])
    assert max(len(call.args[0]) for call in sorted_scores_class.call_args_list) <= 2 * max_sorted_pairs
