"""The covariances of each layer's inputs, against patches that `unfold` extracts."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.functional import unfold

import fgf
from fgf.data.crops import Crops
from fgf.models.layers import find_trainable_layers
from fgf.training import covariances

IMAGE_COUNT = 20


@pytest.mark.parametrize("is_onnx", [False, True])
def test_covariances_match_those_of_unfolded_inputs(custom_datasets, monkeypatch, is_onnx):
    torch.manual_seed(0)
    strided = nn.Conv2d(3, 4, 3, stride=2, padding=1)
    grouped = nn.Conv2d(4, 4, 2, dilation=2, groups=2)
    model = fgf.wrap(nn.Sequential(strided, grouped, nn.Flatten(), nn.Linear(144, 8)), size=16, aligned=False)
    crops = Crops(fgf.open_faces(custom_datasets / "first").take(np.arange(IMAGE_COUNT)), 16)
    pixels = model.preprocess_pixels(crops.load(range(IMAGE_COUNT))).contiguous()
    layer_inputs = [  # Each is (groups, patches, inputs).
        unfold(pixels, 3, padding=1, stride=2).mT.reshape(1, -1, 27),
        unfold(strided(pixels), 2, dilation=2).mT.reshape(-1, 2, 8).transpose(0, 1),
        grouped(strided(pixels)).reshape(1, IMAGE_COUNT, 144),
    ]
    expected = [(patches.mT @ patches / IMAGE_COUNT).detach() for patches in layer_inputs]
    if is_onnx:
        fgf.export(model, "model.onnx")
        model = fgf.load_model("model.onnx", model.card.preprocessing)
        model.backbone.make_trainable(model.preprocess_pixels(model.create_dummy_batch()))
    monkeypatch.setattr(covariances, "MAX_DENSE_WIDTH", 100)  # The linear layer's covariance is then factored.

    covariances.add_covariances(model, crops, seed=0)

    *dense_covariances, factor = [model.covariances[layer.name] for layer in find_trainable_layers(model)]
    torch.testing.assert_close([*dense_covariances, factor.mT @ factor], expected, atol=1e-3, rtol=1e-3)
