"""InsightFace's MobileFaceNet. Its weight files have `layers` at every level, so the modules here do too."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn

from fgf.models.card import INSIGHTFACE_PREPROCESSING

PREPROCESSING = INSIGHTFACE_PREPROCESSING


class SequentialBlock(nn.Module):
    """A sequence of modules under the attribute `layers`."""

    def __init__(self, *layers: nn.Module, residual: bool = False) -> None:
        super().__init__()
        self.layers = nn.Sequential(*layers)
        self.residual = residual

    def forward(self, x: Tensor) -> Tensor:
        """Apply the layers, and add `x` to their output if the block is residual."""
        return x + self.layers(x) if self.residual else self.layers(x)


def _build_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 1, stride: int = 1, groups: int = 1, prelu: bool = True
) -> SequentialBlock:
    padding = 1 if kernel_size == 3 else 0
    layers = [
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, groups=groups, bias=False),
        nn.BatchNorm2d(out_channels),
    ]
    if prelu:
        layers.append(nn.PReLU(out_channels))
    return SequentialBlock(*layers)


def _build_bottleneck(in_channels: int, out_channels: int, hidden_channels: int, stride: int) -> SequentialBlock:
    # The order of construction determines a seed's initial weights.
    depthwise = _build_conv_block(hidden_channels, hidden_channels, 3, stride, groups=hidden_channels)
    expansion = _build_conv_block(in_channels, hidden_channels)
    projection = _build_conv_block(hidden_channels, out_channels, prelu=False)
    return SequentialBlock(expansion, depthwise, projection, residual=stride == 1)


def _build_stage(channels: int, hidden_channels: int, depth: int) -> SequentialBlock:
    return SequentialBlock(*(_build_bottleneck(channels, channels, hidden_channels, 1) for _ in range(depth)))


def build(depths: Sequence[int] = (1, 4, 6, 2), width: int = 128, embedding: int = 512) -> nn.Module:
    """Build a MobileFaceNet for 112 x 112 images.

    Args:
        depths: The number of blocks in each of the four stages. A first stage of depth 1 is one grouped convolution.
        width: The number of channels in the first two stages. The last two have twice as many.
        embedding: The number of outputs.
    """
    layers = nn.Sequential(
        _build_conv_block(3, width, 3, 2),
        _build_conv_block(width, width, 3, groups=64) if depths[0] == 1 else _build_stage(width, 128, depths[0]),
        _build_bottleneck(width, width, 128, 2),
        _build_stage(width, 128, depths[1]),
        _build_bottleneck(width, 2 * width, 256, 2),
        _build_stage(2 * width, 256, depths[2]),
        _build_bottleneck(2 * width, 2 * width, 512, 2),
        _build_stage(2 * width, 256, depths[3]),
    )
    head = SequentialBlock(
        _build_conv_block(512, 512, 7, groups=512, prelu=False),  # Global depthwise pooling.
        nn.Flatten(),
        nn.Linear(512, embedding, bias=False),
        nn.BatchNorm1d(embedding),
    )
    return nn.Sequential(OrderedDict(layers=layers, conv_sep=_build_conv_block(2 * width, 512), features=head))
