"""The loss monitor."""

import torch

from fgf.cli import train
from testbed.programs import QUIET_OPTIONS, TINY_OPTIONS


def test_diverged_run_stops_and_keeps_a_finite_checkpoint(workspace, run_expecting_error):
    options = ["recipe.optimizer=sgd", "recipe.lr=1e9", "loss=softmax", "trainer.checkpoint_seconds=0"]
    assert "stopped being finite" in run_expecting_error(train, *TINY_OPTIONS, *QUIET_OPTIONS, *options)
    checkpoint = torch.load(next(workspace.glob("pretrain-*/checkpoint.pt")))
    assert all(tensor.isfinite().all() for tensor in checkpoint["state_dict"].values())
    assert not list(workspace.glob("*/model.safetensors"))
