"""The errors of `trainer.fit` that an option causes."""

from unittest.mock import Mock

import torch

from fgf.cli import train
from fgf.models.losses.classification import CosFace
from testbed.programs import QUIET_OPTIONS, TINY_OPTIONS


def test_out_of_memory_error_names_the_batch_size(workspace, run_expecting_error, monkeypatch):
    monkeypatch.setattr(CosFace, "forward", Mock(side_effect=torch.OutOfMemoryError))
    message = run_expecting_error(train, *TINY_OPTIONS, *QUIET_OPTIONS, "stage=scratch")
    assert "out of memory with 16 images a step" in message
