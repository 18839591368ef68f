"""Train one stage: create the DataModule, the LightningModule and the Trainer, and call `trainer.fit`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from pytorch_lightning import Callback
from pytorch_lightning.loggers import Logger

from fgf import legacy
from fgf.errors import FgfError
from fgf.models.face_model import FaceModel
from fgf.study.logger import StageLogger, record_curves
from fgf.study.stage_callbacks import create_callbacks
from fgf.study.stage_names import TRIAL
from fgf.study.stages import Stage
from fgf.study.study import Study
from fgf.study.workspace import CHECKPOINT_FILE, save_stage
from fgf.training.callbacks.checkpoint import TimedCheckpointCallback
from fgf.training.callbacks.loss_monitor import LossMonitorCallback
from fgf.training.callbacks.unreadable_images import UnreadableImagesCallback
from fgf.training.callbacks.wall_time import WallTimeCallback
from fgf.training.datamodule import FaceDataModule, compute_epoch_steps
from fgf.training.distributed import DistributedContext
from fgf.training.lightning_module import MODULE_OPTIONS, FaceLightningModule
from fgf.training.trainer import create_trainer, explain_training_errors, suppress_lightning_notices
from fgf.utils.config import Config, create_component, create_factory
from fgf.utils.console import log_message, report_progress
from fgf.utils.tracking import get_benchmark_prefixes, open_wandb_run


def train_stage(study: Study, stage: Stage, context: DistributedContext) -> None:
    """Train `stage`, or resume it from its checkpoint, and save its model."""
    wall_time = WallTimeCallback()
    settings = study.job.trainer
    recipe = stage.recipe
    directory = study.get_directory(stage)
    checkpoint = directory / CHECKPOINT_FILE
    step_count = recipe.compute_step_count(len(stage.faces), settings.accumulate_grad_batches)
    epoch_steps = compute_epoch_steps(len(stage.faces), recipe.batch_size, settings.accumulate_grad_batches)
    prefixes = get_benchmark_prefixes([] if stage.name == TRIAL else list(study.data.benchmarks))
    content = "with simulated occlusions" if stage.tasks[0].is_from_reference else f"of {len(stage.faces.ids):,} people"
    log_message(f"{stage.title}: {len(stage.faces):,} images {content}")
    if context.is_global_zero:
        legacy.upgrade_checkpoint(checkpoint, recipe, step_count)
        record_curves(directory, {study.data.benchmarks[name].digest: prefix for name, prefix in prefixes.items()})
    context.wait_for_all()

    torch.manual_seed(stage.seed)  # For the initial weights of the backbone and the classifier.
    model = study.load_model(stage.parent) if stage.parent else stage.init.create_untrained_model()
    old_task = stage.rehearsed_task or study.data.tasks.get("old")
    datamodule: FaceDataModule = _create_from_config(
        "datamodule",
        study.job.datamodule,
        FaceDataModule,
        faces=stage.faces,
        preprocessing=model.preprocessing,
        batch_size=recipe.batch_size,
        general=stage.reference,
        old=old_task.faces if old_task else None,
        photos_per_person=recipe.photos_per_person,
        augment=recipe.augment,
        num_workers=settings.workers,
        decoded_cache_gb=settings.decoded_cache_gb,
        seed=stage.seed,
        workspace=study.job.workspace,
        provenance=stage.provenance,
    )
    module: FaceLightningModule = _create_from_config(
        "module",
        study.job.module,
        FaceLightningModule,
        model=model,
        loss=stage.loss,
        strategy=stage.strategies,
        compile=settings.compile,
        **{name: getattr(recipe, name) for name in MODULE_OPTIONS},
    )
    with _open_loggers(study, stage, model, prefixes, context) as loggers:
        shows_progress = not settings.arguments.get("enable_progress_bar")
        with report_progress("  Training", step_count, shows_progress) as advance, suppress_lightning_notices():
            callbacks: list[Callback] = [
                wall_time,
                LossMonitorCallback(context, advance),
                UnreadableImagesCallback(context),
                *create_callbacks(study, prefixes, step_count),
                TimedCheckpointCallback(checkpoint, settings.checkpoint_seconds, context),
            ]
            trainer = create_trainer(
                settings, context, directory, callbacks, loggers, step_count, epoch_steps, recipe.batchnorm == "update"
            )
            with explain_training_errors(recipe.batch_size // context.world_size):
                trainer.fit(
                    module, datamodule, ckpt_path=checkpoint if checkpoint.exists() else None, weights_only=True
                )
        if context.is_global_zero:  # Before the W&B run is finished, which can time out.
            save_stage(directory, stage.record, model, wall_time.elapsed_seconds)


def _create_from_config(option: str, config: Config, base_class: type, /, **arguments: Any) -> Any:
    for name in config.keys() & arguments.keys():
        raise FgfError(f"{option}.{name}={config[name]} is refused, because the stage sets it. See --help.")
    try:
        instance = create_factory(config)(**arguments)
    except TypeError as error:
        raise FgfError(f"Cannot create {option} from {config}: {error}") from error
    if not isinstance(instance, base_class):
        raise FgfError(f"{option} must be a subclass of fgf.{base_class.__name__}, got {type(instance).__name__}.")
    return instance


@contextmanager
def _open_loggers(
    study: Study, stage: Stage, model: FaceModel, prefixes: dict[str, str], context: DistributedContext
) -> Iterator[list[Logger]]:
    """Yield the CSV and W&B logger, and those of the `logger` group. A trial or a debug run has only the CSV."""
    job = study.job
    directory = study.get_directory(stage)
    is_tracked = stage.name != TRIAL and not job.trainer.is_shortened
    wandb_settings = job.logger.model_copy(update={"wandb": job.logger.wandb and is_tracked and context.is_global_zero})
    strategies = {name: stage.record.settings[name] for name in stage.strategy_names}
    config = job.model_dump(mode="json", exclude={"strategy"}) | {"stage": {"name": stage.name}, "strategy": strategies}
    run_options: Config = {"name": stage.key, "group": study.name, "job_type": stage.name, "config": config}
    id_file = directory / "wandb_id"
    is_last_set = not stage.in_sequence or stage.tasks[0].role == study.data.new_tasks[-1].role
    is_requested = stage.name == job.stage.name and is_last_set
    with open_wandb_run(
        wandb_settings, job.workspace, job.data.is_generated, id_file, is_requested, **run_options
    ) as run:
        loggers: list[Logger] = [StageLogger(directory, run, model.card.steps, prefixes)]
        for name, component in job.logger.components.items() if is_tracked else ():
            logger = create_component(component, f"logger.{name}", save_dir=str(directory))
            if not isinstance(logger, Logger):
                raise FgfError(f"logger.{name} must create a pytorch_lightning Logger, got {type(logger)}.")
            loggers.append(logger)
        yield loggers
