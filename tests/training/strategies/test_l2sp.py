"""L2-SP."""

import torch

from fgf.training.strategies.l2sp import L2sp


def test_added_gradient_matches_autograd_on_the_penalty(strategy_setup):
    strategy = L2sp(strength=0.3)
    strategy.prepare(strategy_setup)
    weights = list(strategy_setup.model.parameters())
    squared_distance = 0
    for weight in weights:
        initial_weight = weight.detach().clone()
        weight.data += torch.randn_like(weight)
        weight.grad = torch.zeros_like(weight)
        squared_distance += (weight - initial_weight).square().sum()
    penalty = 0.3 / 2 * squared_distance

    strategy.adjust_gradients()

    torch.testing.assert_close([weight.grad for weight in weights], list(torch.autograd.grad(penalty, weights)))
    torch.testing.assert_close(strategy.compute_weight_penalty(), penalty)
