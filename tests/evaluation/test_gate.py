"""The gate's outcome, and the system's one threshold."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fgf
from testbed.builders import write_file
from testbed.embeddings import (
    OLD_SUBJECT_NAMES,
    ROW_SUBJECTS,
    SUBJECT_NAMES,
    compute_pair_scores,
    compute_threshold,
    generate_embeddings,
    get_verdict_numbers,
    rotate_embeddings,
)

SCORE_LABELS = np.repeat([1, 0], [2000, 20_000])


def compare(before, after, **options):
    return fgf.evaluate(before=before, after=after, benchmark=ROW_SUBJECTS, **{"bootstrap": 200} | options)


def write_score_file(name, **columns):
    pd.DataFrame({"label": SCORE_LABELS, **columns}).to_csv(name, index=False)
    return name


def generate_scores(genuine_mean, impostor_mean):
    noise = 0.12 * np.random.default_rng(0).normal(size=len(SCORE_LABELS))
    return np.where(SCORE_LABELS, genuine_mean, impostor_mean) + noise


@pytest.mark.parametrize("noise", [0.1, 0.75, 1.5])
def test_identical_scores_pass_even_without_errors_or_intervals(noise):
    embeddings = generate_embeddings(noise)
    assert compare(embeddings, embeddings, bootstrap=0).outcome == "pass"
    evaluation = compare(embeddings, embeddings)
    assert evaluation.passed
    assert "worse" not in set(evaluation.contrasts.finding)


def test_rotated_model_passes_but_needs_a_new_gallery():
    before = generate_embeddings(0.9)
    evaluation = compare(before, rotate_embeddings(before))
    assert evaluation.outcome == "pass"
    assert get_verdict_numbers(evaluation)["gallery_miss_ratio"]["finding"] == "worse"
    assert "enrol the gallery again" in " ".join(evaluation.verdict.split())


@pytest.mark.parametrize("options", [{"bootstrap": 0}, {"far": 1e-7}])
def test_better_model_does_not_pass_without_evidence(options):
    evaluation = compare(generate_embeddings(1.0), generate_embeddings(0.9), **options)
    assert evaluation.outcome == evaluation.numbers["outcome"] == "insufficient_data"
    assert evaluation.numbers["passed"] is False


def test_single_model_does_not_pass():
    evaluation = fgf.evaluate({"model": generate_embeddings(0.75)}, ROW_SUBJECTS, bootstrap=0)
    assert evaluation.outcome == "insufficient_data"
    assert not evaluation.passed


@pytest.mark.parametrize("seed", range(4))
def test_random_embeddings_fail_on_unbalanced_subjects(seed):
    rng = np.random.default_rng(seed)
    subjects = np.repeat(np.arange(40), [rng.integers(30, 120), *rng.integers(2, 5, size=39)])
    before = rng.normal(size=(40, 64))[subjects] + 0.2 * rng.normal(size=(len(subjects), 64))
    evaluation = fgf.evaluate(before=before, after=rng.normal(size=before.shape), benchmark=subjects, bootstrap=200)
    assert evaluation.outcome == "fail"


def test_worse_finding_passes_only_within_a_tolerance_that_the_user_gave():
    before = generate_embeddings(1.0)
    after = generate_embeddings(1.015)
    evaluation = compare(before, after)
    ratio = get_verdict_numbers(evaluation)["miss_ratio"]
    assert ratio["finding"] == "worse"
    assert ratio["high"] < 1.25
    assert evaluation.outcome == "fail"
    assert compare(before, after, tolerance={"miss_ratio": 1.25}).outcome == "pass"
    assert compare(before, after, tolerance={"miss_ratio": 1.01}).outcome == "fail"


def test_gain_on_trained_subjects_does_not_offset_a_loss_on_the_others():
    before = generate_embeddings(0.85, old_noise_factor=2)
    after = generate_embeddings(0.95, old_noise_factor=0.3)
    evaluation = compare(before, after, overlap={"old": [], "new": OLD_SUBJECT_NAMES})
    numbers = get_verdict_numbers(evaluation)
    assert numbers["miss_ratio"]["finding"] == "better"
    assert numbers["miss_ratio_untrained"]["finding"] == "worse"
    assert evaluation.outcome == "fail"


def test_benchmark_of_only_trained_subjects_is_no_evidence():
    evaluation = compare(generate_embeddings(1.0), generate_embeddings(0.8), overlap={"old": [], "new": SUBJECT_NAMES})
    assert evaluation.outcome == "insufficient_data"
    assert "subjects that were not trained on" in evaluation.verdict


def test_one_worse_group_fails_a_model_that_is_better_overall():
    rows = [f"{name},{'red' if name in OLD_SUBJECT_NAMES else 'blue'}" for name in SUBJECT_NAMES]
    group_file = write_file(Path("teams.csv"), "\n".join(["person,team", *rows]))
    before = generate_embeddings(1.3, old_noise_factor=0.8 / 1.3)
    after = generate_embeddings(0.6, old_noise_factor=0.9 / 0.6)
    evaluation = compare(before, after, groups=group_file)
    numbers = get_verdict_numbers(evaluation)
    assert numbers["miss_ratio"]["finding"] == "better"
    assert numbers["groups_that_paid"] == ["red"]
    assert evaluation.outcome == "fail"


def test_misses_at_a_given_threshold_are_gated():
    scores = generate_scores(0.6, 0.1)
    before = write_score_file("before.csv", score=scores)
    after = write_score_file("after.csv", score=0.55 * scores)
    assert fgf.evaluate(before=before, after=after).outcome == "pass"  # The ranking of the pairs is the same.
    assert fgf.evaluate(before=before, after=after, threshold=0.45).outcome == "fail"


def test_threshold_of_a_distance_file_is_a_distance():
    distances = generate_scores(0.4, 0.9)
    before = write_score_file("before.csv", distance=distances)
    after = write_score_file("after.csv", distance=distances - 0.2)
    evaluation = fgf.evaluate(before=before, after=after, threshold=0.55)
    ratio = get_verdict_numbers(evaluation, next(iter(evaluation.benchmark_results)))["false_accept_ratio"]
    assert ratio["finding"] == "worse"
    assert f"{(distances[SCORE_LABELS == 0] < 0.75).mean():.1%}" in evaluation.verdict
    assert "at 0.550" in evaluation.verdict
    assert evaluation.outcome == "fail"


def test_thresholds_of_the_general_benchmark_apply_to_every_benchmark():
    before = {"hard": generate_embeddings(1.3, offset=0.3), "general": generate_embeddings(0.75, seed=1)}
    after = {"hard": generate_embeddings(1.2, offset=0.3), "general": generate_embeddings(0.7, offset=0.1, seed=1)}
    benchmarks = dict.fromkeys(before, ROW_SUBJECTS)
    evaluation = fgf.evaluate(before=before, after=after, benchmarks=benchmarks, far=0.001, bootstrap=50)

    old_threshold = compute_threshold(compute_pair_scores(before["general"])[1], 0.001)
    new_threshold = compute_threshold(compute_pair_scores(after["general"])[1], 0.001)
    genuine_scores, impostor_scores = compute_pair_scores(after["hard"])
    old_impostor_scores = compute_pair_scores(before["hard"])[1]
    numbers = get_verdict_numbers(evaluation, "hard")
    assert numbers["deployed_threshold"] == pytest.approx(old_threshold, abs=1e-4)
    assert numbers["new_threshold"] == pytest.approx(new_threshold, abs=1e-4)
    assert numbers["miss_rate_at_new_threshold"] == pytest.approx((genuine_scores <= new_threshold).mean(), abs=1e-3)
    assert numbers["far_at_new_threshold"] == pytest.approx((impostor_scores > new_threshold).mean(), rel=1e-2)
    expected_ratio = (impostor_scores > old_threshold).sum() / (old_impostor_scores > old_threshold).sum()
    assert numbers["false_accept_ratio"]["estimate"] == pytest.approx(expected_ratio, rel=1e-2)
