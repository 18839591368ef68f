from fgf.data.benchmark_factory import create_benchmark
from fgf.evaluation.evaluator import run_evaluation
from fgf.evaluation.inputs import ArrayInput
from fgf.evaluation.settings import EvaluationSettings
from fgf.evaluation.spec import ComparisonSpec, ModelRoles
from testbed.embeddings import ROW_SUBJECTS, generate_embeddings


def test_remedies_without_a_regression_rank_first_by_gain(tmp_path):
    noise_by_model = {  # On the benchmarks (new, general).
        "before": (1.4, 0.75),
        "plain": (0.7, 0.95),
        "large_gain": (1.0, 0.75),
        "small_gain": (1.3, 0.75),
        "large_loss": (0.8, 1.2),
    }
    inputs = [
        ArrayInput(name, {"new": generate_embeddings(new_noise), "general": generate_embeddings(general_noise, seed=1)})
        for name, (new_noise, general_noise) in noise_by_model.items()
    ]
    specs = [
        ComparisonSpec((ModelRoles(before="before", after=name),), strategies=[] if name == "plain" else [name])
        for name in noise_by_model
        if name != "before"
    ]
    benchmarks = dict.fromkeys(("new", "general"), create_benchmark(ROW_SUBJECTS, tmp_path))
    table = run_evaluation(benchmarks, inputs, specs, EvaluationSettings(bootstrap=200)).remedies
    assert table.model.tolist() == ["large_gain", "small_gain", "plain", "large_loss"]
    assert table.keeps.tolist() == [True, True, False, False]
