"""Run train.py's or evaluate.py's function under Hydra."""

import os
import re
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Iterable
from pathlib import Path
from unittest.mock import patch

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from fgf.cli.errors import report_errors
from fgf.errors import FgfError
from fgf.utils.config import Config
from fgf.utils.filesystem import CONFIG_DIRECTORY
from fgf.utils.system import is_cluster_launch, is_submitit_job

DOTTED_OPTION_PATTERN = re.compile(r"(?!hydra)\w+(\.[\w-]+)+=")

type JobFunction = Callable[[Config], float | None]  # The result is the objective of a sweeper that optimizes.


def run_program(name: str, job_function: JobFunction, arguments: list[str]) -> None:
    """Compose conf/`name`/config.yaml with `arguments`, and call `job_function` once for each job."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # Hydra then raises its errors, for `report_errors`.
    # The typed settings validate dotted options, because they know more of them than the YAML files list.
    overrides = [f"++{argument}" if DOTTED_OPTION_PATTERN.match(argument) else argument for argument in arguments]
    # Hydra 1.3 gives argparse a help text that is not a string, which Python 3.14's check refuses.
    skip_help_check = patch.object(ArgumentParser, "_check_help", create=True)
    with report_errors(name), skip_help_check, patch.object(sys, "argv", [sys.argv[0], *overrides]):
        hydra.main(str(CONFIG_DIRECTORY / name), "config", version_base="1.3")(_HydraTask(name, job_function))()


def is_sweep() -> bool:
    """Return whether the running job is part of a multirun."""
    return HydraConfig.get().mode == RunMode.MULTIRUN


def get_override_keys(overrides: Iterable[str]) -> set[str]:
    """Return the keys of Hydra's `overrides`."""
    return {override.lstrip("+~").partition("=")[0] for override in overrides}


class _HydraTask:
    """A class and not a closure, so that a cluster launcher can pickle it."""

    def __init__(self, name: str, job_function: JobFunction) -> None:
        self.job_function = job_function
        self.__name__ = name
        self.__code__ = job_function.__code__

    def __call__(self, config: DictConfig) -> float | None:
        # Ranks that share a sweep cannot continue once one has failed. Submitted ranks have one job each.
        continues_sweep = is_sweep() and (is_submitit_job() or not is_cluster_launch())
        with report_errors(self.__name__, continues_sweep):
            if HydraConfig.get().sweeper.params and not is_sweep():
                raise FgfError("This experiment is a sweep of several jobs. Add -m to run them all.")
            return self.job_function(OmegaConf.to_container(config, resolve=True, throw_on_missing=True))  # type: ignore[arg-type]


def _get_data_directory() -> str:
    if not os.environ.get("FGF_DATA"):
        raise FgfError("Set FGF_DATA to the directory that holds the datasets. docs/paper.md shows what goes where.")
    return os.environ["FGF_DATA"]


def _get_path_if_exists(path: str) -> str | None:
    return path if Path(path).expanduser().exists() else None


def _find_first_file(directory: str, *names: str) -> str:
    """Return the first of `names` that exists in `directory`, or else the first, for the error message."""
    paths = [f"{directory}/{name}" for name in names]
    return next(filter(_get_path_if_exists, paths), paths[0])


_RESOLVERS: dict[str, Callable[..., str | None]] = {
    "conf": CONFIG_DIRECTORY.as_posix,
    "default_data": lambda: "paper" if os.environ.get("FGF_DATA") else "demo",
    "fgf_data": _get_data_directory,
    "first_of": _find_first_file,
    "if_exists": _get_path_if_exists,
}
for _name, _resolver in _RESOLVERS.items():
    OmegaConf.register_new_resolver(_name, _resolver, replace=True)
