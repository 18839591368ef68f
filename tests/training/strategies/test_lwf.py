"""Learning without forgetting."""

import torch
from torch.nn.functional import normalize

from fgf.training.strategies.lwf import Lwf

DEMO_LOSS_SCALE = 16


def test_loss_is_the_kl_divergence_from_the_softened_old_probabilities(strategy_setup, step):
    temperature = 4
    class_centers = normalize(strategy_setup.model.classifier["weight"])

    def compute_probabilities(embeddings):
        return (DEMO_LOSS_SCALE * embeddings @ class_centers.T / temperature).softmax(dim=1)

    teacher = compute_probabilities(strategy_setup.model(step.pixels.byte()))
    student = compute_probabilities(normalize(step.features))
    divergence = (teacher * (teacher / student).log()).sum(dim=1).mean()
    actual = Lwf(strength=2, temperature=temperature).loss(step)
    torch.testing.assert_close(actual, 2 * temperature**2 * divergence, atol=1e-3, rtol=0)


def test_logits_stay_in_float32_under_autocast(step):
    strategy = Lwf(strength=1)
    expected = strategy.loss(step)
    with torch.autocast("cpu", torch.bfloat16):
        assert strategy.loss(step) == expected
