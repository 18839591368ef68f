"""Each loss against its published formula."""

import math

import pytest
import torch
from torch.nn.functional import cross_entropy, normalize, one_hot

from fgf.models.loss_settings import LossSettings
from fgf.models.losses import IMPERSONATOR_LABEL, create_loss


@pytest.mark.parametrize("name", ["softmax", "cosface", "arcface"])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_loss_and_gradients_are_finite_at_cosines_of_one_and_minus_one(name, dtype):
    loss = create_loss(LossSettings(name=name, scale=64, margin=0.5), 4, 4)
    loss.weight.data = torch.eye(4)
    features = (300 * torch.cat([torch.eye(4), -torch.eye(4)])).to(dtype).requires_grad_()
    with torch.autocast("cpu", dtype, enabled=dtype != torch.float32):
        value = loss(features, torch.arange(8) % 4)
    value.backward()
    assert all(tensor.isfinite().all() for tensor in (value, features.grad, loss.weight.grad))


@pytest.mark.parametrize("name", ["cosface", "arcface"])
def test_margin_loss_matches_its_paper(name):
    torch.manual_seed(0)
    loss = create_loss(LossSettings(name=name, scale=30, margin=0.3), 16, 5)
    features = torch.randn(9, 16)
    labels = torch.arange(9) % 5
    cosines = normalize(features) @ normalize(loss.weight).T
    margins = 0.3 * one_hot(labels)
    assert cosines.acos().max() < math.pi - 0.3  # ArcFace's formula holds only in this range.
    logits = cosines - margins if name == "cosface" else (cosines.acos() + margins).cos()
    torch.testing.assert_close(loss(features, labels), cross_entropy(30 * logits, labels))


def test_centre_loss_adds_half_the_squared_distance():
    loss = create_loss(LossSettings(name="softmax", centre=0.1), 2, 2)
    features = torch.tensor([[3.0, 4.0]])
    labels = torch.tensor([1])
    torch.testing.assert_close(loss(features, labels) - loss.compute_loss(features, labels), torch.tensor(0.1 * 25 / 2))


def test_contrastive_loss_ignores_pairs_of_two_impersonators():
    loss = create_loss(LossSettings(name="contrastive", margin=0.2), 2, 1)
    features = torch.tensor([[1.0, 0], [1, 0], [0.6, 0.8], [0.6, 0.8]])
    labels = torch.tensor([0, 0, IMPERSONATOR_LABEL, IMPERSONATOR_LABEL])
    torch.testing.assert_close(loss(features, labels), torch.tensor(0.6 - 0.2))
