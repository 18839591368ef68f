"""VerificationCallback, with a LightningModule that is not fgf's."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from torch import nn
from torch.utils.data import DataLoader

import fgf
from fgf.utils.tracking import format_gar_key

pytestmark = pytest.mark.filterwarnings("ignore")

IMAGE_SIZE = 16


class StatefulModule(pl.LightningModule):
    """Has all state that verification could change: buffers, a layer in eval mode, and three random generators."""

    def __init__(self):
        super().__init__()
        self.network = nn.Sequential(
            nn.Flatten(),
            nn.Linear(3 * IMAGE_SIZE**2, 8),
            nn.BatchNorm1d(8),
            nn.BatchNorm1d(8).eval(),
            nn.Dropout(),
        )

    def forward(self, pixels):
        return self.network(pixels) + 1e-6 * (torch.rand(1) + random.random() + np.random.rand())

    def training_step(self, batch):
        return (self(batch) - 1).square().mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def embed_images(module, images):
    return module(images / 255)


def fit_module(**trainer_options):
    """Train a StatefulModule from seed 0, in epochs of 5 steps, and return it."""
    pl.seed_everything(0)
    module = StatefulModule()
    loader = DataLoader(torch.rand(40, 3, IMAGE_SIZE, IMAGE_SIZE), batch_size=8, shuffle=True)
    pl.Trainer(accelerator="cpu", enable_progress_bar=False, **trainer_options).fit(module, loader)
    return module


def test_callback_logs_gars_and_changes_no_training_state(demo):
    subsets = {"shared": fgf.open_faces(demo / "vggface2").identities}
    callback = fgf.VerificationCallback(demo / "dfw", IMAGE_SIZE, embed_images, subsets, every_n_steps=2)
    logger = pl.loggers.CSVLogger("logs")
    expected = fit_module(max_steps=5, enable_checkpointing=False, logger=False)
    actual = fit_module(max_steps=5, enable_checkpointing=False, logger=logger, callbacks=[callback])

    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=0, rtol=0)
    assert [layer.training for layer in actual.network] == [True, True, True, False, True]
    metrics = pd.read_csv(f"{logger.log_dir}/metrics.csv")
    assert metrics.step.tolist() == [0, 2, 4, 5]
    assert {format_gar_key("all", 1, 0.01), format_gar_key("shared", 3, 0.001)} <= set(metrics)


@pytest.mark.parametrize(
    ("checkpoint_options", "expected_steps"), [({}, [5, 10]), ({"every_n_train_steps": 3}, [3, 5, 6, 9, 10])]
)
def test_monitoring_callbacks_read_the_gar_of_the_current_step(demo, checkpoint_options, expected_steps):
    key = format_gar_key("all", 3, 0.01)
    # Lightning's spawn strategies pickle the callbacks.
    verification = pickle.loads(pickle.dumps(fgf.VerificationCallback(demo / "dfw", IMAGE_SIZE)))
    verification.embed = embed_images
    observations = []

    class RecordingCheckpoint(pl.callbacks.ModelCheckpoint):
        def _monitor_candidates(self, trainer):
            observations.append((trainer.global_step, verification.last_verified_step, key in trainer.callback_metrics))
            return super()._monitor_candidates(trainer)

    checkpoint = RecordingCheckpoint(monitor=key, **checkpoint_options)
    early_stopping = pl.callbacks.EarlyStopping(key, patience=9)
    fit_module(max_epochs=2, logger=False, callbacks=[verification, checkpoint, early_stopping])
    assert observations == [(step, step, True) for step in expected_steps]
