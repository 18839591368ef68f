"""Null-space projection, alone and with anchors."""

import pytest
import torch

import fgf
from fgf.data.crops import Crops
from fgf.training.strategies.nullspace import Nullspace, create_projection

RECOMMENDED_STRATEGIES = ["anchor", "nullspace"]


@pytest.mark.parametrize("row_count", [5, 40])
def test_projection_matches_its_formula_for_dense_and_factored_covariances(row_count):
    samples = torch.randn(1, row_count + 3, 12, generator=torch.Generator().manual_seed(0))
    factor, change = samples.split([row_count, 3], dim=1)
    covariance = factor.mT @ factor
    ridge = 0.03 * torch.linalg.eigvalsh(covariance).mean()
    expected = change @ torch.linalg.inv(torch.eye(12) + covariance / ridge)
    torch.testing.assert_close(create_projection(covariance, damping=0.03)(change), expected, atol=1e-4, rtol=0)
    torch.testing.assert_close(create_projection(factor, damping=0.03)(change), expected, atol=1e-4, rtol=0)


def test_stored_covariances_replace_the_general_set(run_finetune):
    strategy = Nullspace(damping=0.03)
    with pytest.raises(fgf.FgfError, match="needs general faces"):
        run_finetune(strategy, has_general_set=False)
    first_model = run_finetune(strategy)
    second_model = run_finetune(strategy, first_model, has_general_set=False)
    assert first_model.covariances
    for name, covariance in first_model.covariances.items():
        assert second_model.covariances[name].norm() > covariance.norm()


def test_recommended_strategies_change_general_embeddings_less_than_naive(run_finetune, pretrain_stage):
    before = fgf.load_model(pretrain_stage)

    def measure_embedding_drift(strategy):
        after = run_finetune(strategy, steps=30)
        images = Crops(after.benchmarks["general"].faces, 48, 48 / 56).load(range(100))
        return float((after(images) - before(images)).detach().norm())

    assert 0 < measure_embedding_drift(RECOMMENDED_STRATEGIES) < measure_embedding_drift("naive")


def test_recommended_strategies_forget_less_than_naive_on_real_faces(real_data, real_models):
    """Fine-tune EdgeFace on Yale B. The high learning rate compensates for the small step count."""
    before = fgf.load_model(real_models / "edgeface_xxs.pt")
    new = {"root": real_data / "yaleb_aligned", "aligned": True, "people": 12, "images_per_person": 16}
    general = {"root": real_data / "lfw", "people": 80, "images_per_person": 5}
    options = {"steps": 25, "batch_size": 16, "lr": 3e-4, "trainer": {"verifications": 0}}

    def measure_error_ratios(strategy):
        after = fgf.finetune(before, new, general, strategy, **options)
        benchmarks = {"general": after.benchmarks["general"]}
        contrasts = fgf.evaluate(before=before, after=after, benchmarks=benchmarks, far=1e-3, bootstrap=0).contrasts
        return contrasts.query("far_target == 1e-3").set_index("quantity").estimate

    naive = measure_error_ratios("naive")
    recommended = measure_error_ratios(RECOMMENDED_STRATEGIES)
    assert recommended.miss_ratio < naive.miss_ratio
    assert recommended.false_accept_ratio < naive.false_accept_ratio / 2
