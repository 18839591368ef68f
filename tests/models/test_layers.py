"""The layers that lora and nullspace train. A gradient lies in the span of its layer's inputs, which is the oracle."""

import pytest
import timm
import torch
from torch import nn
from torch.nn import functional as F
from torch.nn.utils import parametrizations, prune

import fgf
from fgf.models.layers import find_trainable_layers, observe_layer_inputs

WIDTH = 24  # Above the number of input vectors, so that their span is a proper subspace.


class Network(nn.Module):
    """Reshapes an image's first pixels to `shape`, and applies `function` to them and `layer`."""

    def __init__(self, layer, shape, function=None):
        super().__init__()
        self.layer = layer
        self.shape = shape
        self.function = function or (lambda layer, inputs: layer(inputs))

    def forward(self, pixels):
        inputs = pixels.flatten(1)[:, : torch.Size(self.shape).numel()].reshape(-1, *self.shape)
        return self.function(self.layer, (37 * inputs).sin())


def attend(layer, tokens):
    return layer(tokens, tokens[:, :2, : layer.kdim], tokens[:, 1:, : layer.vdim])[0]


def create_linear(function):
    return Network(
        nn.Linear(WIDTH, WIDTH, bias=False), (3, WIDTH), lambda layer, inputs: function(layer.weight, inputs)
    )


NETWORKS = {
    "encoder": lambda: Network(nn.TransformerEncoderLayer(WIDTH, 2, 32, batch_first=True), (3, WIDTH)),
    "cross-attention": lambda: Network(nn.MultiheadAttention(WIDTH, 2, batch_first=True), (3, WIDTH), attend),
    "separate projections": lambda: Network(
        nn.MultiheadAttention(WIDTH, 2, kdim=8, vdim=10, batch_first=True), (3, WIDTH), attend
    ),
    "conv1d": lambda: Network(nn.Conv1d(8, 4, 3, stride=2, padding=1, dilation=2), (8, 7)),
    "conv2d": lambda: Network(nn.Conv2d(8, 4, (3, 2), stride=(2, 1), padding=(1, 0), groups=2), (8, 4, 3)),
    "conv3d": lambda: Network(nn.Conv3d(4, 4, 2, padding=(0, 1, 0)), (4, 3, 2, 2)),
    "transposed convolution": lambda: Network(nn.ConvTranspose2d(WIDTH, 4, 3, stride=2, groups=2), (WIDTH, 2, 2)),
    "keyword": lambda: create_linear(lambda weight, inputs: F.linear(inputs, weight=weight)),
    "right operand": lambda: create_linear(lambda weight, inputs: inputs @ weight),
    "transposed operand": lambda: create_linear(lambda weight, inputs: inputs @ weight.T),
    "left operand": lambda: create_linear(lambda weight, inputs: weight @ inputs.mT),
    "addmm": lambda: create_linear(lambda weight, inputs: torch.addmm(inputs[:, 0], inputs[:, 1], weight)),
    "chunks": lambda: create_linear(lambda weight, inputs: sum(F.linear(inputs, part) for part in weight.chunk(2))),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_every_matrix_is_found_with_the_inputs_that_it_multiplies(name, capsys):
    torch.manual_seed(0)
    model = fgf.wrap(NETWORKS[name](), size=8)
    pixels = model.create_dummy_batch(1)
    rows_by_name = {}

    def record_rows(layer, inputs):
        rows = inputs.flatten(0, 2).reshape(inputs.shape[:3].numel(), layer.groups, -1).transpose(0, 1)
        rows_by_name.setdefault(layer.name, []).append(rows)

    observe_layer_inputs(model, pixels, record_rows)
    layers = find_trainable_layers(model)

    assert {layer.name for layer in layers} == {name for name, weight in model.named_parameters() if weight.ndim > 1}
    assert capsys.readouterr().out == ""
    model.features(pixels).sin().sum().backward()
    for layer in layers:
        rows = torch.cat(rows_by_name[layer.name], dim=1)
        gradient = layer.to_matrices(layer.weight.grad)
        assert rows.shape[1] < rows.shape[2]
        assert torch.equal(layer.to_weight(gradient), layer.weight.grad)
        torch.testing.assert_close(gradient @ torch.linalg.pinv(rows, rtol=1e-5) @ rows, gradient, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("create_layer", "expected_name"),
    [
        (lambda: parametrizations.weight_norm(nn.Conv2d(3, 4, 8)), "backbone.parametrizations.weight.original1"),
        (lambda: prune.l1_unstructured(nn.Conv2d(3, 4, 8), "weight", 0.5), "backbone.weight_orig"),
        (lambda: timm.layers.StdConv2d(3, 4, 8), "backbone.weight"),
    ],
)
def test_computed_weight_is_trained_through_its_parameter(create_layer, expected_name):
    assert [layer.name for layer in find_trainable_layers(fgf.wrap(create_layer(), size=8))] == [expected_name]


def test_other_matrices_are_reported(capsys):
    recurrent = Network(nn.GRU(WIDTH, 4, batch_first=True), (3, WIDTH), lambda layer, inputs: layer(inputs)[0])
    model = fgf.wrap(nn.Sequential(recurrent, nn.Linear(4, 4)), size=8)
    assert [layer.name for layer in find_trainable_layers(model)] == ["backbone.1.weight"]
    assert "Not trained, because no linear or convolution layer uses them: backbone.0.layer.weight_ih_l0" in (
        capsys.readouterr().out
    )
