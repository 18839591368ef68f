"""ROC curves, EER and GAR, against scikit-learn."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import normalize

import fgf
from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.curves import compute_roc_curves
from fgf.metrics.pairs import Pairing
from fgf.metrics.scorers import EmbeddingScorer
from testbed.plain_sklearn import compute_sklearn_roc
from testbed.simulation import simulate_embeddings

QUANTIZERS = {
    "continuous": lambda embeddings: embeddings,
    "binary": torch.sign,
    "seven_levels": lambda embeddings: embeddings.round().clamp(-3, 3),
}


@pytest.mark.parametrize("quantizer", QUANTIZERS)
@pytest.mark.parametrize("far", [0.001, 0.01, 0.5])
def test_gar_roc_and_eer_equal_scikit_learn(quantizer, far):
    embeddings, subjects = simulate_embeddings()
    embeddings = QUANTIZERS[quantizer](embeddings)  # Quantized embeddings have many tied scores.
    unit_embeddings = normalize(embeddings.double())
    first, second = torch.triu_indices(len(subjects), len(subjects), 1)
    scores = (unit_embeddings @ unit_embeddings.T)[first, second].round(decimals=9)
    is_genuine = subjects[first] == subjects[second]
    fars, gars = compute_sklearn_roc(is_genuine, scores)
    expected_gar = gars[fars <= far].max()

    curve = compute_roc_curves(EmbeddingScorer(embeddings, Pairing.from_subjects(subjects)))[3]
    assert fgf.gar_at_far(embeddings, subjects, far) == expected_gar
    assert fgf.gar_at_far(scores, is_genuine, far) == expected_gar
    assert curve.get_gar_at(torch.tensor([far], dtype=torch.float64)) == expected_gar
    assert curve.eer == pytest.approx(np.maximum(fars, 1 - gars).min(), abs=1e-4)


@given(
    seed=st.integers(0, 10**6),
    cluster_radius=st.sampled_from([1e-2, 1e-3, 1e-4, 1e-5]),
    cluster_count=st.integers(1, 3),
    identity_signal=st.sampled_from([0, 1]),
    scale=st.sampled_from([1e-300, 1, 1e300]),
)
def test_tightly_clustered_embeddings_equal_scikit_learn(seed, cluster_radius, cluster_count, identity_signal, scale):
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(30), 4)
    offsets = identity_signal * rng.normal(size=(30, 32))[subjects] + rng.normal(size=(120, 32))
    cluster_centers = rng.normal(size=(cluster_count, 32))
    embeddings = torch.tensor(cluster_centers[subjects % cluster_count] + cluster_radius * offsets)
    unit_embeddings = normalize(embeddings)
    first, second = torch.triu_indices(120, 120, 1)
    # Negative squared distances have the same order as cosines, and stay precise where the cosines approach 1.
    scores = -(unit_embeddings[first] - unit_embeddings[second]).square().sum(dim=1)
    fars, gars = compute_sklearn_roc(subjects[first] == subjects[second], scores)

    scorer = EmbeddingScorer(
        embeddings * scale, Pairing.from_subjects(torch.tensor(subjects)), sample_subject_weights(30, 5)
    )
    curve = compute_roc_curves(scorer)[3]
    one_pair_tolerance = 1.01 / 180  # There are 180 genuine pairs.
    gar_tolerance = one_pair_tolerance if cluster_radius < 1e-4 else 0
    for far in (0.01, 0.1):
        rate = scorer.compute_rate(3, far)
        assert float(rate.gar[0]) == pytest.approx(gars[fars <= far].max(), abs=gar_tolerance)
        assert curve.get_gar_at(torch.tensor([far], dtype=torch.float64)) == rate.gar[0]
        assert scorer.compute_far_at(3, float(rate.threshold[0]))[0] == rate.far
    assert curve.eer == pytest.approx(np.maximum(fars, 1 - gars).min(), abs=one_pair_tolerance)
