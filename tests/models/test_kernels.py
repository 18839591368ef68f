"""The fast CPU kernels, against torch's own."""

import pytest
import torch
from torch import nn

import fgf


@pytest.mark.parametrize("slope_count", [1, 4])
def test_fast_kernels_match_torch_in_values_and_gradients(slope_count):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 4, 3), nn.PReLU(slope_count, init=-0.3), nn.Linear(14, 5))
    model = fgf.wrap(network, size=16, aligned=False)
    pixels = model.create_dummy_batch(20)

    actual = model.features(pixels)
    expected = model.backbone(model.preprocess_pixels(pixels)).flatten(1)

    torch.testing.assert_close(actual, expected)
    actual_gradients = torch.autograd.grad(actual.square().mean(), list(model.parameters()))
    expected_gradients = torch.autograd.grad(expected.square().mean(), list(model.parameters()))
    torch.testing.assert_close(actual_gradients, expected_gradients)
