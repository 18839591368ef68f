"""Change each layer only in directions that general faces hardly use (after Adam-NSCL, Wang et al., 2021)."""

from collections.abc import Callable
from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from fgf.errors import FgfError
from fgf.models.layers import find_trainable_layers
from fgf.training.covariances import add_covariances, is_factored
from fgf.training.strategies import Setup, Strategy
from fgf.utils.console import track_progress


class Nullspace(Strategy):
    """After each step, a layer's change D becomes boost x D (I + C / (damping x mean eigenvalue of C))^-1.

    C is the uncentred covariance of the layer's inputs, on up to `faces` reference images and on what earlier stages
    learnt. No other weight trains.
    """

    needs_reference: ClassVar[bool] = True
    remembers_reference: ClassVar[bool] = True

    damping: PositiveFloat = 0.03
    boost: PositiveFloat = 10.0  # The projection removes most of a step, so the remainder can be larger.
    faces: PositiveInt = 320

    def prepare(self, setup: Setup) -> None:
        """Compute each layer's projection."""
        model = setup.model
        layers = find_trainable_layers(model)
        if not layers:
            raise FgfError("strategy=nullspace needs a linear or a convolution layer that is not frozen.")
        if setup.reference is not None or any(layer.name not in model.covariances for layer in layers):
            add_covariances(model, setup.sample_balanced_crops(setup.get_reference_faces(), self.faces), setup.seed)
        setup.freeze_all_except([layer.weight for layer in layers])
        self.projections = []
        for layer in track_progress("Computing null-space projections", layers):
            covariance = model.covariances[layer.name].to(setup.device)
            self.projections.append((layer, create_projection(covariance, self.damping)))

    def adjust_gradients(self) -> None:
        """Copy the weights from before the step."""
        self.previous_weights = [layer.weight.detach().clone() for layer, _ in self.projections]

    @torch.no_grad()
    def adjust_weights(self) -> None:
        """Replace the step with its projection."""
        for (layer, project), previous_weight in zip(self.projections, self.previous_weights, strict=True):
            change = project(layer.to_matrices(layer.weight - previous_weight))
            torch.add(previous_weight, layer.to_weight(change), alpha=self.boost, out=layer.weight)

    def finish(self, setup: Setup) -> None:
        """Add the training faces' covariances to the model, so that a later stage protects them too."""
        if setup.faces is not None:
            add_covariances(setup.model, setup.sample_balanced_crops(setup.faces, self.faces), setup.seed)


def create_projection(covariance: Tensor, damping: float) -> Callable[[Tensor], Tensor]:
    """Return the damped projection of weight changes, which are (groups, outputs, inputs)."""
    gram = (covariance @ covariance.mT if is_factored(covariance) else covariance).double()
    mean_eigenvalue = gram.diagonal(dim1=1, dim2=2).sum(dim=1) / covariance.shape[2]
    ridge = (damping * mean_eigenvalue).clamp(min=1e-30)[:, None, None]
    inverse = torch.linalg.inv(gram + ridge * torch.eye(gram.shape[1], device=gram.device))
    if is_factored(covariance):
        solved_rows = (inverse @ covariance.double()).float()
        return lambda change: change - change @ covariance.mT @ solved_rows  # Woodbury's identity.
    matrix = (ridge * inverse).float()
    return lambda change: change @ matrix
