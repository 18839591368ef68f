"""VGG-16. The embedding is fc7 before its ReLU."""

from torch import nn

from fgf.models.card import VGGFACE_PREPROCESSING

PREPROCESSING = VGGFACE_PREPROCESSING


def build(size: int = 224) -> nn.Module:
    """Build a VGG-16 for images of side `size`, with a 4,096-dimensional embedding."""
    import timm

    network = timm.create_model("vgg16", num_classes=0)
    network.pre_logits.act2 = nn.Identity()
    if size < 224:  # timm would upsample the feature map to 7 x 7, and keep 100 million weights for it.
        network.pre_logits.input_kernel_size = size // 32
        network.pre_logits.fc1 = nn.Conv2d(512, 4096, size // 32)
    return network
