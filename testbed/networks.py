"""Inputs, state dicts and source code for tests of face models."""

import torch

# A user's module. Importing it creates the file "imported" in the working directory.
CUSTOM_NETWORK_SOURCE = """
import pathlib
from torch import nn

pathlib.Path("imported").touch()

class Net(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.conv = nn.Conv2d(3, width, 8, 8)
        self.norm = nn.BatchNorm2d(width)
        self.out = nn.Linear(width * 12, 16)

    def forward(self, x):
        embedding = self.out(self.norm(self.conv(x)).view(x.shape[0], -1))
        return embedding, embedding.norm(dim=1)
"""


def create_random_images(side, image_count=2):
    """Return uint8 noise of shape (image_count, 3, side, side), the same on every call."""
    generator = torch.Generator().manual_seed(0)
    return torch.randint(256, (image_count, 3, side, side), dtype=torch.uint8, generator=generator)


def create_compact_state_dict(network):
    """Return a state dict for `network` whose tensors each store one number, so that its file is small."""
    return {name: tensor.flatten()[0].clone().expand(tensor.shape) for name, tensor in network.state_dict().items()}


def add_prefix(prefix, tensors):
    """Return `tensors` with `prefix` before each name."""
    return {prefix + name: tensor for name, tensor in tensors.items()}
