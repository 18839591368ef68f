import pytest

import fgf
from fgf.data.benchmark_factory import create_benchmark
from fgf.evaluation.evaluator import run_evaluation
from fgf.evaluation.inputs import ArrayInput
from fgf.evaluation.settings import EvaluationSettings
from fgf.evaluation.spec import ComparisonSpec, ModelRoles
from testbed.embeddings import (
    OLD_SUBJECT_NAMES,
    ROW_SUBJECTS,
    SUBJECT_NAMES,
    compute_pair_scores,
    compute_threshold,
    generate_embeddings,
    get_verdict_numbers,
)


@pytest.mark.parametrize("threshold_option", [None, 0.4])
def test_ratios_and_flips_equal_numpy(threshold_option):
    before = generate_embeddings(0.75)
    after = generate_embeddings(0.8, offset=0.25)
    evaluation = fgf.evaluate(before=before, after=after, benchmark=ROW_SUBJECTS, threshold=threshold_option)
    actual = get_verdict_numbers(evaluation)

    genuine_before, impostor_before = compute_pair_scores(before)
    genuine_after, impostor_after = compute_pair_scores(after)
    genuine_cross_model, _ = compute_pair_scores(after, gallery=before)
    threshold_before = compute_threshold(impostor_before, 1e-4)
    threshold_after = compute_threshold(impostor_after, 1e-4)
    deployed_threshold = threshold_option or threshold_before
    misses_before = genuine_before <= threshold_before
    misses_after = genuine_after <= threshold_after
    false_accepts_before = impostor_before > threshold_before
    false_accepts_after = impostor_after > threshold_after

    assert actual["far"] == 1e-4
    assert actual["deployed_threshold"] == pytest.approx(deployed_threshold)
    assert actual["miss_ratio"]["estimate"] == pytest.approx(misses_after.sum() / misses_before.sum())
    old_far = max((impostor_before > deployed_threshold).mean(), 1e-4)
    false_accept_ratio = (impostor_after > deployed_threshold).mean() / old_far
    assert actual["false_accept_ratio"]["estimate"] == pytest.approx(false_accept_ratio)
    gallery_ratio = (genuine_cross_model <= deployed_threshold).mean() / (genuine_before <= deployed_threshold).mean()
    assert actual["gallery_miss_ratio"]["estimate"] == pytest.approx(gallery_ratio)
    assert actual["flips"] == {
        "genuine_lost": (~misses_before & misses_after).sum(),
        "genuine_gained": (misses_before & ~misses_after).sum(),
        "impostor_lost": (~false_accepts_before & false_accepts_after).sum(),
        "impostor_gained": (false_accepts_before & ~false_accepts_after).sum(),
    }
    assert actual["miss_ratio"]["finding"] == "worse"
    assert actual["false_accept_ratio"]["finding"] == "worse"


def test_pooled_comparison_averages_its_seeds(tmp_path):
    noise_by_model = {"before": 1.2, "tuned": 1.3, "tuned-s1": 1.5}
    inputs = [ArrayInput(name, generate_embeddings(noise)[:250]) for name, noise in noise_by_model.items()]
    seeds = (ModelRoles(before="before", after="tuned"), ModelRoles(before="before", after="tuned-s1"))
    benchmarks = {"general": create_benchmark(ROW_SUBJECTS[:250], tmp_path)}
    specs = [ComparisonSpec(seeds, recipe_name="tuned")]
    evaluation = run_evaluation(benchmarks, inputs, specs, EvaluationSettings(bootstrap=50, fars=[0.01]))

    estimates = evaluation.contrasts.pivot(index="model", columns="quantity", values="estimate")
    first, second, pooled = (estimates.loc[name] for name in ("tuned", "tuned-s1", "tuned-pooled"))
    assert first.change_all > second.change_all
    assert pooled.change_all == pytest.approx((first.change_all + second.change_all) / 2)
    assert pooled.miss_ratio == pytest.approx((first.miss_ratio + second.miss_ratio) / 2)
    assert "tuned-pooled, over 2 seeds" in evaluation.verdict


def test_forgetting_is_detected_when_gar_is_saturated():
    before = generate_embeddings(0.5, old_noise_factor=0.9)
    overlap = {"old": OLD_SUBJECT_NAMES, "new": []}
    evaluation = fgf.evaluate(before=before, after=generate_embeddings(0.5), benchmark=ROW_SUBJECTS, overlap=overlap)
    assert evaluation.results.gar[0] > 0.999
    assert get_verdict_numbers(evaluation)["forgotten"]["finding"] == "positive"


@pytest.mark.parametrize(("role", "quantity"), [("before", "acquired"), ("after", "retained")])
def test_comparison_with_only_a_control_needs_no_new_set(role, quantity):
    models = {role: generate_embeddings(0.8, old_noise_factor=0.85), "control": generate_embeddings(0.7)}
    evaluation = fgf.evaluate(**models, benchmark=ROW_SUBJECTS, overlap={"old": OLD_SUBJECT_NAMES})
    assert get_verdict_numbers(evaluation)[quantity]["finding"] == "positive"
    assert f"{role} has an advantage" in evaluation.verdict
    assert not any("unknown" in note for note in evaluation.notes)


def test_forgetting_is_declined_when_one_benchmark_mixes_two_domains():
    before = generate_embeddings(1.4, old_noise_factor=0.9 / 1.4)
    after = generate_embeddings(0.7, old_noise_factor=0.9 / 0.7)
    overlap = {"old": OLD_SUBJECT_NAMES, "new": SUBJECT_NAMES[100:150]}
    evaluation = fgf.evaluate(before=before, after=after, benchmark=ROW_SUBJECTS, overlap=overlap)
    assert get_verdict_numbers(evaluation)["forgotten"]["finding"] == "declined"


def test_forgetting_is_negligible_when_only_the_new_domains_benchmark_improves():
    evaluation = fgf.evaluate(
        before={"old": generate_embeddings(0.9), "new": generate_embeddings(1.4, seed=1)},
        after={"old": generate_embeddings(0.9), "new": generate_embeddings(0.7, seed=1)},
        benchmarks={"old": ROW_SUBJECTS, "new": [f"x{name[::-1]}" for name in ROW_SUBJECTS]},
        overlap={"old": OLD_SUBJECT_NAMES, "new": []},
    )
    assert get_verdict_numbers(evaluation, "old")["forgotten"]["finding"] == "negligible"
    assert "forgotten" not in get_verdict_numbers(evaluation, "new")
