"""Oxford's ResNet-50. The stock ResNet-50 loads its weights without an error, but computes a different function."""

from torch import nn

from fgf.models.card import OXFORD_PREPROCESSING

PREPROCESSING = OXFORD_PREPROCESSING


def build() -> nn.Module:
    """Build timm's ResNet-50 with Caffe's max pooling, and with each stage's stride in its first 1 x 1 convolution."""
    import timm

    network = timm.create_model("resnet50", num_classes=0)
    network.maxpool = nn.MaxPool2d(3, stride=2, ceil_mode=True)
    for stage in (network.layer2, network.layer3, network.layer4):
        stage[0].conv1.stride = (2, 2)
        stage[0].conv2.stride = (1, 1)
    return network
