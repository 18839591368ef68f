"""Rates and their bootstrap replicates, against brute force and scikit-learn."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fgf
from fgf.data.benchmark.dfw import DfwBenchmark
from fgf.data.datasets import dfw
from fgf.metrics import impostor_pairs
from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.pairs import Pairing
from fgf.metrics.scorers import EmbeddingScorer, PrecomputedScorer
from testbed import plain_sklearn
from testbed.simulation import DISGUISED_ROLE, simulate_embeddings

ROLE_LETTERS = "NVDI"


def classify_pair(role_letters, is_same_subject, protocol):
    """Return "genuine", "impostor" or None, as the table of protocols in docs/method.md defines them."""
    if not is_same_subject:
        return "impostor" if "I" not in role_letters and protocol in (2, 3) else None
    if "I" in role_letters:
        return "impostor" if role_letters != {"I"} and protocol in (1, 3) else None
    specific_protocol = 1 if role_letters == {"N", "V"} else 2
    return "genuine" if protocol in (specific_protocol, 3) else None


def compute_brute_force_gar(embeddings, subjects, roles, protocol, far, subject_weights, subject_mask, gallery=None):
    """Return the GAR from its definition, repeating each pair's score as often as its weight."""
    probe_rows = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    gallery_rows = probe_rows if gallery is None else gallery / np.linalg.norm(gallery, axis=1, keepdims=True)
    scores = {"genuine": [], "impostor": []}
    for i, j in np.ndindex(len(subjects), len(subjects)):
        if i == j or (i > j and gallery is None) or not (subject_mask[subjects[i]] and subject_mask[subjects[j]]):
            continue
        is_same_subject = subjects[i] == subjects[j]
        pair_class = classify_pair({ROLE_LETTERS[roles[i]], ROLE_LETTERS[roles[j]]}, is_same_subject, protocol)
        if pair_class:
            weight = subject_weights[subjects[i]] * (1 if is_same_subject else subject_weights[subjects[j]])
            scores[pair_class] += [round(float(probe_rows[i] @ gallery_rows[j]), 9)] * weight
    if not scores["genuine"] or not scores["impostor"]:
        return np.nan
    threshold = sorted(scores["impostor"], reverse=True)[int(far * len(scores["impostor"]) + 1e-9)]
    return np.mean(np.array(scores["genuine"]) > threshold)


@given(
    seed=st.integers(0, 10**6),
    image_count=st.integers(4, 45),
    block_shape=st.tuples(st.integers(1, 9), st.integers(1, 30)),
    far=st.sampled_from([0.01, 0.1, 0.29, 0.9]),
    has_ties=st.booleans(),
    has_gallery=st.booleans(),
)
def test_every_bootstrap_sample_equals_brute_force(seed, image_count, block_shape, far, has_ties, has_gallery):
    rng = np.random.default_rng(seed)
    _, subjects = np.unique(rng.integers(0, 7, image_count), return_inverse=True)
    roles = rng.integers(0, 4, image_count)
    random_mask = rng.random(subjects.max() + 1) < 0.7
    if has_ties:
        embeddings, gallery = rng.choice([-1.0, 1.0], (2, image_count, 4))
    else:
        embeddings, gallery = rng.normal(size=(2, image_count, 5))
    gallery = gallery if has_gallery else None
    weights = sample_subject_weights(len(random_mask), 3, seed)
    pairing = Pairing.from_subjects(torch.tensor(subjects), torch.tensor(roles))
    scorer = EmbeddingScorer(torch.tensor(embeddings), pairing, weights, torch.tensor(gallery) if has_gallery else None)

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(impostor_pairs.BLOCK_SHAPES, "cpu", block_shape)
        for subject_mask in (np.ones_like(random_mask), random_mask):
            for protocol in (1, 2, 3):
                rate = scorer.compute_rate(protocol, far, torch.tensor(subject_mask))
                if rate.empty_reason:
                    assert rate.genuine_count == 0 or rate.impostor_count * far < 1
                    continue
                expected = [
                    compute_brute_force_gar(embeddings, subjects, roles, protocol, far, column, subject_mask, gallery)
                    for column in weights.T.tolist()
                ]
                np.testing.assert_allclose(rate.gar, expected)
                assert rate.far <= far


def test_bootstrap_samples_are_invariant_to_image_order():
    embeddings, subjects = simulate_embeddings()
    permutation = torch.randperm(len(subjects), generator=torch.Generator().manual_seed(0))
    weights = sample_subject_weights(60, 50)
    ordered = EmbeddingScorer(embeddings, Pairing.from_subjects(subjects), weights)
    shuffled = EmbeddingScorer(embeddings[permutation], Pairing.from_subjects(subjects[permutation]), weights)
    assert torch.equal(ordered.compute_rate(3, 0.01).gar, shuffled.compute_rate(3, 0.01).gar)


def test_tail_is_extended_for_a_replicate_that_drops_the_highest_impostors():
    embeddings, subjects = simulate_embeddings(subject_count=30, images_per_subject=6)
    embeddings[:24] = (
        embeddings[0] + 0.01 * embeddings[:24]
    )  # The initial tail has only the first four subjects' pairs.
    weights = sample_subject_weights(30, 1)
    weights[:4, 1] = 0
    rate = EmbeddingScorer(embeddings, Pairing.from_subjects(subjects), weights).compute_rate(3, 0.002)
    roles = [DISGUISED_ROLE] * len(subjects)
    expected = compute_brute_force_gar(
        embeddings.double().numpy(), subjects.tolist(), roles, 3, 0.002, weights[:, 1].tolist(), [True] * 30
    )
    assert rate.gar[1] == pytest.approx(expected)


@pytest.mark.parametrize("embedding_size", [3, 129, 2048])
def test_identical_embeddings_give_zero_gar(embedding_size):
    embeddings, subjects = simulate_embeddings(embedding_size=embedding_size)
    collapsed = embeddings[:1].expand_as(embeddings)
    scorer = EmbeddingScorer(collapsed, Pairing.from_subjects(subjects), sample_subject_weights(60, 20))
    assert not scorer.compute_rate(3, 0.01).gar.any()


def test_embedding_count_must_equal_image_count():
    embeddings, subjects = simulate_embeddings()
    with pytest.raises(fgf.FgfError, match="299 embeddings for 300 images"):
        EmbeddingScorer(embeddings[1:], Pairing.from_subjects(subjects))


def test_precomputed_scores_on_another_scale_give_the_same_samples_as_embeddings():
    embeddings, subjects = simulate_embeddings()
    pairs = torch.triu_indices(len(subjects), len(subjects), 1).T
    is_genuine = subjects[pairs[:, 0]] == subjects[pairs[:, 1]]
    cosines = torch.cosine_similarity(*embeddings.double()[pairs.T])
    scores = 100 * torch.cat([cosines[is_genuine], cosines[~is_genuine]])
    weights = sample_subject_weights(60, 20)
    pairing = Pairing.from_long_list(subjects, pairs[is_genuine], pairs[~is_genuine])

    actual = PrecomputedScorer(scores, pairing, weights).compute_rate(3, 0.01)
    expected = EmbeddingScorer(embeddings, Pairing.from_subjects(subjects), weights).compute_rate(3, 0.01)
    assert torch.equal(actual.gar, expected.gar)
    assert float(actual.threshold[0]) == pytest.approx(100 * float(expected.threshold[0]))


@pytest.mark.parametrize(
    ("split", "counts_by_type"),
    [("test", [595, 13_302, 24_451, 9_027_981]), ("train", [308, 6_768, 4_689, 3_027_340])],
)
def test_dfw_pair_counts(real_data, split, counts_by_type):
    benchmark = DfwBenchmark(faces=dfw.open_dfw(real_data / "dfw", split, boxes=True))
    assert np.bincount(benchmark.build_mask_matrix().ravel())[1:].tolist() == counts_by_type

    plain_count, disguised_count, impersonator_count, cross_count = counts_by_type
    scorer = benchmark.create_scorer(torch.randn(len(benchmark.faces), 2, generator=torch.Generator().manual_seed(0)))
    rates = [scorer.compute_rate(protocol, 0.01) for protocol in (1, 2, 3)]
    assert [(rate.genuine_count, rate.impostor_count) for rate in rates] == [
        (plain_count, impersonator_count),
        (disguised_count, cross_count),
        (plain_count + disguised_count, impersonator_count + cross_count),
    ]


def test_dfw_gars_with_tied_scores_equal_scikit_learn(real_data):
    benchmark = DfwBenchmark(faces=dfw.open_dfw(real_data / "dfw", "train", boxes=True))
    rng = np.random.default_rng(0)
    signs = np.sign(rng.normal(size=(400, 64))[benchmark.faces.labels] + rng.normal(size=(3386, 64)))
    actual = fgf.evaluate({"signs": signs}, benchmark, bootstrap=0, fars=[0.001]).results.gar.tolist()
    assert actual == plain_sklearn.compute_gars(signs, plain_sklearn.build_dfw_mask(benchmark.paths))
