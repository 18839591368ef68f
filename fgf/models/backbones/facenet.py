"""Inception-ResNet v1 (Szegedy et al., 2016). Attribute names are those of facenet-pytorch's weight files."""

from collections import OrderedDict

import torch
from torch import Tensor, nn

from fgf.models.card import Preprocessing

PREPROCESSING = Preprocessing(size=160, resize=182, std=(128, 128, 128))
BATCHNORM_EPS = 1e-3

type KernelSize = int | tuple[int, int]


def _build_conv_block(
    in_channels: int, out_channels: int, kernel_size: KernelSize = 1, stride: int = 1, padded: bool = True
) -> nn.Module:
    padding = "same" if padded and stride == 1 else 0
    convolution = nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False)
    return nn.Sequential(OrderedDict(conv=convolution, bn=nn.BatchNorm2d(out_channels, BATCHNORM_EPS), relu=nn.ReLU()))


class ParallelBranches(nn.Module):
    """Applies each branch to the same input."""

    def __init__(self, *branches: nn.Module) -> None:
        super().__init__()
        self.branch_names = [f"branch{index}" for index in range(len(branches))]
        for name, branch in zip(self.branch_names, branches, strict=True):
            self.add_module(name, branch)

    def forward(self, x: Tensor) -> Tensor:
        """Concatenate the branches' outputs along the channel axis."""
        return torch.cat([getattr(self, name)(x) for name in self.branch_names], dim=1)


class ResidualBlock(ParallelBranches):
    """A 1 x 1 branch and one branch for each list in `kernel_sizes`, all with `width` output channels."""

    def __init__(
        self, channels: int, width: int, kernel_sizes: list[list[KernelSize]], scale: float, relu: bool = True
    ) -> None:
        branches = [_build_conv_block(channels, width)]
        for branch_kernel_sizes in kernel_sizes:
            branch = nn.Sequential(_build_conv_block(channels, width))
            branch.extend(_build_conv_block(width, width, size) for size in branch_kernel_sizes)
            branches.append(branch)
        super().__init__(*branches)
        self.conv2d = nn.Conv2d(width * len(branches), channels, 1)
        self.scale = scale
        self.activation = nn.ReLU() if relu else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        """Project the branches' outputs, scale them, and add them to `x`."""
        return self.activation(x + self.scale * self.conv2d(super().forward(x)))


def _build_reduction_branch(in_channels: int, width: int, out_channels: int, deep: bool = False) -> nn.Module:
    """Build a branch that halves the resolution. A `deep` one has a further 3 x 3 convolution."""
    middle_blocks = [_build_conv_block(width, width, 3)] if deep else []
    return nn.Sequential(
        _build_conv_block(in_channels, width), *middle_blocks, _build_conv_block(width, out_channels, 3, 2)
    )


def build() -> nn.Module:
    """Build an Inception-ResNet v1 with a 512-dimensional embedding."""
    max_pool = nn.MaxPool2d(3, 2)
    layers = OrderedDict(
        conv2d_1a=_build_conv_block(3, 32, 3, 2),
        conv2d_2a=_build_conv_block(32, 32, 3, padded=False),
        conv2d_2b=_build_conv_block(32, 64, 3),
        maxpool_3a=max_pool,
        conv2d_3b=_build_conv_block(64, 80),
        conv2d_4a=_build_conv_block(80, 192, 3, padded=False),
        conv2d_4b=_build_conv_block(192, 256, 3, 2),
        repeat_1=nn.Sequential(*(ResidualBlock(256, 32, [[3], [3, 3]], 0.17) for _ in range(5))),
        mixed_6a=ParallelBranches(
            _build_conv_block(256, 384, 3, 2),
            _build_reduction_branch(256, 192, 256, deep=True),
            max_pool,
        ),
        repeat_2=nn.Sequential(*(ResidualBlock(896, 128, [[(1, 7), (7, 1)]], 0.1) for _ in range(10))),
        mixed_7a=ParallelBranches(
            _build_reduction_branch(896, 256, 384),
            _build_reduction_branch(896, 256, 256),
            _build_reduction_branch(896, 256, 256, deep=True),
            max_pool,
        ),
        repeat_3=nn.Sequential(*(ResidualBlock(1792, 192, [[(1, 3), (3, 1)]], 0.2) for _ in range(5))),
        block8=ResidualBlock(1792, 192, [[(1, 3), (3, 1)]], 1.0, relu=False),
        average=nn.AdaptiveAvgPool2d(1),
        flatten=nn.Flatten(),
        last_linear=nn.Linear(1792, 512, bias=False),
        last_bn=nn.BatchNorm1d(512, BATCHNORM_EPS),
    )
    return nn.Sequential(layers)
