"""The `trainer` config group: fgf's own options, and the arguments that pass through to `pl.Trainer`."""

import inspect
from typing import Any, Literal

from pydantic import ConfigDict, NonNegativeFloat, NonNegativeInt, PositiveInt, field_validator, model_validator

from fgf.errors import FgfError, format_suggestion
from fgf.utils.config import TARGET_KEY, Config, PresetSettings, accepts_keyword, is_component, resolve_target

DEFAULT_TRAINER = "pytorch_lightning.Trainer"
DDP_STRATEGIES = ("auto", "ddp", "ddp_find_unused_parameters_true", "ddp_find_unused_parameters_false")

_REFUSAL_REASONS = {
    ("max_steps", "max_epochs", "min_steps", "min_epochs"): (
        "each stage has its own length. Use recipe.steps or recipe.epochs"
    ),
    ("max_time",): "a stage's result must not depend on the clock. Stop the job with SIGTERM, and it resumes later",
    ("callbacks",): "the callbacks group sets them, as in '+callbacks.NAME={_target_:MODULE.CLASS}'",
    ("logger",): "the logger group sets it, as in logger=tensorboard",
    ("num_nodes",): "torchrun or srun sets it. Start the same command on each node",
    ("default_root_dir",): "each stage has its own directory. Use workspace=DIR",
    ("use_distributed_sampler", "reload_dataloaders_every_n_epochs"): (
        "one loader draws and shards the batches of all epochs"
    ),
    ("barebones",): "it disables the checkpoints from which a stage resumes",
    ("val_check_interval", "check_val_every_n_epoch", "num_sanity_val_steps", "limit_val_batches"): (
        "a callback verifies the model, and there is no validation loop. Use trainer.verifications"
    ),
    ("limit_test_batches", "limit_predict_batches", "inference_mode"): "only `fit` runs. Use evaluate.py",
    ("model_registry",): "a model that was trained on faces is never uploaded. Use export=FILE",
}
REFUSED_ARGUMENTS = {name: reason for names, reason in _REFUSAL_REASONS.items() for name in names}

# Arguments that leave the weights as they are, apart from rounding. Any other is part of the stage key.
READ_ONLY_ARGUMENTS = {
    *("benchmark", "deterministic", "detect_anomaly", "strategy", "profiler", "log_every_n_steps"),
    *("enable_autolog_hparams", "enable_checkpointing", "enable_model_summary", "enable_progress_bar"),
}
# The values at which an argument has no effect, apart from None.
NEUTRAL_VALUES = {
    TARGET_KEY: DEFAULT_TRAINER,
    "accumulate_grad_batches": 1,
    "gradient_clip_val": 0,
    "sync_batchnorm": False,
    "fast_dev_run": False,
    "overfit_batches": 0,
}


class TrainerSettings(PresetSettings):
    """How a stage runs. Any option that is not a field is an argument of `pl.Trainer`."""

    model_config = ConfigDict(extra="allow")
    preset = ("trainer/default", "")

    accelerator: Literal["auto", "cpu", "cuda"]
    devices: PositiveInt
    precision: Literal["32-true", "bf16-mixed", "16-mixed"]
    accumulate_grad_batches: PositiveInt
    gradient_clip_val: NonNegativeFloat | None
    compile: bool
    workers: NonNegativeInt | None  # For each device. None uses the spare cores.
    decoded_cache_gb: NonNegativeFloat
    verifications: NonNegativeInt  # After the one before the first step. 0 turns them all off.
    stop_on_collapse: bool
    checkpoint_seconds: NonNegativeFloat

    @field_validator("accelerator", "precision", mode="before")
    @classmethod
    def _resolve_synonym(cls, value: Any) -> Any:
        synonyms = {"gpu": "cuda", "32": "32-true", "16": "16-mixed", "bf16": "bf16-mixed"}
        return synonyms.get(str(value), value)

    @model_validator(mode="after")
    def _validate_arguments(self) -> "TrainerSettings":
        arguments = self.arguments
        for name in arguments.keys() & REFUSED_ARGUMENTS:
            raise FgfError(f"trainer.{name}={arguments[name]} is refused, because {REFUSED_ARGUMENTS[name]}.")
        strategy = arguments.get("strategy", "auto")
        if not is_component(strategy) and strategy not in DDP_STRATEGIES:
            raise FgfError(
                f"trainer.strategy={strategy} is refused, because fgf starts the processes itself and needs all "
                f"weights on each. Use one of {', '.join(DDP_STRATEGIES)}, or a DDPStrategy as a _target_."
            )
        # Lightning takes seconds to import, so it is consulted only for an argument that is not known here.
        for name in arguments.keys() - READ_ONLY_ARGUMENTS - NEUTRAL_VALUES.keys():
            trainer_class = resolve_target(arguments, "trainer")
            if not accepts_keyword(trainer_class, name):
                known_names = [*inspect.signature(trainer_class).parameters, *type(self).model_fields]
                suggestion = format_suggestion(f"trainer.{name}", (f"trainer.{known}" for known in known_names))
                raise FgfError(f"There is no option trainer.{name}.{suggestion or ' See --help.'}")
        return self

    @property
    def arguments(self) -> Config:
        """The `_target_` and the arguments that pass through unchanged."""
        typed_arguments = self.model_dump(include={"accumulate_grad_batches", "gradient_clip_val"})
        return typed_arguments | (self.model_extra or {})

    @property
    def key_options(self) -> Config:
        """The options that can change the weights, and so are part of the stage key."""
        options = {
            name: value
            for name, value in self.arguments.items()
            if name not in READ_ONLY_ARGUMENTS and value not in (None, NEUTRAL_VALUES.get(name))
        }
        return {"precision": self.precision} | options

    @property
    def is_shortened(self) -> bool:
        """Whether this is a debug run, which trains on fewer batches than its recipe asks for."""
        return not self.key_options.keys().isdisjoint({"fast_dev_run", "overfit_batches", "limit_train_batches"})
