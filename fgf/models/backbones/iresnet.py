"""InsightFace's IResNet, which timm lacks. Attribute names are those of its weight files."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from fgf.models.card import INSIGHTFACE_PREPROCESSING

PREPROCESSING = INSIGHTFACE_PREPROCESSING
STAGE_WIDTHS = (64, 128, 256, 512)


def _build_convolution(in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, kernel_size, stride, kernel_size // 2, bias=False)


class ResidualBlock(nn.Module):
    """Two 3 x 3 convolutions and a shortcut, which is a projection if `stride` is above 1."""

    def __init__(self, in_channels: int, out_channels: int, stride: int) -> None:
        super().__init__()
        self.bn1 = nn.BatchNorm2d(in_channels)
        self.conv1 = _build_convolution(in_channels, out_channels)
        self.bn2 = nn.BatchNorm2d(out_channels)
        self.prelu = nn.PReLU(out_channels)
        self.conv2 = _build_convolution(out_channels, out_channels, stride=stride)
        self.bn3 = nn.BatchNorm2d(out_channels)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(_build_convolution(in_channels, out_channels, 1, stride))
            self.downsample.append(nn.BatchNorm2d(out_channels))

    def forward(self, x: Tensor) -> Tensor:
        """Add the residual branch to the shortcut."""
        hidden = self.prelu(self.bn2(self.conv1(self.bn1(x))))
        return self.downsample(x) + self.bn3(self.conv2(hidden))


def build(depths: Sequence[int] = (2, 2, 2, 2), embedding: int = 512, size: int = 112, eps: float = 1e-5) -> nn.Module:
    """Build an IResNet.

    Args:
        depths: The number of blocks in each of the four stages.
        embedding: The number of outputs.
        size: The input's side in pixels.
        eps: The epsilon of every BatchNorm.
    """
    channels = 64
    feature_map_size = size
    layers: OrderedDict[str, nn.Module] = OrderedDict()
    layers["conv1"] = _build_convolution(3, channels)
    layers["bn1"] = nn.BatchNorm2d(channels)
    layers["prelu"] = nn.PReLU(channels)
    for stage_number, (width, depth) in enumerate(zip(STAGE_WIDTHS, depths, strict=True), 1):
        stage = nn.Sequential(ResidualBlock(channels, width, stride=2))
        stage.extend(ResidualBlock(width, width, stride=1) for _ in range(depth - 1))
        layers[f"layer{stage_number}"] = stage
        channels = width
        feature_map_size = (feature_map_size + 1) // 2
    layers["bn2"] = nn.BatchNorm2d(channels)
    layers["flatten"] = nn.Flatten()
    layers["fc"] = nn.Linear(channels * feature_map_size**2, embedding)
    layers["features"] = nn.BatchNorm1d(embedding)
    network = nn.Sequential(layers)
    for layer in network.modules():
        if isinstance(layer, _BatchNorm):
            layer.eps = eps
    return network
