"""L2-SP: pull every weight towards its initial value."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from fgf.training.strategies import Setup, Strategy


class L2sp(Strategy):
    """The penalty is strength / 2 x importance x (weight - initial weight)^2. Its gradient is added directly."""

    strength: NonNegativeFloat = 0.02

    def compute_importances(self, setup: Setup) -> list[Tensor]:
        """Return a factor for each parameter of the model, which broadcasts to its shape."""
        return [weight.new_ones(()) for weight in setup.model.parameters()]

    def prepare(self, setup: Setup) -> None:
        """Copy the initial weights. A coefficient above 1 / lr would overshoot them at each step, and diverge."""
        self.penalty_terms = [
            (weight, weight.detach().clone(), (self.strength * importance).clamp(max=1 / setup.recipe.lr))
            for weight, importance in zip(setup.model.parameters(), self.compute_importances(setup), strict=True)
        ]

    @torch.no_grad()
    def adjust_gradients(self) -> None:
        """Add the penalty's gradient."""
        for weight, initial_weight, coefficient in self.penalty_terms:
            if weight.grad is not None:
                weight.grad.addcmul_(weight - initial_weight, coefficient)

    @torch.no_grad()
    def compute_weight_penalty(self) -> Tensor | float:
        """Return the penalty's value."""
        return sum(
            (coefficient * (weight - initial_weight).square()).sum() / 2
            for weight, initial_weight, coefficient in self.penalty_terms
        )
