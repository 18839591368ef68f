"""LoRA with merged weights, against a layer with explicit factors."""

import torch
from torch import nn
from torch.nn.functional import linear

import fgf
from fgf.training.strategies import Setup
from fgf.training.strategies.lora import Lora

SCALE = 3
STEP_COUNT = 4


def test_merged_weight_matches_training_with_explicit_factors():
    torch.manual_seed(0)
    model = fgf.wrap(nn.Sequential(nn.Flatten(), nn.Linear(192, 6)), size=8, aligned=False)
    layer = model.backbone[1]
    pixels = model.create_dummy_batch(5)
    strategy = Lora(rank=2, scale=SCALE)
    strategy.prepare(Setup(model))

    initial_weight = layer.weight.detach().clone()
    up, down = (factor[0].clone().requires_grad_() for factor in strategy.parameters())
    inputs = model.preprocess_pixels(pixels).flatten(1)
    reference_optimizer = torch.optim.Adam([up, down], lr=0.01)
    for _ in range(STEP_COUNT):
        reference_optimizer.zero_grad()
        linear(inputs, initial_weight + SCALE * up @ down, layer.bias).square().sum().backward()
        reference_optimizer.step()

    optimizer = torch.optim.Adam([layer.weight, *strategy.parameters()], lr=0.01)
    for _ in range(STEP_COUNT):
        optimizer.zero_grad()
        model.features(pixels).square().sum().backward()
        strategy.adjust_gradients()
        optimizer.step()
        strategy.adjust_weights()

    torch.testing.assert_close(layer.weight, initial_weight + SCALE * up @ down, atol=1e-5, rtol=0)
