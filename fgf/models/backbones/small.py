"""A network of six convolutions, which trains in a minute on two CPU cores."""

from torch import nn

from fgf.models.card import Preprocessing

PREPROCESSING = Preprocessing(size=48, resize=56)


def _build_conv_layers(in_channels: int, out_channels: int, stride: int) -> list[nn.Module]:
    convolution = nn.Conv2d(in_channels, out_channels, 3, stride, 1, bias=False)
    return [convolution, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True)]


def build(size: int = 48, width: int = 24, embedding: int = 128) -> nn.Module:
    """Build the network for images of side `size`, with `width` channels in its first stage and `embedding` outputs."""
    layers: list[nn.Module] = []
    channels = 3
    feature_map_size = size
    for stage_width in (width, 2 * width, 4 * width):
        layers += _build_conv_layers(channels, stage_width, stride=2)
        layers += _build_conv_layers(stage_width, stage_width, stride=1)
        channels = stage_width
        feature_map_size = (feature_map_size + 1) // 2
    # Flattening, unlike pooling, preserves each feature's position on the face.
    projection = nn.Linear(channels * feature_map_size**2, embedding, bias=False)
    return nn.Sequential(*layers, nn.Flatten(), projection, nn.BatchNorm1d(embedding))
