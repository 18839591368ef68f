"""FaceDataModule and FaceLightningModule in a Trainer that the user creates."""

import os
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

import pandas as pd
import pytest
import pytorch_lightning as pl
import torch

import fgf
from fgf.training.strategies import Strategy
from fgf.training.strategies.ewc import Ewc
from fgf.training.strategies.generative import Generative
from fgf.utils.config import list_group_choices
from fgf.utils.tracking import format_gar_key
from testbed import ROOT
from testbed.builders import write_file

pytestmark = pytest.mark.filterwarnings("ignore")

QUICK_STRATEGIES = {"ewc": Ewc(samples=4), "generative": Generative(iterations=1, photos_per_person=1)}
STRATEGIES_WITH_A_TERM = {"anchor", "distill", "ewc", "generative", "l2sp", "lwf", "prototypes", "replay", "similarity"}

UNUSED_PARAMETER_SCRIPT = """
import pathlib, sys
import pytorch_lightning as pl
from torch import nn
import fgf

network = nn.Sequential(nn.Conv2d(3, 4, 8, 8), nn.Flatten())
network[0].unused = nn.Linear(2, 2)
model = fgf.wrap(network, size=16, aligned=False)
trainer = pl.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_steps=3, logger=False)
trainer.fit(fgf.FaceLightningModule(model), datamodule=fgf.FaceDataModule(sys.argv[1], model.preprocessing))
pathlib.Path("steps.txt").write_text(str(trainer.global_step))
"""


class Shrink(Strategy):
    def loss(self, step):
        return step.features.square().mean()


@pytest.fixture
def model(study):
    return fgf.load_model(next(study.glob("pretrain-*")))


@pytest.fixture
def create_datamodule(demo, model):
    return partial(fgf.FaceDataModule, demo / "vggface2", model.preprocessing, batch_size=8, images_per_person=4)


def create_trainer(**options):
    defaults = {"logger": False, "enable_checkpointing": False, "enable_model_summary": False}
    return pl.Trainer(accelerator="cpu", enable_progress_bar=False, **defaults | options)


def assert_same_state(actual, expected):
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=0, rtol=0)


def test_documented_example_gives_the_same_model_on_one_rank_and_on_two(model, demo):
    example = re.search(
        r"```python\n(import fgf\nimport pytorch_lightning.*?)```", (ROOT / "docs/lightning.md").read_text(), re.S
    )[1]
    example = example.replace("max_steps=200", "max_steps=6, accelerator='cpu', **OPTIONS")
    Path("faces").symlink_to(demo / "vggface2")
    Path("dfw").symlink_to(demo / "dfw")
    example = example.replace('"edgeface_xxs.pt"', repr(str(next(demo.parent.parent.glob("pretrain-*")))))
    example = example.replace("import fgf\n", "import fgf\nimport torch\ntorch.manual_seed(0)\n")
    example += "trainer.save_checkpoint(f'ranks{trainer.world_size}.ckpt')\n"

    exec(example, {"OPTIONS": {"logger": pl.loggers.CSVLogger("one", "", "")}})
    script = write_file(Path("example.py"), "OPTIONS = {'devices': 2, 'strategy': 'ddp'}\n" + example)
    subprocess.run([sys.executable, script], check=True, env=os.environ | {"PYTHONPATH": str(ROOT)}, timeout=240)

    one, two = (fgf.FaceLightningModule.load_from_checkpoint(f"ranks{count}.ckpt").model for count in (1, 2))
    images = model.create_dummy_batch().byte()
    change = (one(images) - model(images)).norm()
    assert (one(images) - two(images)).norm() < 0.01 * change
    assert pd.read_csv("one/metrics.csv").dropna(subset=format_gar_key("all", 3, 0.01)).step.tolist() == [0, 6]


def test_network_with_an_unused_parameter_trains_under_ddp(demo):
    script = write_file(Path("unused.py"), UNUSED_PARAMETER_SCRIPT)
    command = [sys.executable, script, demo / "vggface2"]
    subprocess.run(command, check=True, env=os.environ | {"PYTHONPATH": str(ROOT)}, timeout=240)
    assert Path("steps.txt").read_text() == "3"


@pytest.mark.parametrize("name", sorted(set(list_group_choices("strategy")) - {"auto"}))
def test_every_strategy_trains_and_logs_its_term(model, demo, create_datamodule, name):
    old = {"root": demo / "msceleb", "images_per_person": 2}
    datamodule = create_datamodule(general=old, old=old)
    module = fgf.FaceLightningModule(model, strategy=QUICK_STRATEGIES.get(name, name), lr=1e-3)
    before = model.clone()
    trainer = create_trainer(max_steps=3, log_every_n_steps=1)
    trainer.fit(module, datamodule=datamodule)

    assert (model.compute_digest() == before.compute_digest()) == (name == "frozen")
    assert all(weight.requires_grad for weight in model.parameters())
    assert model.classifier["weight"].shape[0] == datamodule.num_classes == len(model.card.classes)
    expected_keys = {"train/loss", "train/task_loss"}
    if name in STRATEGIES_WITH_A_TERM:
        expected_keys.add(f"train/{name}_loss")
        assert trainer.callback_metrics[f"train/{name}_loss"] > 0
    assert set(trainer.callback_metrics) == expected_keys


def test_holdout_makes_the_model_ready_for_evaluation(model, demo):
    before = model.clone()
    datamodule = fgf.FaceDataModule(demo / "vggface2", model.preprocessing, 64, holdout=True)
    trainer = create_trainer(max_epochs=2)
    trainer.fit(fgf.FaceLightningModule(model), datamodule=datamodule)
    assert trainer.global_step == 2 * -(-len(datamodule.train_faces) // 64)
    assert model.card.steps == before.card.steps + trainer.global_step

    tables = fgf.evaluate(before=before, after=model, bootstrap=0)
    assert len(tables.overlap.query("set == 'new'")) == datamodule.num_classes
    with pytest.raises(fgf.FgfError, match="was trained on"):
        fgf.evaluate([model], datamodule.train_faces)


def test_accumulated_batches_are_those_of_consecutive_steps(model, create_datamodule):
    class RecordLabels(pl.Callback):
        def on_train_batch_start(self, trainer, module, batch, batch_idx):
            labels.append(batch[0].labels.tolist())

    labels = []
    for options in ({"max_steps": 6}, {"max_steps": 2, "accumulate_grad_batches": 3}):
        trainer = create_trainer(callbacks=[RecordLabels()], **options)
        trainer.fit(fgf.FaceLightningModule(model.clone()), datamodule=create_datamodule())
    assert labels[:6] == labels[6:]
    assert len(set(map(tuple, labels))) == 6


@pytest.mark.parametrize("loss", ["cosface", "adaface"])
def test_module_from_a_checkpoint_resumes_exactly(model, create_datamodule, loss):
    module = fgf.FaceLightningModule(model, loss, ["distill", "l2sp", "lora"], lr=1e-3)
    checkpoints = pl.callbacks.ModelCheckpoint("saved", "{step}", every_n_train_steps=3, save_top_k=-1)
    create_trainer(max_steps=6, callbacks=[checkpoints], enable_checkpointing=True).fit(module, create_datamodule())

    restored = fgf.FaceLightningModule.load_from_checkpoint("saved/step=3.ckpt")
    assert (restored.recipe, list(restored.strategies)) == (module.recipe, ["distill", "l2sp", "lora"])
    create_trainer(max_steps=6).fit(restored, create_datamodule(), ckpt_path="saved/step=3.ckpt")
    assert_same_state(restored, module)
    assert restored.model.card == model.card


def test_checkpoint_names_no_code_and_asks_for_the_users(demo):
    def create_network():
        return fgf.wrap(torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(192, 8)), size=8, aligned=False)

    arguments = {"strategy": Shrink(), "optimizer": partial(torch.optim.RMSprop, alpha=0.9)}
    module = fgf.FaceLightningModule(create_network(), **arguments)
    trainer = create_trainer(max_steps=2)
    trainer.fit(module, fgf.FaceDataModule(demo / "vggface2", module.model.preprocessing, people=4))
    assert (trainer.optimizers[0].defaults["alpha"], trainer.optimizers[0].defaults["lr"]) == (0.9, 1e-4)
    trainer.save_checkpoint("last.ckpt")

    with pytest.raises(fgf.FgfError, match=r"Pass it again: optimizer=\.\.\., strategy=\.\.\., model=\.\.\."):
        fgf.FaceLightningModule.load_from_checkpoint("last.ckpt")
    restored = fgf.FaceLightningModule.load_from_checkpoint("last.ckpt", model=create_network(), **arguments)
    assert_same_state(restored, module)

    checkpoint = torch.load("last.ckpt")
    checkpoint["fgf"]["arguments"]["scheduler"] = {"_target_": "builtins.print"}
    torch.save(checkpoint, "edited.ckpt")
    with pytest.raises(fgf.FgfError, match="would import code"):
        fgf.FaceLightningModule.load_from_checkpoint("edited.ckpt", model=create_network(), **arguments)


def test_transform_is_random_for_each_image_and_seeded_by_the_batch(create_datamodule):
    def load_first_batch(**options):
        datamodule = create_datamodule(
            transform=lambda image: torch.full_like(image, torch.randint(256, ())), **options
        )
        datamodule.setup("fit")
        return next(iter(datamodule.train_dataloader()))[0].images[:, 0, 0, 0].tolist()

    values = load_first_batch()
    assert len(set(values)) > 4
    assert values == load_first_batch(num_workers=1) != load_first_batch(seed=1)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"strategy": "auto"}, "only through train.py or fgf.finetune"),
        ({"strategy": "anchor"}, "Give the DataModule general=DIR"),
        ({"strategy": "replay"}, "Give the DataModule old=DIR"),
        ({"strategy": "distil"}, "Did you mean distill"),
        ({"loss": "arcfac"}, "Did you mean arcface"),
        ({"steps": 5}, "has no option steps"),
        ({"lr": -1}, "lr=-1 is not valid"),
    ],
)
def test_invalid_argument_is_refused_by_name(model, create_datamodule, options, expected):
    with pytest.raises(fgf.FgfError, match=expected):
        create_trainer(max_steps=1).fit(fgf.FaceLightningModule(model, **options), create_datamodule())
