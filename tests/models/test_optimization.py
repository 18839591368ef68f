"""Inference optimisations must not change the embeddings."""

from unittest.mock import Mock

import torch
from torch import nn

import fgf
from fgf.models import optimization


def test_fusion_that_changes_the_embeddings_is_discarded(monkeypatch):
    model = fgf.wrap(nn.Sequential(nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2)), size=8)
    wrong_fuse = Mock(return_value=nn.Conv2d(3, 2, 3))
    monkeypatch.setattr(optimization, "fuse", wrong_fuse)

    optimized = optimization.optimize_for_inference(model, torch.device("cpu"))

    wrong_fuse.assert_called_once()
    images = model.create_dummy_batch().byte()
    torch.testing.assert_close(optimized(images), model(images))
