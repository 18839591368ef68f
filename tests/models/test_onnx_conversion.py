"""Networks converted by torch's exporter, and then trained as graphs. Each trace takes seconds."""

from pathlib import Path
from unittest.mock import Mock

import pytest
import timm
import torch
from torch import nn

import fgf
from fgf import FgfError
from fgf.inference.export import check_exportable
from fgf.models.onnx import tracing
from fgf.models.onnx.conversion import convert_to_onnx
from fgf.models.onnx.graph import OnnxBackbone


class ParallelBlocks(nn.Module):
    """One of each block that has operators of its own, side by side, so that one trace covers them all."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.BatchNorm2d(8), nn.PReLU(8), nn.BatchNorm2d(8))
        self.image_blocks = nn.ModuleList(
            [
                timm.models.edgenext.SplitTransposeBlock(8, num_scales=2, num_heads=2, ls_init_value=1),
                timm.models.ghostnet.GhostModuleV2(8, 8),
                timm.layers.SqueezeExcite(8, rd_channels=4),
                nn.Sequential(timm.layers.Conv2dSame(8, 8, 3, 2), nn.MaxPool2d(3, 2, ceil_mode=True)),
            ]
        )
        self.swin = timm.models.swin_transformer.SwinTransformerBlock(8, (8, 8), 2, window_size=4, shift_size=2)
        self.class_token = nn.Parameter(torch.randn(1, 1, 8))
        self.token_blocks = nn.Sequential(
            timm.models.vision_transformer.Block(8, 2),
            nn.TransformerEncoderLayer(8, 2, 8, batch_first=True),
            nn.RMSNorm(8),
        )

    def forward(self, pixels):
        features = self.stem(pixels)
        outputs = [block(features).flatten(1) for block in self.image_blocks]
        tokens = self.swin(features.permute(0, 2, 3, 1)).flatten(1, 2)
        tokens = torch.cat([self.class_token.expand(len(tokens), -1, -1), tokens], dim=1)
        return torch.cat([*outputs, self.token_blocks(tokens)[:, 0]], dim=1)


def test_exported_graph_has_the_gradients_of_its_network():
    torch.manual_seed(0)
    model = fgf.wrap(ParallelBlocks(), size=32)
    proto = convert_to_onnx(model)
    assert b"test_onnx_conversion" not in proto.SerializeToString()  # The exporter records stack traces.
    backbone = OnnxBackbone(proto, "graph")
    pixels = torch.randn(5, 3, 32, 32, requires_grad=True)
    backbone.make_trainable(pixels)

    (actual,) = torch.autograd.grad(backbone(pixels).sin().sum(), pixels)
    (expected,) = torch.autograd.grad(model.backbone(pixels).sin().sum(), pixels)

    torch.testing.assert_close(actual, expected, atol=1e-3 * float(expected.abs().max()), rtol=0)
    assert backbone.fixed_batch_size is None
    weights = dict(zip(backbone.weight_names, backbone.weights, strict=True))
    assert weights["backbone.class_token"].requires_grad
    assert [weight.requires_grad for weight in backbone.weights if weight.min() == -100] == [False]  # Swin's mask.


class ConfigurableNetwork(nn.Conv2d):
    activation = staticmethod(torch.tanh)  # The architecture's digest does not cover it.

    def forward(self, pixels):
        return self.activation(super().forward(pixels))


@torch.no_grad()
def test_architecture_is_traced_again_only_if_its_behavior_changes(monkeypatch):
    trace_structure = Mock(wraps=tracing.trace_structure)
    monkeypatch.setattr(tracing, "trace_structure", trace_structure)
    pixels = torch.randn(3, 3, 8, 8)
    for activation, expected_trace_count in ((torch.tanh, 1), (torch.tanh, 1), (torch.sigmoid, 2)):
        monkeypatch.setattr(ConfigurableNetwork, "activation", staticmethod(activation))
        model = fgf.wrap(ConfigurableNetwork(3, 4, 8), size=8)  # It has new weights.
        actual = OnnxBackbone(convert_to_onnx(model), "graph")(pixels)
        torch.testing.assert_close(actual, model.backbone(pixels).flatten(1))
        assert trace_structure.call_count == expected_trace_count


def test_untraceable_network_is_rejected_before_training(capfd):
    model = fgf.wrap(lambda pixels: pixels.flatten(1) * (1 if pixels.sum() > 0 else 2), size=8)
    with pytest.raises(FgfError, match=r"cannot be written as ONNX: .*data-dependent"):
        check_exportable(model, Path("model.onnx"))
    assert capfd.readouterr() == ("", "")
