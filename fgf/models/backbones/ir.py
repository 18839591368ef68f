"""The IR and IR-SE networks of AdaFace, CVLface and face.evoLVe. Attribute names are those of their weight files."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn

from fgf.models.card import INSIGHTFACE_PREPROCESSING

PREPROCESSING = INSIGHTFACE_PREPROCESSING
STAGE_WIDTHS = (64, 128, 256, 512)


class SqueezeExcitation(nn.Module):
    """Channel attention (Hu et al., 2018), with a reduction ratio of 16."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Conv2d(channels, channels // 16, 1, bias=False)
        self.fc2 = nn.Conv2d(channels // 16, channels, 1, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        """Scale each channel of `x` by a gate that is computed from all channels' means."""
        channel_means = x.mean(dim=(2, 3), keepdim=True)
        return x * self.fc2(self.fc1(channel_means).relu()).sigmoid()


class ResidualBlock(nn.Module):
    """Two 3 x 3 convolutions and a shortcut. `inner_norm` and `excitation` are as for `build`."""

    def __init__(self, in_channels: int, width: int, stride: int, inner_norm: bool, excitation: str | None) -> None:
        super().__init__()
        self.shortcut_layer: nn.Module = nn.MaxPool2d(1, stride)
        if in_channels != width:
            projection = nn.Conv2d(in_channels, width, 1, stride, bias=False)
            self.shortcut_layer = nn.Sequential(projection, nn.BatchNorm2d(width))
        self.res_layer = nn.Sequential(nn.BatchNorm2d(in_channels), nn.Conv2d(in_channels, width, 3, 1, 1, bias=False))
        if inner_norm:
            self.res_layer.append(nn.BatchNorm2d(width))
        self.res_layer.append(nn.PReLU(width))
        self.res_layer.append(nn.Conv2d(width, width, 3, stride, 1, bias=False))
        self.res_layer.append(nn.BatchNorm2d(width))
        if excitation:
            self.res_layer.add_module(excitation, SqueezeExcitation(width))

    def forward(self, x: Tensor) -> Tensor:
        """Add the residual branch to the shortcut."""
        return self.res_layer(x) + self.shortcut_layer(x)


def build(
    depths: Sequence[int] = (2, 2, 2, 2),
    embedding: int = 512,
    inner_norm: bool = True,
    affine: bool = False,
    excitation: str | None = None,
) -> nn.Module:
    """Build an IR network for 112 x 112 images.

    Args:
        depths: The number of blocks in each of the four stages.
        embedding: The number of outputs.
        inner_norm: Whether a BatchNorm follows each block's first convolution. face.evoLVe has none.
        affine: Whether the last BatchNorm has a weight and a bias, as face.evoLVe's does.
        excitation: The attribute name of each block's squeeze-and-excitation layer, or None for no such layer.
    """
    channels = 64
    stem = nn.Sequential(nn.Conv2d(3, channels, 3, 1, 1, bias=False), nn.BatchNorm2d(channels), nn.PReLU(channels))
    body = nn.Sequential()
    for width, depth in zip(STAGE_WIDTHS, depths, strict=True):
        for block_index in range(depth):
            stride = 2 if block_index == 0 else 1
            body.append(ResidualBlock(channels, width, stride, inner_norm, excitation))
            channels = width
    head = nn.Sequential(
        nn.BatchNorm2d(channels),
        nn.Identity(),  # Replaces the publishers' dropout, so that the later layers keep their indices.
        nn.Flatten(),
        nn.Linear(channels * 7 * 7, embedding),
        nn.BatchNorm1d(embedding, affine=affine),
    )
    return nn.Sequential(OrderedDict(input_layer=stem, body=body, output_layer=head))
