"""LoRA (Hu et al., 2021): each layer's change is a product of two low-rank matrices."""

import math

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from fgf.errors import FgfError
from fgf.models.layers import find_trainable_layers
from fgf.training.strategies import Setup, Strategy


class Lora(Strategy):
    """A weight is its initial value plus scale x up @ down. No other weight trains.

    The product stays merged into the weight, and the weight's gradient is passed on to the factors. So the
    network keeps its structure, and other strategies see an ordinary one.
    """

    rank: PositiveInt = 8
    scale: PositiveFloat = 10.0

    def prepare(self, setup: Setup) -> None:
        """Create the factors of every layer that is not grouped."""
        generator = torch.Generator().manual_seed(setup.seed)
        self.factors = []
        for layer in find_trainable_layers(setup.model):
            if layer.groups == 1:
                _, output_count, input_count = layer.to_matrices(layer.weight).shape
                up = torch.zeros(1, output_count, self.rank)
                down = torch.randn(1, self.rank, input_count, generator=generator) / math.sqrt(input_count)
                self.factors.append((layer, up.to(setup.device), down.to(setup.device)))
        if not self.factors:
            raise FgfError("strategy=lora needs a linear or a convolution layer that is not frozen.")
        setup.freeze_all_except([layer.weight for layer, _, _ in self.factors])

    def parameters(self) -> list[Tensor]:
        """Return the factors."""
        return [factor for _, up, down in self.factors for factor in (up, down)]

    def adjust_gradients(self) -> None:
        """Move each weight's gradient to its factors, by the chain rule."""
        self.merged_products = [up @ down for _, up, down in self.factors]
        for layer, up, down in self.factors:
            if layer.weight.grad is not None:
                gradient = self.scale * layer.to_matrices(layer.weight.grad)
                up.grad = gradient @ down.mT
                down.grad = up.mT @ gradient
                layer.weight.grad = None

    @torch.no_grad()
    def adjust_weights(self) -> None:
        """Merge the change of each product into its weight."""
        for (layer, up, down), merged_product in zip(self.factors, self.merged_products, strict=True):
            layer.weight.add_(layer.to_weight(up @ down - merged_product), alpha=self.scale)
