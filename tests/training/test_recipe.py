"""The built-in learning rate schedule."""

import pytest

from fgf.training.recipe import Recipe


def test_drops_give_the_step_schedule_of_the_paper():
    recipe = Recipe.create(lr=0.1, warmup=0, drops=[(0.5, 0.1), (0.75, 0.01)])
    learning_rates = [recipe.compute_lr(step, step_count=100) for step in (0, 49, 50, 75)]
    assert learning_rates == pytest.approx([0.1, 0.1, 0.01, 0.001])
