"""Cosine similarities of embeddings. `embeddings`, `probes` and `gallery` have shape (images, dimensions)."""

from collections.abc import Sequence

import torch
from torch import Tensor

from fgf.errors import FgfError, format_truncated_list
from fgf.metrics.precision import round_to_grid
from fgf.utils.console import track_progress

PAIRS_PER_BATCH = 256
MAX_MATRIX_CELLS_PER_PAIR = 32  # Below this, one small matrix product is faster than a dot product for each pair.
PROGRESS_MIN_PAIRS = 200_000


def validate_embeddings(embeddings: Tensor, source_name: str, row_names: Sequence[str] | None = None) -> None:
    """Raise FgfError unless `embeddings` is a non-empty matrix whose rows are finite and non-zero.

    The message starts with `source_name`, and identifies invalid rows by `row_names`, or else by their indices.
    """
    if embeddings.ndim != 2 or 0 in embeddings.shape:
        raise FgfError(f"{source_name}: embeddings must be (images, dimensions), not {tuple(embeddings.shape)}.")
    max_magnitudes = _compute_max_magnitudes(embeddings)
    invalid_masks = {"NaN": max_magnitudes.isnan(), "infinite": max_magnitudes.isinf(), "zero": max_magnitudes == 0}
    for description, invalid_mask in invalid_masks.items():
        if invalid_mask.any():
            invalid_rows = invalid_mask.nonzero().flatten().tolist()
            invalid_names = (row_names[row] if row_names else f"row {row}" for row in invalid_rows)
            raise FgfError(f"{source_name}: the embedding is {description} for {format_truncated_list(invalid_names)}.")


def compute_dot_products(left: Tensor, right: Tensor) -> Tensor:
    """Return `left @ right.T`. On AMD processors, oneDNN takes half the time of torch's own float32 product."""
    if left.is_cpu and left.dtype == torch.float32 and torch.backends.mkldnn.is_available():
        return torch.ops.mkldnn._linear_pointwise(left, right, None, "none", [], "")
    return left @ right.T


def select_unit_rows(embeddings: Tensor, rows: Tensor, dtype: torch.dtype) -> Tensor:
    """Return a copy of `embeddings[rows]` in `dtype`, normalized to unit length."""
    selected = _select_rescaled_rows(embeddings, rows, dtype)
    return selected.div_(selected.norm(dim=1, keepdim=True)).to(dtype)


def compute_exact_cosines(probes: Tensor, gallery: Tensor, pairs: Tensor) -> Tensor:
    """Return the float64 cosine of `probes[i]` and `gallery[j]` for each (i, j) in `pairs`, on the score grid."""
    cosines = probes.new_empty(len(pairs), dtype=torch.float64)
    batch_starts = range(0, len(pairs), PAIRS_PER_BATCH)
    for start in track_progress("Scoring pairs", batch_starts, enabled=len(pairs) > PROGRESS_MIN_PAIRS):
        batch = pairs[start : start + PAIRS_PER_BATCH]
        probe_rows, left_indices = batch[:, 0].unique(return_inverse=True)
        gallery_rows, right_indices = batch[:, 1].unique(return_inverse=True)
        left = _select_rescaled_rows(probes, probe_rows, torch.float64)
        right = _select_rescaled_rows(gallery, gallery_rows, torch.float64)
        if len(left) * len(right) < MAX_MATRIX_CELLS_PER_PAIR * len(batch):  # Typical of pairs within subjects.
            dot_products = (left @ right.T)[left_indices, right_indices]
        else:
            dot_products = torch.linalg.vecdot(left[left_indices], right[right_indices])
        norm_products = left.norm(dim=1)[left_indices] * right.norm(dim=1)[right_indices]
        cosines[start : start + len(batch)] = dot_products / norm_products
    return round_to_grid(cosines)


def _select_rescaled_rows(embeddings: Tensor, rows: Tensor, dtype: torch.dtype) -> Tensor:
    """Return `embeddings[rows]`, each row scaled exactly, by a power of 2, so that its squares stay within range."""
    selected = embeddings.index_select(0, rows).to(torch.promote_types(embeddings.dtype, dtype))
    exponents = _compute_max_magnitudes(selected).frexp().exponent
    # The scale is applied as two equal factors, because the full scale may itself overflow.
    scale_root = (exponents // -2).to(selected.dtype).exp2()[:, None]
    return selected.mul_(scale_root).mul_(scale_root)


def _compute_max_magnitudes(embeddings: Tensor) -> Tensor:
    """Return `embeddings.abs().amax(dim=1)` without a temporary copy of `embeddings`."""
    return torch.maximum(embeddings.amax(dim=1), -embeddings.amin(dim=1))
