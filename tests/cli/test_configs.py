"""Every choice in conf/ has valid values, and --help lists it."""

import re
import subprocess
import sys

import pytest
import torch
from hydra import compose, initialize_config_dir
from omegaconf import OmegaConf
from pytorch_lightning import Callback
from pytorch_lightning.loggers import Logger

from fgf.cli.evaluation_job import EvaluateJob
from fgf.cli.program import get_override_keys
from fgf.models.factory import create_model
from fgf.models.losses import create_loss
from fgf.study.job import create_job
from fgf.training.distributed import SINGLE_PROCESS
from fgf.training.trainer import create_trainer
from fgf.utils.config import create_component, list_group_choices
from fgf.utils.filesystem import CONFIG_DIRECTORY
from fgf.utils.settings import validate_config
from testbed import ROOT

EVALUATE_GROUPS = ["benchmark", "overlap", "logger", "evaluate/experiment"]
TRAIN_GROUPS = ["data", "model", "loss", "stage", "strategy", "benchmark", "trainer", "callbacks", "logger", "debug"]
TRAIN_GROUPS += ["train/launcher", "train/experiment"]
# The values that a choice leaves to the user.
REQUIRED_OVERRIDES = {"data=custom": ["data.new.root=faces"], "model=timm": ["model.name=resnet18"]}


def list_overrides(*groups):
    """Return the override that selects each choice of `groups`."""
    overrides = []
    for group in groups:
        key = "+overlap" if group == "overlap" else group.rpartition("/")[2]
        overrides += [f"{key}={choice}" for choice in list_group_choices(group)]
    return overrides


TRAIN_OVERRIDES = list_overrides(*TRAIN_GROUPS)
# An evaluation has no Trainer, and so no Lightning logger.
EVALUATE_OVERRIDES = [override for override in list_overrides(*EVALUATE_GROUPS) if override != "logger=tensorboard"]


@pytest.fixture(autouse=True)
def set_data_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("FGF_DATA", str(tmp_path))


def compose_config(program, overrides, **options):
    with initialize_config_dir(str(CONFIG_DIRECTORY / program), version_base="1.3"):
        return compose("config", overrides, **options)


def resolve_config(config):
    return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)


def create_train_job(override):
    """Compose and validate the job that has `override`. Unless that selects other data, it uses data=demo."""
    overrides = [override, *REQUIRED_OVERRIDES.get(override, [])]
    if not override.startswith(("data=", "experiment=paper")):
        overrides.append("data=demo")
    return create_job(resolve_config(compose_config("train", overrides)), get_override_keys(overrides))


def test_every_config_group_is_covered():
    directories = {file.parent.relative_to(CONFIG_DIRECTORY).as_posix() for file in CONFIG_DIRECTORY.rglob("*.yaml")}
    assert directories - {".", "train", "evaluate"} == {*TRAIN_GROUPS, *EVALUATE_GROUPS}


@pytest.mark.parametrize("choice", list_group_choices("data"))
def test_data_choice_selects_its_source(choice):
    assert create_train_job(f"data={choice}").data.name == choice


@pytest.mark.parametrize("choice", list_group_choices("stage"))
def test_stage_choice_selects_its_stage(choice):
    assert create_train_job(f"stage={choice}").stage.name == choice


@pytest.mark.parametrize("choice", list_group_choices("benchmark"))
def test_benchmark_choice_selects_its_format(choice):
    assert create_train_job(f"benchmark={choice}").benchmark.kind == choice


@pytest.mark.parametrize("choice", list_group_choices("model"))
def test_model_choice_creates_its_backbone(choice):
    job = create_train_job(f"model={choice}")
    with torch.device("meta"):  # No weight is allocated.
        model = create_model(job.model)
    assert model.family == choice
    assert model.preprocessing.side == job.model.size


@pytest.mark.parametrize("choice", list_group_choices("loss"))
def test_loss_choice_computes_a_loss(choice):
    settings = create_train_job(f"loss={choice}").loss
    loss = create_loss(settings, embedding_size=8, num_classes=2)
    assert settings.name == choice
    assert loss(torch.randn(4, 8), torch.tensor([0, 0, 1, 1])).isfinite()


@pytest.mark.parametrize("choice", list_group_choices("strategy"))
def test_strategy_choice_creates_its_class(choice):
    job = create_train_job(f"strategy={choice}")
    class_names = {name: type(strategy).__name__.lower() for name, strategy in job.strategy.items()}
    assert class_names == ({} if choice in ("naive", "auto") else {choice: choice})
    assert job.uses_search == (choice == "auto")


@pytest.mark.parametrize("override", list_overrides("trainer", "debug"))
def test_trainer_and_debug_choices_create_a_trainer(tmp_path, override):
    settings = create_train_job(override).trainer.model_copy(update={"accelerator": "cpu"})
    trainer = create_trainer(settings, SINGLE_PROCESS, tmp_path, [], [], 10, 5, updates_batchnorm=True)
    assert trainer.precision == settings.precision
    is_shortened = bool(trainer.fast_dev_run or trainer.overfit_batches or trainer.limit_train_batches != 1)
    assert is_shortened == settings.is_shortened == override.startswith("debug=")


@pytest.mark.parametrize("choice", list_group_choices("callbacks"))
def test_callbacks_choice_creates_its_callbacks(demo, choice):
    configs = create_train_job(f"callbacks={choice}").callbacks
    assert bool(configs) == (choice != "none")
    for name, config in configs.items():
        assert isinstance(create_component(config, name, benchmark=demo / "dfw"), Callback)


@pytest.mark.parametrize("choice", list_group_choices("logger"))
def test_logger_choice_creates_its_logger(tmp_path, choice):
    settings = create_train_job(f"logger={choice}").logger
    assert settings.wandb == (choice == "wandb")
    assert list(settings.components) == ([] if choice in ("wandb", "csv") else [choice])
    for name, config in settings.components.items():
        assert isinstance(create_component(config, name, save_dir=str(tmp_path)), Logger)


@pytest.mark.parametrize("override", list_overrides("train/launcher"))
def test_launcher_choice_requests_a_task_for_each_device(override):
    config = compose_config("train", [override, "trainer.devices=4"], return_hydra_config=True)
    launcher = resolve_config(config.hydra.launcher)  # The launcher's structured config validates the values.
    assert launcher["tasks_per_node"] == launcher["gpus_per_node"] == 4


@pytest.mark.parametrize("override", list_overrides("train/experiment"))
def test_training_experiment_is_a_valid_job_that_differs_from_the_default(override):
    assert create_train_job(override) != create_train_job("data=demo")


@pytest.mark.parametrize("override", EVALUATE_OVERRIDES)
def test_evaluation_choice_is_a_valid_job(override):
    config = resolve_config(compose_config("evaluate", [override]))
    job = validate_config(EvaluateJob, config)
    assert job.benchmark.kind == config["benchmark"]["kind"]
    assert job.overlap.keys() == config["overlap"].keys()


@pytest.mark.parametrize(("program", "overrides"), [("train", TRAIN_OVERRIDES), ("evaluate", EVALUATE_OVERRIDES)])
def test_help_lists_every_choice_without_importing_torch(program, overrides):
    command = [sys.executable, "-X", "importtime", ROOT / f"{program}.py", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "hydra" in process.stderr
    assert "torch" not in process.stderr
    choices_by_key = dict(re.findall(r"^ +(\+?\w+)= +(.*)$", process.stdout, re.MULTILINE))
    for override in overrides:
        key, _, choice = override.partition("=")
        assert choice in choices_by_key[key].split(", ")
