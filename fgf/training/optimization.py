"""The optimizer and the learning rate scheduler of a recipe."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler, ReduceLROnPlateau

from fgf.errors import FgfError
from fgf.training.recipe import Recipe
from fgf.utils.config import create_component

SGD_MOMENTUM = 0.9

type Factory = Callable[..., Any]


def create_optimizer(parameters: list[Tensor], recipe: Recipe, factory: Factory | None, fused: bool) -> Optimizer:
    """Create the recipe's optimizer, or else `factory`'s. Without `fused`, torch chooses the implementation."""
    options: dict[str, Any] = {"lr": recipe.lr, "weight_decay": recipe.weight_decay}
    choice = factory or recipe.optimizer
    if choice == "adamw":
        return torch.optim.AdamW(parameters, fused=fused or None, **options)
    if choice == "sgd":
        return torch.optim.SGD(parameters, momentum=SGD_MOMENTUM, fused=fused or None, **options)
    optimizer = create_component(choice, "optimizer", parameters, **options)  # type: ignore[arg-type]
    if not isinstance(optimizer, Optimizer):
        raise FgfError(f"optimizer must create a torch.optim.Optimizer, got {type(optimizer).__name__}.")
    return optimizer


def create_scheduler(optimizer: Optimizer, recipe: Recipe, factory: Factory | None, step_count: float) -> LRScheduler:
    """Create the recipe's scheduler, or else `factory`'s. It advances at every optimizer step."""
    component = factory or recipe.scheduler
    if component is None:
        if step_count == float("inf"):
            raise FgfError("The learning rate schedule needs an end. Give the Trainer max_steps or max_epochs.")
        return LambdaLR(optimizer, lambda step: recipe.compute_lr(step, max(int(step_count), 1)) / recipe.lr)
    scheduler = create_component(component, "scheduler", optimizer)
    if not isinstance(scheduler, LRScheduler) or isinstance(scheduler, ReduceLROnPlateau):
        raise FgfError(
            f"scheduler must create a torch LRScheduler that takes no metric, got {type(scheduler).__name__}."
        )
    return scheduler
