"""A training job: the validated options of train.py or fgf.finetune."""

from typing import Any, Literal, Self

from pydantic import Field, InstanceOf, NonNegativeInt, SerializeAsAny, field_validator, model_validator

from fgf.data.benchmark import BenchmarkSettings
from fgf.errors import FgfError
from fgf.models.factory import ModelSettings
from fgf.models.io.load import ModelFileSettings
from fgf.models.loss_settings import LossSettings, create_loss_settings
from fgf.study.data_sources import DATA_SOURCES
from fgf.study.presets import resolve_presets
from fgf.study.settings import Budget, DataSettings
from fgf.study.unused_options import reject_unused_options
from fgf.training.recipe import Recipe
from fgf.training.strategies import Strategy
from fgf.training.strategies.registry import AUTO, create_strategy
from fgf.training.trainer_settings import TrainerSettings
from fgf.utils.config import Config, resolve_target
from fgf.utils.settings import BenchmarkName, Settings, UserPath, validate_config
from fgf.utils.tracking import LoggerSettings


class StageChoice(Settings):
    """The `stage` config group."""

    name: Literal["pretrain", "finetune", "scratch", "joint"]


class TrainJob(Settings):
    """The requested stage, and everything that determines it and the stages that it needs."""

    workspace: UserPath
    seed: NonNegativeInt
    init: ModelFileSettings | None
    export: UserPath | None
    stage: StageChoice
    data: DataSettings
    benchmark: BenchmarkSettings = BenchmarkSettings()
    benchmarks: dict[BenchmarkName, BenchmarkSettings]
    model: ModelSettings
    loss: SerializeAsAny[LossSettings]
    strategy: dict[str, InstanceOf[Strategy]]
    uses_search: bool = False  # strategy=auto
    is_default_search: bool = False  # Whether that is the default, and not the user's choice.
    budget: Budget
    verdict: bool  # Whether a fine-tune ends with its verdict.
    objective: bool  # Train without the validation identities, and return the model's score on them.
    pretrain: Recipe
    finetune: Recipe
    scratch: Recipe
    joint: Recipe
    # These replace `finetune` and `loss` for a new set that is the reference faces with simulated occlusions.
    simulation_recipe: Recipe | None = None
    simulation_loss: SerializeAsAny[LossSettings] | None = None
    datamodule: Config
    module: Config
    trainer: TrainerSettings
    callbacks: dict[str, Config] = Field(default_factory=dict)
    logger: LoggerSettings = LoggerSettings()
    only_shared: bool = False  # Stop before a fine-tune, and never wait for another job.

    @property
    def starts_from_timm_weights(self) -> bool:
        """Whether `model.pretrained` takes the place of `init`, because there is no old set to pretrain on."""
        is_finetune = self.stage.name == "finetune"
        if self.data.task_count:
            return self.model.pretrained and not self.data.old.root
        return self.model.pretrained and is_finetune and self.data.name == "custom" and not self.data.old.root

    @field_validator("init", mode="before")
    @classmethod
    def _expand_path(cls, init: object) -> object:
        return {"path": init} if isinstance(init, str) else init

    @field_validator("loss", "simulation_loss", mode="before")
    @classmethod
    def _resolve_loss(cls, loss: Any) -> LossSettings:
        return create_loss_settings(loss)

    @field_validator("callbacks", mode="before")
    @classmethod
    def _validate_callbacks(cls, callbacks: Any) -> Any:
        """An entry of null removes a callback."""
        if not isinstance(callbacks, dict):
            raise FgfError(f"callbacks must map each name to a config with a _target_, got {callbacks!r}.")
        callbacks = {name: callback for name, callback in callbacks.items() if callback is not None}
        for name, callback in callbacks.items():
            resolve_target(callback, f"callbacks.{name}")
        return callbacks

    @model_validator(mode="after")
    def _validate_combination(self) -> Self:
        DATA_SOURCES[self.data.name].validate_settings(self.data, self.benchmark)
        self._validate_label_free_sets()
        if self.objective and (self.stage.name != "finetune" or self.uses_search or self.export):
            raise FgfError("A search for the best options takes stage=finetune, with no strategy=auto and no export=.")
        if self.trainer.is_shortened and self.export:
            raise FgfError(f"export={self.export} is refused in a debug run, whose model is not fully trained.")
        return self

    def _validate_label_free_sets(self) -> None:
        for settings in self.data.new_sets.values():
            self.finetune.add_occlusions(settings.simulate)
            if settings.labels == "cluster" and not self.init:
                raise FgfError("labels=cluster needs a model whose embeddings it can cluster. Add init=FILE.")
            if self.objective and (settings.labels == "cluster" or self.simulation_recipe):
                raise FgfError("A search for the best options needs a labelled new set, on which it measures the gain.")


def create_job(config: Config, explicit_keys: set[str]) -> TrainJob:
    """Validate a config with the structure of conf/train/config.yaml. `explicit_keys` are the user's options.

    `config["strategy"]` maps each name to a Strategy, or to its options with a `_target_`. None is the default.
    """
    validate_config(Recipe, config["recipe"], "recipe.")
    resolved = resolve_presets(config, explicit_keys)
    strategy_configs = dict(resolved["strategy"])
    search_options = strategy_configs.pop(AUTO, None)
    if search_options:
        raise FgfError(f"There is no option strategy.auto.{next(iter(search_options))}. Its options are under budget.")
    strategies = {
        name: options if isinstance(options, Strategy) else create_strategy(name, options)
        for name, options in sorted(strategy_configs.items())
    }
    uses_search = search_options is not None
    is_default_search = uses_search and config.get("strategy") is None
    choices = {"strategy": strategies, "uses_search": uses_search, "is_default_search": is_default_search}
    job = validate_config(TrainJob, resolved | choices)
    reject_unused_options(job, explicit_keys)
    return job
