"""Results on a GPU, against those on the CPU. Run them with `pytest tests/test_gpu.py`; without a GPU they skip."""

import pandas as pd
import pytest
import torch

import fgf
from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.curves import compute_roc_curves
from fgf.metrics.scorers import EmbeddingScorer
from fgf.utils.tracking import format_gar_key
from testbed.programs import train_tiny_stage
from testbed.simulation import SimulatedBenchmark, SimulationConfig

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="CUDA is not available")

GAR_TOLERANCE = 1e-3


def evaluate_overall_gar(stage, benchmark, device):
    results = fgf.evaluate([stage], benchmark, device=device).results
    return results.query("subset == 'all' and protocol == 3 and far_target == 0.01").gar.item()


def test_gars_bootstrap_replicates_and_eer_match_the_cpu():
    benchmark = SimulatedBenchmark(SimulationConfig(impersonator_count=3), seed=0)
    embeddings = benchmark.generate_embeddings()
    subject_weights = sample_subject_weights(len(benchmark.old_mask), 200)
    cpu_scorer = EmbeddingScorer(embeddings, benchmark.pairing, subject_weights)
    gpu_scorer = EmbeddingScorer(embeddings.cuda(), benchmark.pairing, subject_weights)
    for protocol, subject_mask in [(2, None), (3, None), (3, benchmark.old_mask)]:
        expected = cpu_scorer.compute_rate(protocol, 0.01, subject_mask).gar.cpu()
        actual = gpu_scorer.compute_rate(protocol, 0.01, subject_mask).gar.cpu()
        assert actual[0] == expected[0]  # The point estimate. The others are the replicates.
        torch.testing.assert_close(actual, expected, atol=GAR_TOLERANCE, rtol=0)
    assert compute_roc_curves(gpu_scorer)[3].eer == pytest.approx(compute_roc_curves(cpu_scorer)[3].eer, abs=1e-4)


@pytest.mark.parametrize("option", ["trainer=gpu", "trainer.precision=16-mixed", "strategy=[generative,ewc,lwf]"])
def test_logged_and_evaluated_gars_match_the_cpu(tmp_path, option):
    stage = train_tiny_stage(tmp_path, "data.people=400", "recipe.steps=300", "trainer.verifications=1", option)
    benchmark = next(tmp_path.glob("cache/demo-*/dfw"))
    expected_gar = pytest.approx(evaluate_overall_gar(stage, benchmark, "cpu"), abs=GAR_TOLERANCE)
    assert pd.read_csv(stage / "metrics.csv")[format_gar_key("all", 3, 0.01)].iloc[-1] == expected_gar
    assert evaluate_overall_gar(stage, benchmark, "cuda") == expected_gar
