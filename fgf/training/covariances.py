"""The uncentred covariance of each layer's inputs, which shows the directions that a set of faces uses.

A covariance is (groups, inputs, inputs). That of a very wide layer is factored: (groups, rank, inputs) rows R,
with C = R^T R.
"""

import math

import torch
from torch import Tensor

from fgf.data.crops import Crops
from fgf.metrics.precision import use_full_precision
from fgf.models.face_model import FaceModel
from fgf.models.layers import Layer, observe_layer_inputs
from fgf.utils.console import report_progress

BATCH_SIZE = 16
POSITIONS_PER_IMAGE = 64
MAX_DENSE_WIDTH = 8192
MAX_FACTOR_RANK = 2048


def is_factored(covariance: Tensor) -> bool:
    """Return whether `covariance` holds the rows R, and not C itself."""
    return covariance.shape[1] != covariance.shape[2]


def add_covariances(model: FaceModel, crops: Crops, seed: int) -> None:
    """Add the covariances of `crops` to `model.covariances`. Each set of crops has equal weight, whatever its size."""
    sums: dict[str, Tensor] = {}
    generator = torch.Generator().manual_seed(seed)
    device = model.mean.device

    def accumulate_inputs(layer: Layer, inputs: Tensor) -> None:
        grid_shape = inputs.shape[:3]  # (images, rows, columns)
        positions = torch.randperm(math.prod(grid_shape), generator=generator)[: BATCH_SIZE * POSITIONS_PER_IMAGE]
        sample = inputs[torch.unravel_index(positions, grid_shape)].float() / math.sqrt(len(crops.faces))
        rows = sample.reshape(len(positions), layer.groups, -1).transpose(0, 1).contiguous()
        covariance = rows if rows.shape[2] > MAX_DENSE_WIDTH else rows.mT @ rows
        sums[layer.name] = _sum_covariances(sums.get(layer.name), covariance)

    with report_progress("Computing input covariances", len(crops.faces)) as advance, use_full_precision(device):
        for batch in crops.iterate_batches(BATCH_SIZE, errors={}):
            observe_layer_inputs(model, batch.to(device), accumulate_inputs)
            advance(len(batch))
    model.covariances = {
        name: _sum_covariances(model.covariances.get(name), sums.pop(name).cpu()) for name in list(sums)
    }


def _sum_covariances(first: Tensor | None, second: Tensor) -> Tensor:
    """The sum may overwrite `second`. A factor that grows too tall keeps its strongest directions."""
    if first is None:
        return second
    if not is_factored(second):
        return second.add_(first)
    rows = torch.cat([first, second], dim=1)
    if rows.shape[1] <= MAX_FACTOR_RANK:
        return rows
    _, eigenvectors = torch.linalg.eigh(rows @ rows.mT)  # In ascending order of eigenvalue.
    return eigenvectors[:, :, -MAX_FACTOR_RANK // 2 :].mT @ rows
