"""Floating-point settings that make scores reproducible: the scoring device, matmul precision and the score grid."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

FLOAT32_ERROR_BOUND = 4e-6  # Well above the error of a float32 dot product of unit vectors.
# The range of the grid's step, as powers of 2.
MAX_STEP_EXPONENT = -30
MIN_STEP_EXPONENT = -48


def get_scoring_device(device: torch.device) -> torch.device:
    """Return `device` if it is a CUDA device, and otherwise the CPU, because Apple's MPS has no float64."""
    return device if device.type == "cuda" else torch.device("cpu")


@contextmanager
def use_full_precision(device: torch.device) -> Iterator[None]:
    """Disable autocast and TF32 on `device`, and restore the caller's settings on exit."""
    backend = (torch.backends.cuda if device.type == "cuda" else torch.backends.mkldnn).matmul  # type: ignore[attr-defined]
    previous_precision = backend.fp32_precision
    backend.fp32_precision = "ieee"
    try:
        with torch.autocast(device.type, enabled=False):
            yield
    finally:
        backend.fp32_precision = previous_precision


def compute_grid_step(cosines: Tensor) -> Tensor:
    """Return the step of the score grid at each of `cosines`.

    The step is 2^-30, and decreases with the distance from 1 down to 2^-48, because embeddings that cluster around one
    point have all of their cosines close to 1.
    """
    distance_exponents = (1 - cosines).clamp(min=2.0**MIN_STEP_EXPONENT).frexp().exponent
    step_exponents = (distance_exponents + MAX_STEP_EXPONENT).clamp(MIN_STEP_EXPONENT, MAX_STEP_EXPONENT)
    return step_exponents.double().exp2()


def round_to_grid(cosines: Tensor) -> Tensor:
    """Round `cosines` to the float64 score grid, so that mathematically equal cosines tie in any summation order."""
    cosines = cosines.double()
    step = compute_grid_step(cosines)
    return (cosines / step).round_().mul_(step).clamp_(max=1)
