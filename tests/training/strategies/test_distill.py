"""Feature distillation."""

import torch
from torch.nn.functional import normalize

from fgf.training.strategies.distill import Distill


def test_loss_is_the_cosine_distance_to_the_initial_model(strategy_setup, step):
    model = strategy_setup.model
    cosines = (normalize(step.features) * model(step.pixels.byte())).sum(dim=1)
    next(model.parameters()).data.zero_()  # A later change of the weights must not affect the teacher.
    torch.testing.assert_close(Distill(strength=3).loss(step), 3 * (1 - cosines.mean()), atol=1e-4, rtol=0)
