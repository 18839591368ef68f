"""Create the `pl.Trainer` of one stage."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import Checkpoint, ModelSummary, ProgressBar, StochasticWeightAveraging
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import MisconfigurationException
from pytorch_lightning.utilities.warnings import PossibleUserWarning

from fgf.errors import FgfError
from fgf.training.callbacks.checkpoint import AtomicCheckpointIO
from fgf.training.distributed import DistributedContext
from fgf.training.trainer_settings import TrainerSettings
from fgf.utils.config import create_factory

# Lightning's notices on devices, seeds and restored checkpoints. A profiler's and a callback's output stays.
NOTICE_LOGGERS = (
    "pytorch_lightning.utilities.rank_zero",
    "pytorch_lightning.accelerators.cuda",
    "lightning_fabric.utilities.rank_zero",
    "lightning_fabric.utilities.distributed",
)
# Lightning's warnings on choices that fgf makes on purpose.
EXPECTED_WARNINGS = (
    "You're resuming from a checkpoint that ended before the epoch ended",
    "Be aware that when using `ckpt_path`, callbacks used to create the checkpoint",
    "GPU available but not used",
    "SWA is currently only supported every epoch",
    ".*isinstance.treespec, LeafSpec",
)


def create_trainer(
    settings: TrainerSettings,
    context: DistributedContext,
    directory: Path,
    callbacks: list[Callback],
    loggers: list[Logger],
    step_count: int,
    epoch_steps: int,
    updates_batchnorm: bool,
) -> Trainer:
    """Create a Trainer for `step_count` optimizer steps, in epochs of `epoch_steps`, that writes to `directory`."""

    def has_callback(callback_class: type) -> bool:
        return any(isinstance(callback, callback_class) for callback in callbacks)

    factory = create_factory(settings.arguments)
    user_arguments = dict(factory.keywords)  # type: ignore[attr-defined]
    user_plugins = user_arguments.get("plugins") or []
    strategy = user_arguments.get("strategy", "auto")
    device = context.select_device(settings.accelerator)
    # SWA recomputes BatchNorm statistics in an additional epoch, which max_steps would cut off.
    needs_last_epoch = has_callback(StochasticWeightAveraging) and updates_batchnorm and step_count > 0
    defaults = {
        "benchmark": None if user_arguments.get("deterministic") else True,
        "enable_checkpointing": has_callback(Checkpoint),
        "enable_model_summary": has_callback(ModelSummary),
        "enable_progress_bar": has_callback(ProgressBar),
    }
    stage_arguments = {
        "accelerator": device.type,
        "devices": [device.index] if device.type == "cuda" else 1,
        "num_nodes": context.world_size,
        "strategy": ("ddp" if strategy == "auto" else strategy) if context.environment else "auto",
        "plugins": [
            context.environment or LightningEnvironment(),
            AtomicCheckpointIO(),
            *(user_plugins if isinstance(user_plugins, list) else [user_plugins]),
        ],
        "precision": settings.precision,
        "max_epochs": max(math.ceil(step_count / epoch_steps), 1),
        "max_steps": -1 if needs_last_epoch else step_count,
        "callbacks": callbacks,
        "logger": loggers,
        "default_root_dir": directory,
    }
    try:
        return factory(**defaults | user_arguments | stage_arguments)
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise FgfError(f"Lightning refuses the trainer's options: {error}") from error


@contextmanager
def explain_training_errors(images_per_device: int) -> Iterator[None]:
    """Convert the errors that an option causes to FgfError."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise FgfError(
            f"The GPU ran out of memory with {images_per_device} images a step. Lower recipe.batch_size and raise "
            "trainer.accumulate_grad_batches, raise trainer.devices, or set trainer.precision=bf16-mixed."
        ) from error
    except MisconfigurationException as error:
        raise FgfError(f"Lightning refuses the configuration: {error}") from error


@contextmanager
def suppress_lightning_notices() -> Iterator[None]:
    """Hide Lightning's routine notices, and its advice on workers, modes and logging intervals."""
    levels = {logger: logger.level for logger in map(logging.getLogger, NOTICE_LOGGERS)}
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", category=PossibleUserWarning)
        for message in EXPECTED_WARNINGS:
            warnings.filterwarnings("ignore", message)
        try:
            for logger in levels:
                logger.setLevel(logging.ERROR)
            yield
        finally:
            for logger, level in levels.items():
                logger.setLevel(level)
