"""The entry point of train.py and fgf-train. It composes conf/train/config.yaml, and hands the job to `run_job`."""

import re
import shutil
import sys
from typing import TYPE_CHECKING

from hydra.core.hydra_config import HydraConfig
from omegaconf import OmegaConf

from fgf.cli.errors import report_errors
from fgf.cli.help import format_resolved_options
from fgf.cli.program import get_override_keys, is_sweep, run_program
from fgf.errors import FgfError, format_suggestion
from fgf.study.stage_names import TRAINABLE_STAGE_NAMES
from fgf.utils.config import Config, is_component, list_group_choices
from fgf.utils.console import SYNTHETIC_DATA_NOTICE, log_message
from fgf.utils.system import suspend_garbage_collection

if TYPE_CHECKING:
    from fgf.study.job import TrainJob


def main(arguments: list[str] | None = None) -> None:
    """Run train.py with `arguments`, or else with those of the command line."""
    arguments = sys.argv[1:] if arguments is None else arguments
    OmegaConf.register_new_resolver("resolved_options", format_resolved_options, replace=True)
    with report_errors("train"):
        _require_slurm(arguments)
    if any(re.fullmatch(r"\+?launcher=\w+", argument) for argument in arguments):
        # Shared pretraining goes first, so that no job holds a GPU only to wait for it.
        run_program("train", train, [*arguments, "++only_shared=true"])
    run_program("train", train, arguments)


def train(config: Config) -> float | None:
    """Run one job. The result is the objective of a sweeper that optimizes."""
    with suspend_garbage_collection():
        from fgf.study.job import create_job
        from fgf.study.runner import run_job

    hydra_config = HydraConfig.get()
    explicit_keys = get_override_keys(hydra_config.overrides.task)
    if "launcher" in explicit_keys and not is_sweep():
        raise FgfError("launcher= submits a sweep's jobs. Add -m, even for one job.")
    is_optimizing_sweep = is_sweep() and not hydra_config.sweeper._target_.endswith("BasicSweeper")
    config["objective"] = config["objective"] or is_optimizing_sweep
    if "strategy" in config:
        config["strategy"] = _select_chosen_strategies(config["strategy"])
    job = create_job(config, explicit_keys)
    if not is_sweep():
        _check_single_job(job, explicit_keys)
    elif job.export:
        raise FgfError("Each job of a sweep would replace the last one's export=. Repeat the chosen job alone with it.")
    if job.data.is_generated:
        log_message(SYNTHETIC_DATA_NOTICE)
    return run_job(job)


def _require_slurm(arguments: list[str]) -> None:
    """Check the raw arguments, because Hydra's launcher would fail before any job could."""
    is_submission = "launcher=slurm" in arguments and ("-m" in arguments or "--multirun" in arguments)
    if is_submission and not shutil.which("srun"):
        raise FgfError("launcher=slurm needs SLURM's srun. Run it on the cluster's login node.")


def _select_chosen_strategies(configs: Config) -> Config:
    """Drop the options of a strategy that this job does not use. Only a sweep may have those, for its other jobs."""
    chosen = {name: options for name, options in configs.items() if is_component(options) or name == "auto"}
    known_names = list_group_choices("strategy")
    for name in configs.keys() - chosen.keys():
        if name not in known_names:
            suggestion = format_suggestion(name, known_names)
            raise FgfError(f"There is no strategy {name}.{suggestion} Write strategy.NAME.OPTION=VALUE.")
        if not is_sweep():
            raise FgfError(f"strategy.{name} has options, but is not chosen. Add strategy={name}.")
    return chosen


def _check_single_job(job: "TrainJob", explicit_keys: set[str]) -> None:
    """Check for options that only another job of a sweep could use."""
    stage_name = job.stage.name
    if any(key.startswith("budget") for key in explicit_keys) and not (job.objective or job.uses_search):
        raise FgfError("budget would have no effect, because it is for strategy=auto. Add that, or leave it out.")
    if (job.strategy or job.uses_search) and stage_name != "finetune":
        raise FgfError(f"A strategy applies to stage=finetune, not to stage={stage_name}.")
    trained_names = {"pretrain", stage_name} if stage_name == "finetune" else {stage_name}
    other_names = set(TRAINABLE_STAGE_NAMES) - trained_names
    other_keys = [key for key in sorted(explicit_keys) if key.partition(".")[0] in other_names]
    if other_keys:
        log_message(
            f"{other_keys[0]} is for another stage than stage={stage_name}, and applies when that one is trained."
        )
