"""Contrasts between two scorers: subject masks, identical scores and skewed image counts."""

import math

import pytest
import torch
from torch.nn.functional import normalize

from fgf.metrics import changes
from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.pairs import OVERALL_PROTOCOL, Pairing
from fgf.metrics.scorers import EmbeddingScorer, PrecomputedScorer
from testbed.simulation import simulate_embeddings

FAR = 0.01
THRESHOLD = 0.4
EMBEDDINGS, SUBJECTS = simulate_embeddings()
NOISY_EMBEDDINGS = EMBEDDINGS + torch.randn(EMBEDDINGS.shape, generator=torch.Generator().manual_seed(0))


def create_scorer(embeddings, subjects=SUBJECTS, replicate_count=200):
    pairing = Pairing.from_subjects(subjects)
    return EmbeddingScorer(embeddings, pairing, sample_subject_weights(pairing.subject_count, replicate_count))


def compute_ratios(before, after, subject_mask=None):
    return [
        changes.compute_miss_ratio(before, after, OVERALL_PROTOCOL, FAR, subject_mask),
        changes.compute_deployed_miss_ratio(before, after, OVERALL_PROTOCOL, THRESHOLD, subject_mask),
        changes.compute_false_accept_ratio(before, after, OVERALL_PROTOCOL, THRESHOLD, subject_mask),
    ]


def test_mask_selects_the_pairs_and_keeps_the_thresholds_of_the_whole_benchmark():
    subject_mask = torch.arange(60) % 3 == 0
    pairs = torch.combinations(torch.arange(len(SUBJECTS))[subject_mask[SUBJECTS]])
    is_genuine = SUBJECTS[pairs[:, 0]] == SUBJECTS[pairs[:, 1]]
    scorers = [create_scorer(EMBEDDINGS), create_scorer(NOISY_EMBEDDINGS)]
    ratios = compute_ratios(*scorers, subject_mask)
    assert [ratio.pair_count for ratio in ratios] == [200, 200, len(pairs) - 200]
    for scorer, count_name in zip(scorers, ("before_count", "after_count"), strict=True):
        scores = normalize(scorer.embeddings.double())[pairs].prod(dim=1).sum(dim=1)
        own_threshold = scorer.compute_rate(OVERALL_PROTOCOL, FAR).threshold[0]
        errors = [scores[is_genuine] <= own_threshold, scores[is_genuine] <= THRESHOLD, scores[~is_genuine] > THRESHOLD]
        assert [getattr(ratio, count_name) for ratio in ratios] == [int(mask.sum()) for mask in errors]


@pytest.mark.parametrize("subject_count", [0, 4])
def test_ratios_of_too_few_subjects_are_declined(subject_count):
    subject_mask = torch.arange(60) < subject_count
    for ratio in compute_ratios(create_scorer(EMBEDDINGS), create_scorer(NOISY_EMBEDDINGS), subject_mask):
        assert ratio.finding == "declined"
        assert "fewer than 5 subjects" in ratio.decline_reason
        assert math.isnan(ratio.estimate)


@pytest.mark.parametrize(("scale", "replicate_count"), [(1, 200), (1, 0), (2, 200)])
def test_identical_scores_give_exact_and_negligible_contrasts(scale, replicate_count):
    before = create_scorer(EMBEDDINGS, replicate_count=replicate_count)
    after = create_scorer(scale * EMBEDDINGS, replicate_count=replicate_count)
    for ratio in compute_ratios(before, after):
        assert (ratio.estimate, ratio.interval, ratio.finding) == (1, (1, 1), "negligible")
    change = changes.compute_gar_change(before, after, OVERALL_PROTOCOL, FAR)
    assert (change.estimate, change.interval, change.finding) == (0, (0, 0), "negligible")
    below_target = changes.compute_false_accept_ratio(before, after, OVERALL_PROTOCOL, THRESHOLD, target_far=0.5)
    assert below_target.estimate < 1
    assert below_target.finding == "negligible"


def test_scores_are_not_identical_if_only_an_impostor_score_differs():
    pairs = torch.arange(8).view(4, 2)
    pairing = Pairing.from_long_list(torch.tensor([0, 0, 1, 1, 0, 1, 0, 1]), pairs[:2], pairs[2:])
    before, same, different = (
        PrecomputedScorer(torch.tensor([0.9, 0.8, 0.1, last], dtype=torch.float64), pairing) for last in (0.2, 0.2, 0.3)
    )
    assert changes.has_identical_scores(before, same)
    assert not changes.has_identical_scores(before, different)


def test_old_gallery_is_identical_only_for_the_same_embeddings():
    before = create_scorer(EMBEDDINGS)
    negated = create_scorer(-EMBEDDINGS)
    assert changes.has_identical_scores(before, negated)
    assert not changes.has_identical_scores(before, changes.create_cross_model_scorer(negated, before))
    assert changes.has_identical_scores(before, changes.create_cross_model_scorer(create_scorer(EMBEDDINGS), before))


@pytest.mark.parametrize("other_subject_count", [9, 29])
def test_random_embeddings_are_worse_when_one_subject_has_most_of_the_pairs(other_subject_count):
    generator = torch.Generator().manual_seed(0)
    subjects = torch.arange(1 + other_subject_count).repeat_interleave(torch.tensor([50] + [3] * other_subject_count))
    centers, noise, random_embeddings = torch.randn(3, len(subjects), 64, generator=generator)
    before = create_scorer(centers[subjects] + 0.5 * noise, subjects)
    after = create_scorer(random_embeddings, subjects)
    ratio = changes.compute_miss_ratio(before, after, OVERALL_PROTOCOL, FAR)
    assert (ratio.before_count, ratio.finding, ratio.interval[1]) == (0, "worse", math.inf)
    assert changes.compute_gar_change(before, after, OVERALL_PROTOCOL, FAR).interval[1] < -0.8


def test_pairs_lost_within_one_subject_raise_the_upper_bound_more_than_scattered_ones():
    """Each of 50 subjects has 10 genuine pairs, one of them missed. The new model misses four more."""
    genuine_subjects = torch.arange(50).repeat_interleave(10)
    subjects = torch.cat([genuine_subjects.repeat_interleave(2), torch.tensor([0, 1])])
    pairs = torch.arange(len(subjects)).view(-1, 2)
    pairing = Pairing.from_long_list(subjects, pairs[:-1], pairs[-1:])
    weights = sample_subject_weights(50, 200)
    scores = (torch.arange(len(pairs)) % 10 > 0).double()
    before, clustered, scattered = (
        PrecomputedScorer(scores.index_fill(0, torch.tensor(lost_indices), 0), pairing, weights)
        for lost_indices in ([0], [1, 2, 3, 4], [1, 11, 21, 31])
    )
    clustered_ratio = changes.compute_deployed_miss_ratio(before, clustered, OVERALL_PROTOCOL, 0.5)
    scattered_ratio = changes.compute_deployed_miss_ratio(before, scattered, OVERALL_PROTOCOL, 0.5)
    assert clustered_ratio.error_rates.skewness == pytest.approx((4**3 - 4) / 4**3)
    assert scattered_ratio.error_rates.skewness == 0
    assert clustered_ratio.interval[1] > scattered_ratio.interval[1] + 0.1
