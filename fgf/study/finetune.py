"""fgf.finetune: what train.py does with data=custom and init=, from Python."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fgf.data.datasets.factory import DEFAULT_WORKSPACE
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.models.face_model import FaceModel
from fgf.models.io.load import load_model
from fgf.models.loss_settings import create_loss_settings
from fgf.study.job import create_job
from fgf.study.runner import open_stage_root, run_stages
from fgf.study.study import Study
from fgf.training.datamodule import DatasetArgument
from fgf.training.strategies import Strategy
from fgf.training.strategies.registry import AUTO, create_strategies
from fgf.utils.config import Config, load_preset
from fgf.utils.system import flush_denormals


@flush_denormals()
def finetune(
    model: FaceModel | str | Path,
    new: DatasetArgument | Sequence[DatasetArgument],
    general: DatasetArgument | None = None,
    strategy: str | Strategy | Sequence[str | Strategy] | None = None,
    *,
    old: DatasetArgument | None = None,
    budget: float | Mapping[str, float] | None = None,
    loss: str | Mapping[str, Any] | None = None,
    trainer: Mapping[str, Any] | None = None,
    callbacks: Mapping[str, Any] | None = None,
    same_numbers: bool | None = None,
    seed: int = 0,
    workspace: str | Path = DEFAULT_WORKSPACE,
    **recipe: Any,
) -> FaceModel:
    """Return a copy of `model`, fine-tuned on `new`. fgf.evaluate and fgf.export then use what it held out.

    Args:
        model: A face model, or the path of one.
        new: A path, a face set, or a dict of a set's options, such as {"root": DIR, "aligned": True}. Without labels,
            it is {"root": DIR, "labels": "cluster"} or {"simulate": ["mask"]}. A list of sets is learnt in turn.
        general: Faces of the kind that the model must stay good at.
        strategy: A name, an instance, or a list of them. The default is "auto" with `general`, and otherwise "naive".
        old: The model's own training set.
        budget: The errors that "auto" may add on general faces.
        loss: A name, or a dict with a `name` or a `_target_`. The default is that of train.py.
        trainer: Options of the `trainer` group, including arguments of `pl.Trainer`.
        callbacks: Further callbacks, each as a name and a dict with a `_target_`.
        same_numbers: Whether a bare number is the same identity in every set.
        seed: Determines the batches, the augmentation and the classifier.
        workspace: The directory for stages and caches.
        recipe: Options of the recipe, such as `steps` or `lr`.
    """
    if isinstance(model, str | Path):
        model = load_model(model)
    if not isinstance(model, FaceModel):
        raise FgfError(f"finetune takes a face model, not a {type(model).__name__}. For a module, use fgf.wrap first.")
    sequence = list(new) if isinstance(new, list | tuple) else []
    datasets: dict[str, Any] = {"old": old, "new": None if sequence else new, "general": general}
    data: Config = {"name": "custom", "same_numbers": same_numbers, "sequence": list(map(_get_set_options, sequence))}
    data |= {role: {"name": role} | _get_set_options(dataset) for role, dataset in datasets.items()}
    config = _load_default_config() | {
        "workspace": workspace,
        "seed": seed,
        "init": {"path": "before"},
        "data": data,
        "model": {"family": model.family},
        "budget": {} if budget is None else budget,
        "loss": create_loss_settings(loss or "cosface").to_options(),
        "strategy": None if strategy is None else _create_strategy_configs(strategy),
        "trainer": dict(trainer or {}),
        "callbacks": load_preset("callbacks/default") | dict(callbacks or {}),
        "finetune": recipe,
    }
    explicit_keys = {f"finetune.{name}" for name in recipe}
    if loss:
        explicit_keys |= {f"loss.{name}" for name in loss} if isinstance(loss, Mapping) else {"loss"}
    job = create_job(config, explicit_keys)
    if job.trainer.devices > 1:
        raise FgfError(f"fgf.finetune trains on one device, got devices={job.trainer.devices}. Use train.py.")

    datasets |= {settings.name: dataset for settings, dataset in zip(job.data.sequence, sequence, strict=True)}
    open_sets = {role: dataset for role, dataset in datasets.items() if isinstance(dataset, FaceSet)}
    with open_stage_root(job) as stage_root:
        study = Study.open(job, stage_root, model.clone(), open_sets)
        run_stages(study, is_recorded=not open_sets)  # evaluate.py could not reopen a face set from a record.
        return study.load_result(study.create_finetune_stage())


def _load_default_config() -> Config:
    """Return what Hydra composes for stage=finetune, apart from the groups that `finetune` has arguments for."""
    sections = {name: load_preset("train/config", name) for name in ("recipe", "datamodule", "module")}
    empty_sections: Config = {name: {} for name in ("benchmarks", "pretrain", "scratch", "joint")}
    options = {"init_recipe": load_preset("gentle_recipe"), "stage": load_preset("stage/finetune")}
    return (
        sections
        | empty_sections
        | options
        | {"export": None, "objective": False, "verdict": False, "init_strategy": AUTO}
    )


def _get_set_options(dataset: DatasetArgument | None) -> Config:
    if isinstance(dataset, Mapping):
        return dict(dataset)
    return {"root": dataset.source if isinstance(dataset, FaceSet) else dataset}


def _create_strategy_configs(strategy: str | Strategy | Sequence[str | Strategy]) -> Config:
    choices = [strategy] if isinstance(strategy, str | Strategy) else list(strategy)
    search_config: Config = {AUTO: {}} if AUTO in choices else {}
    return create_strategies([choice for choice in choices if choice != AUTO]) | search_config
