"""Show progress, log the mean loss, and stop a run that has diverged."""

import math
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer

from fgf.errors import FgfError
from fgf.training.distributed import DistributedContext
from fgf.utils.console import log_message

CHECK_INTERVAL_STEPS = 20  # Each check synchronizes the GPU and the ranks.


class LossMonitorCallback(Callback):
    """Logs `loss`, the mean over the ranks and the last steps, and `lr`. It raises if the loss is not finite.

    `advance_progress(n)` is called for every n optimizer steps that are complete.
    """

    def __init__(self, context: DistributedContext, advance_progress: Callable[[int], None]) -> None:
        self.context = context
        self.advance_progress = advance_progress
        self._losses: list[torch.Tensor] = []
        self._last_step = 0
        self._lr = math.nan

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """Announce a resumed run."""
        self._last_step = trainer.global_step
        if trainer.global_step:
            log_message(f"  resuming at step {trainer.global_step:,}")
            self.advance_progress(trainer.global_step)

    def on_before_optimizer_step(self, trainer: Trainer, module: Any, optimizer: torch.optim.Optimizer) -> None:
        """Note the learning rate of this step, before the scheduler advances."""
        self._lr = float(optimizer.param_groups[0]["lr"])

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Record the batch's loss, and check at intervals."""
        self._losses.append(outputs["loss"] * trainer.accumulate_grad_batches)  # Lightning has divided by it.
        if trainer.global_step == self._last_step:
            return
        self._last_step = trainer.global_step
        self.advance_progress(1)
        if trainer.global_step % CHECK_INTERVAL_STEPS == 0:
            self._check_loss(trainer, module, checks_weights=False)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        """Check the last steps, and the weights that they produced."""
        self._check_loss(trainer, module, checks_weights=True)

    def _check_loss(self, trainer: Trainer, module: Any, checks_weights: bool) -> None:
        is_finite = not checks_weights or module.has_finite_state()
        metrics = {}
        if self._losses:
            rank_losses = self.context.gather(float(torch.stack(self._losses).mean()))
            metrics = {"loss": sum(rank_losses) / len(rank_losses), "lr": self._lr}
            is_finite &= math.isfinite(metrics["loss"])
            self._losses = []
        if not is_finite:
            raise FgfError(
                f"The loss stopped being finite by step {trainer.global_step:,}. Any checkpoint is from before that. "
                f"Lower the learning rate, which is {module.recipe.lr:g}."
            )
        for logger in trainer.loggers if metrics else ():
            logger.log_metrics(metrics, trainer.global_step)
