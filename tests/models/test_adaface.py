import numpy as np
import pytest
import torch
from scipy.special import log_softmax

from fgf.models.loss_settings import create_loss_settings
from fgf.models.losses import create_loss


def create_adaface(**options):
    torch.manual_seed(0)
    return create_loss(create_loss_settings({"name": "adaface", **options}), embedding_size=16, num_classes=5)


@pytest.mark.parametrize("seed", range(5))
def test_adaface_follows_the_papers_formula(seed):
    generator = np.random.default_rng(seed)
    features = generator.normal(size=(12, 16)) * generator.uniform(0.5, 8, (12, 1))
    labels = generator.integers(5, size=12)
    loss = create_adaface(momentum=1.0)

    weights = loss.weight.detach().double().numpy()
    norms = np.linalg.norm(features, axis=1)
    cosines = (features / norms[:, None]) @ (weights / np.linalg.norm(weights, axis=1, keepdims=True)).T
    quality = np.clip((norms - norms.mean()) / (norms.std(ddof=1) / 0.333), -1, 1)
    true_class = np.arange(12), labels
    cosines[true_class] = np.cos(np.arccos(cosines[true_class]) - 0.4 * quality) - (0.4 * quality + 0.4)
    expected = -log_softmax(64 * cosines, axis=1)[true_class].mean()
    assert loss(torch.tensor(features).float(), torch.tensor(labels)).item() == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("image_count", [1, 4])
def test_adaface_has_finite_gradients_on_degenerate_features(image_count):
    loss = create_adaface()
    features = torch.cat([loss.weight[:1], -loss.weight[:1], torch.zeros(2, 16)]).detach()[:image_count]
    features.requires_grad_()
    loss(features, torch.zeros(image_count, dtype=torch.long)).backward()
    assert all(tensor.isfinite().all() for tensor in (features.grad, loss.weight.grad, loss.norm_std))
