"""Trainer arguments, callbacks, loggers and `_target_` components, from the command line."""

import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors import safe_open
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fgf
from fgf.cli import evaluate, train
from fgf.utils.tracking import format_gar_key
from testbed.builders import write_file
from testbed.programs import QUIET_OPTIONS, TINY_OPTIONS, has_same_weights, train_tiny_stage

SWA = "+callbacks.swa={_target_:pytorch_lightning.callbacks.StochasticWeightAveraging,swa_lrs:0.001}"
USER_CODE = """
import pytorch_lightning as pl
import torch
import fgf

class Loss(torch.nn.Module):
    def __init__(self, embedding_size, num_classes, smoothing):
        super().__init__()
        self.head = torch.nn.Linear(embedding_size, num_classes)
        self.smoothing = smoothing

    def forward(self, features, labels):
        return torch.nn.functional.cross_entropy(self.head(features), labels, label_smoothing=self.smoothing)

class Observer(pl.Callback):
    is_read_only = True

class Module(fgf.FaceLightningModule):
    def __init__(self, factor, **arguments):
        super().__init__(**arguments)
        self.factor = factor

    def training_step(self, batch, batch_idx):
        return self.factor * super().training_step(batch, batch_idx)
"""


@pytest.fixture(scope="module")
def baseline(tmp_path_factory, demo):
    """The directory of a scratch stage with default options."""
    workspace = tmp_path_factory.mktemp("options")
    shutil.copytree(demo, workspace / "cache" / demo.name)
    return train_tiny_stage(workspace, "stage=scratch")


@pytest.fixture
def user_code(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    yield write_file(tmp_path / "user_code.py", USER_CODE)
    sys.modules.pop("user_code", None)


@pytest.mark.parametrize(
    "options",
    [
        ["trainer.gradient_clip_val=0.01"],
        ["trainer.gradient_clip_val=0.001", "trainer.gradient_clip_algorithm=value", "trainer.precision=bf16"],
        ["trainer.accumulate_grad_batches=4"],
        ["loss=adaface"],
        ["recipe.optimizer={_target_:timm.optim.Lamb}"],
        ["recipe.scheduler={_target_:torch.optim.lr_scheduler.PolynomialLR,total_iters:400}"],
        ["recipe.augment.transform={_target_:torchvision.transforms.v2.GaussianBlur,kernel_size:5}"],
    ],
    ids=lambda options: options[0].partition("=")[0],
)
def test_option_that_changes_weights_gives_another_stage(baseline, options):
    stage = train_tiny_stage(baseline.parent, "stage=scratch", *options)
    assert stage != baseline
    assert not has_same_weights(stage, baseline)
    assert fgf.load_model(stage).card.steps == 12


def test_read_only_options_reuse_the_stage_and_change_no_weight(baseline, workspace, user_code, capsys, caplog):
    options = ["stage=scratch", "trainer.profiler=simple", "trainer.log_every_n_steps=2", "logger=tensorboard"]
    options += ["callbacks=[default,lr_monitor,model_checkpoint]", "+callbacks.mine={_target_:user_code.Observer}"]
    assert train_tiny_stage(baseline.parent, *options) == baseline
    assert "Already finished" in capsys.readouterr().out

    stage = train_tiny_stage(workspace, *options, "trainer.verifications=2")
    assert stage.name == baseline.name
    assert has_same_weights(stage, baseline)
    assert "FIT Profiler Report" in capsys.readouterr().err + caplog.text

    metrics = pd.read_csv(stage / "metrics.csv", index_col="step")
    assert len(metrics["lr-AdamW"].dropna()) == 6
    gar_key = format_gar_key("all", 3, 0.01)
    events = EventAccumulator(str(stage / "tensorboard")).Reload()
    curve = {event.step: event.value for event in events.Scalars(gar_key)}
    assert list(curve) == [0, 6, 12]
    assert curve == pytest.approx(metrics[gar_key].dropna().to_dict())

    (checkpoint,) = (stage / "checkpoints").iterdir()
    restored = fgf.FaceLightningModule.load_from_checkpoint(checkpoint).model
    torch.testing.assert_close(restored.state_dict(), fgf.load_model(stage).state_dict(), atol=0, rtol=0)


def test_optimizer_and_scheduler_get_the_recipes_learning_rate(baseline):
    optimizer = "recipe.optimizer={_target_:timm.optim.Lamb}"
    scheduler = "recipe.scheduler={_target_:torch.optim.lr_scheduler.PolynomialLR,total_iters:20}"
    options = ["recipe.lr=0.01", "callbacks=lr_monitor", "trainer.log_every_n_steps=1"]
    stage = train_tiny_stage(baseline.parent, "stage=scratch", optimizer, scheduler, *options)
    learning_rates = pd.read_csv(stage / "metrics.csv")["lr-Lamb"].dropna().tolist()
    assert learning_rates == pytest.approx([0.01 * (1 - step / 20) for step in range(12)])


@pytest.mark.parametrize("batchnorm", ["update", "frozen"])
def test_swa_saves_the_mean_of_its_epochs_weights(baseline, batchnorm):
    options = ["stage=scratch", "recipe.batch_size=64", "recipe.steps=30", f"recipe.batchnorm={batchnorm}"]
    stage = train_tiny_stage(baseline.parent, *options, SWA, "callbacks=[default,model_checkpoint]")
    weights = fgf.load_model(stage).backbone.state_dict()
    name = next(iter(weights))
    # Of 5 epochs, Lightning averages the weights with which epochs 3 and 4 start.
    files = [next(stage.glob(f"checkpoints/epoch={epoch}-*")) for epoch in (2, 3)]
    first, second = (torch.load(file)["state_dict"] for file in files)
    torch.testing.assert_close(weights[name], (first[f"model.backbone.{name}"] + second[f"model.backbone.{name}"]) / 2)
    counter = next(value for key, value in weights.items() if key.endswith("num_batches_tracked"))
    assert counter == {"update": 6, "frozen": 0}[batchnorm]  # The statistics are recomputed over one epoch, or kept.


@pytest.mark.parametrize(("choice", "step_count"), [("fast_dev_run", 1), ("limit", 2), ("overfit", 3)])
def test_debug_run_trains_every_stage_and_stores_nothing(workspace, capsys, monkeypatch, choice, step_count):
    steps = []
    monkeypatch.setattr(fgf.FaceLightningModule, "on_train_end", lambda module: steps.append(module.global_step))
    train.main([*TINY_OPTIONS, "trainer.verifications=0", f"debug={choice}"])
    assert steps == [step_count, step_count]
    assert "none of its stages is stored" in capsys.readouterr().out
    assert [path.name for path in workspace.iterdir()] == ["cache"]


def test_users_loss_trains_and_is_never_imported_from_the_workspace(workspace, user_code, monkeypatch):
    write_file(Path("my_conf/loss/mine.yaml"), "_target_: user_code.Loss\nsmoothing: 0.1\n")
    options = ["loss=mine", "--config-dir", "my_conf"]
    stage = train_tiny_stage(workspace, *options)
    assert set(fgf.load_model(stage).classifier) == {"head.weight", "head.bias"}
    assert "user_code" not in str(safe_open(stage / "model.safetensors", "pt").metadata())

    write_file(user_code, USER_CODE.replace("self.head(features)", "2 * self.head(features)"))
    del sys.modules["user_code"]
    assert not has_same_weights(train_tiny_stage(workspace, *options), stage)

    del sys.modules["user_code"]
    evaluate.main(["logger=csv", "bootstrap=0", "report=false"])
    assert "user_code" not in sys.modules


def test_users_module_replaces_the_lightning_module(baseline, user_code):
    options = ["stage=scratch", "recipe.weight_decay=0", "module._target_=user_code.Module", "module.factor=0"]
    trained, untrained = (
        fgf.load_model(train_tiny_stage(baseline.parent, *options, f"recipe.steps={steps}")) for steps in (3, 0)
    )
    torch.testing.assert_close(list(trained.parameters()), list(untrained.parameters()), atol=0, rtol=0)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["trainer.max_epochs=3"], "trainer.max_epochs=3 is refused, because each stage has its own length"),
        (["trainer.strategy=fsdp"], "trainer.strategy=fsdp is refused"),
        (["trainer.profilr=simple"], "Did you mean trainer.profiler?"),
        (["trainer.profiler=quick"], "Lightning refuses the trainer's options"),
        (["debug=fast_dev_run", "export=model.onnx"], "refused in a debug run"),
        (["+callbacks.mine={_target_:absent.Callback}"], "Cannot import absent.Callback for callbacks.mine"),
        (["+callbacks.mine={_target_:builtins.dict}"], "callbacks.mine must create a pytorch_lightning.Callback"),
        (["recipe.optimizer={_target_:torch.optim.Adam,lr:1}"], "Set it as recipe.lr"),
        (["recipe.optimizer={_target_:torch.optim.Adam,beta:1}"], "Cannot create optimizer"),
        (["recipe.scheduler={_target_:torch.optim.lr_scheduler.ReduceLROnPlateau}"], "takes no metric"),
        (["recipe.scheduler={_target_:torch.optim.lr_scheduler.ConstantLR}", "recipe.warmup=0.1"], "replaces it"),
        (["recipe.augment.transform={_target_:torchvision.transforms.v2.Grayscale}"], "got torch.uint8 (1, 56, 56)"),
        (["module.lr=1"], "module.lr=1 is refused"),
    ],
)
def test_invalid_lightning_option_is_refused_by_name(workspace, run_expecting_error, options, expected):
    assert expected in run_expecting_error(train, *TINY_OPTIONS, *QUIET_OPTIONS, "stage=scratch", *options)
    assert not list(workspace.glob("*/model.safetensors"))


def test_evaluation_refuses_a_lightning_logger(study, capsys):
    with pytest.raises(SystemExit, match="2"):
        evaluate.main([f"workspace={study}", "out=out", "logger=tensorboard"])
    assert "logger=tensorboard would have no effect" in capsys.readouterr().err
