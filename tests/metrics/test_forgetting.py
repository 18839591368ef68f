"""The matched contrasts and the GAR change, against their definitions in docs/method.md."""

import numpy as np
import pytest

from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.changes import compute_gar_change
from fgf.metrics.forgetting import compute_forgetting_contrasts
from fgf.metrics.pairs import GENUINE_PAIR_TYPES
from fgf.metrics.scorers import EmbeddingScorer
from testbed.simulation import SimulatedBenchmark, SimulationConfig


def create_scorers(benchmark, **embeddings_by_role):
    weights = sample_subject_weights(len(benchmark.old_mask), 200)
    return {role: EmbeddingScorer(rows, benchmark.pairing, weights) for role, rows in embeddings_by_role.items()}


def compute_contrasts(benchmark, scorers):
    return compute_forgetting_contrasts(scorers, 3, 0.01, benchmark.old_mask, ~benchmark.old_mask)


def get_genuine_scores(scorer, subject_mask):
    return scorer.select_listed_pairs(GENUINE_PAIR_TYPES[3], subject_mask).scores.numpy()


@pytest.fixture(scope="module")
def benchmark():
    return SimulatedBenchmark(SimulationConfig(), seed=0)


@pytest.fixture(scope="module")
def scorers(benchmark):
    """`before` has a large advantage on the old subjects, `after` a small one, and `control` none."""
    return create_scorers(
        benchmark,
        before=benchmark.generate_embeddings(noise_factor=1, old_noise_factor=0.8),
        after=benchmark.generate_embeddings(noise_factor=0.8, old_noise_factor=0.95),
        control=benchmark.generate_embeddings(noise_factor=1.05),
    )


def test_matched_contrasts_equal_their_definitions(benchmark, scorers):
    unseen_mask = ~benchmark.old_mask
    unseen_gars = [float(scorers[role].compute_rate(3, 0.01, unseen_mask).gar[0]) for role in ("before", "control")]
    level = min(0.8, *unseen_gars)
    advantages = {}
    for role, scorer in scorers.items():
        unseen_scores = np.sort(get_genuine_scores(scorer, unseen_mask))[::-1]
        threshold = unseen_scores[int(level * len(unseen_scores) + 1e-6)]
        advantages[role] = np.mean(get_genuine_scores(scorer, benchmark.old_mask) > threshold) - level

    contrasts = compute_contrasts(benchmark, scorers)
    assert contrasts["acquired"].estimate == pytest.approx(advantages["before"] - advantages["control"])
    assert contrasts["retained"].estimate == pytest.approx(advantages["after"] - advantages["control"])
    assert contrasts["forgotten"].estimate == pytest.approx(advantages["before"] - advantages["after"])
    assert contrasts["forgotten"].finding == "positive"


def test_gar_change_on_a_group_uses_the_threshold_of_the_whole_benchmark(benchmark, scorers):
    old_gars = {}
    for role, scorer in scorers.items():
        threshold = float(scorer.compute_rate(3, 0.01).threshold[0])
        old_gars[role] = np.mean(get_genuine_scores(scorer, benchmark.old_mask) > threshold)
    change = compute_gar_change(scorers["before"], scorers["after"], 3, 0.01, benchmark.old_mask)
    assert change.estimate == pytest.approx(old_gars["after"] - old_gars["before"])


def test_identical_models_without_a_control_give_only_negligible_forgetting():
    benchmark = SimulatedBenchmark(SimulationConfig(), seed=1)
    embeddings = benchmark.generate_embeddings()
    contrasts = compute_contrasts(benchmark, create_scorers(benchmark, before=embeddings, after=embeddings))
    assert list(contrasts) == ["forgotten"]
    assert contrasts["forgotten"].finding == "negligible"
    assert contrasts["forgotten"].estimate == 0


@pytest.mark.parametrize(
    ("config", "reason"),
    [(SimulationConfig(noise_scale=50), "floor"), (SimulationConfig(old_count=3), "the old group has fewer than")],
)
def test_contrast_is_declined_with_a_reason(config, reason):
    benchmark = SimulatedBenchmark(config, seed=0)
    scorers = create_scorers(benchmark, before=benchmark.generate_embeddings(), after=benchmark.generate_embeddings())
    contrast = compute_contrasts(benchmark, scorers)["forgotten"]
    assert contrast.finding == "declined"
    assert reason in contrast.decline_reason
