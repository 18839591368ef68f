"""Feature extraction: freeze the backbone, or its first layers."""

from fgf.training.strategies import Setup, Strategy
from fgf.utils.settings import Fraction


class Frozen(Strategy):
    """Freezes `share` of the layers that have weights, from the input on. A frozen BatchNorm keeps its statistics."""

    share: Fraction = 1.0

    def prepare(self, setup: Setup) -> None:
        """Freeze the layers."""
        layers = [layer for layer in setup.model.modules() if list(layer.parameters(recurse=False))]
        for layer in layers[: round(self.share * len(layers))]:
            for weight in layer.parameters(recurse=False):
                weight.requires_grad_(False)
