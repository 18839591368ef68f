"""The environment of all tests, and the fixtures that several test packages share."""

import os
import shutil

import pytest

# Tests run two at a time, and never connect to W&B or the hub, even if the user is logged in.
os.environ.update(OMP_NUM_THREADS="1", WANDB_MODE="offline", WANDB_ERROR_REPORTING="false", HF_HUB_OFFLINE="1")
os.environ.pop("FGF_DATA", None)

import torch
import wandb
from hypothesis import settings

import fgf
from fgf.cli import evaluate, train
from fgf.cli.errors import ERROR_EXIT_CODE
from fgf.report.figures.render import RenderedFigure
from testbed import DATA, MODELS
from testbed.builders import write_identity_directories
from testbed.programs import QUIET_OPTIONS, TINY_OPTIONS
from testbed.wandb_server import MockWandbServer

DETECTOR_FILE = MODELS / "face_detection_yunet_2023mar.onnx"
MAX_ERROR_LINES = 3

torch.set_num_threads(1)
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("quick")

if DETECTOR_FILE.exists():
    os.environ["FGF_DETECTOR"] = str(DETECTOR_FILE)


@pytest.fixture(autouse=True)
def use_temporary_working_directory(tmp_path, monkeypatch):
    """Make `tmp_path` the working directory, so that the default workspace is `tmp_path`/runs."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def real_data():
    """The directory of the real datasets. The test is skipped without it."""
    if not (DATA / "lfw").is_dir():
        pytest.skip(f"{DATA / 'lfw'} does not exist. Set FGF_TEST_DATA.")
    return DATA


@pytest.fixture(scope="session")
def real_models(real_data):
    """The directory of the published models. The test is skipped without it."""
    if not (MODELS / "edgeface_xxs.pt").exists():
        pytest.skip(f"{MODELS / 'edgeface_xxs.pt'} does not exist.")
    return MODELS


@pytest.fixture(scope="session")
def study(tmp_path_factory):
    """A workspace with a tiny demo study, its evaluation in out/, and their W&B runs."""
    workspace = tmp_path_factory.mktemp("study")
    options = [*TINY_OPTIONS, "recipe.steps=40", "trainer.verifications=2", f"workspace={workspace}"]
    train.main(["-m", "stage=finetune,scratch", *options])
    evaluate.main([f"out={workspace / 'out'}", "bootstrap=200", f"workspace={workspace}"])
    return workspace


@pytest.fixture(scope="session")
def demo(study):
    """The directory of the study's generated datasets: msceleb/, vggface2/ and dfw/."""
    return next((study / "cache").glob("demo-*"))


@pytest.fixture(scope="session")
def pretrain_stage(study):
    """The directory of the study's pretrain stage."""
    return next(study.glob("pretrain-*"))


@pytest.fixture
def workspace(tmp_path, demo):
    """The default workspace, with no stage, and with the demo's datasets in its cache."""
    shutil.copytree(demo, tmp_path / "runs" / "cache" / demo.name)
    return tmp_path / "runs"


@pytest.fixture(scope="session")
def custom_datasets(tmp_path_factory):
    """The parent of three datasets with 6 images for each identity: first/, second/ and general/."""
    root = tmp_path_factory.mktemp("datasets")
    identity_counts = {"first": 24, "second": 24, "general": 40}
    for dataset_index, (dataset_name, identity_count) in enumerate(identity_counts.items()):
        # The suffixes are letters, because a name with a number counts as an anonymous id.
        suffixes = [chr(ord("a") + index % 26) * 3 + "z" * (index // 26) for index in range(identity_count)]
        names = [f"{dataset_name} {suffix}" for suffix in suffixes]
        write_identity_directories(root / dataset_name, names, first_identity=100 * dataset_index)
    return root


@pytest.fixture
def finetune_options(custom_datasets, pretrain_stage):
    """train.py's options for a short fine-tune of `pretrain_stage` with a general set. They name no new set."""
    data_options = [f"data.general.root={custom_datasets / 'general'}", "data.general.boxes=false"]
    data_options += ["data=custom", "data.new.boxes=false"]
    return [*data_options, f"init={pretrain_stage}", "finetune.steps=10", "finetune.batch_size=8", *QUIET_OPTIONS]


@pytest.fixture
def run_finetune(custom_datasets, pretrain_stage):
    """A function that runs a short `fgf.finetune` on the dataset first/, and returns the model."""

    def run_with_defaults(strategy, model=pretrain_stage, has_general_set=True, **options):
        new = {"root": custom_datasets / "first", "boxes": False}
        general = {"root": custom_datasets / "general", "boxes": False} if has_general_set else None
        defaults = {"steps": 12, "batch_size": 8, "trainer": {"verifications": 0}}
        return fgf.finetune(model, new, general, strategy, **defaults | options)

    return run_with_defaults


@pytest.fixture
def run_expecting_error(capsys):
    """A function that runs a program, asserts that it exits with a short error message, and returns the message."""

    def run_program(program, *arguments):
        with pytest.raises(SystemExit) as exit_info:
            program.main([*arguments, "logger=csv"])
        message = capsys.readouterr().err
        assert exit_info.value.code == ERROR_EXIT_CODE
        assert len(message.splitlines()) <= MAX_ERROR_LINES
        return message

    return run_program


@pytest.fixture
def skip_figure_rendering(monkeypatch):
    """Make reports create their figures but write them as empty files. Rendering takes most of a report's time."""
    monkeypatch.setattr("fgf.report.html.render_figures", lambda figures: [RenderedFigure(b"", b"")] * len(figures))


@pytest.fixture
def wandb_server(tmp_path, monkeypatch):
    """A MockWandbServer, to which the user is logged in. No setting selects a W&B mode."""
    server = MockWandbServer()
    wandb.teardown()  # The client reads its environment variables once.
    monkeypatch.delenv("WANDB_MODE")
    monkeypatch.setenv("WANDB_BASE_URL", server.url)
    monkeypatch.setenv("WANDB_API_KEY", "0" * 40)
    monkeypatch.setenv("WANDB_CONFIG_DIR", str(tmp_path / "config"))
    monkeypatch.setenv("NETRC", str(tmp_path / "netrc"))
    monkeypatch.setattr("fgf.utils.tracking.FINISH_TIMEOUT_SECONDS", 2)
    yield server
    wandb.teardown()
    server.stop()
