"""GAR at a FAR, as a function and as a torchmetrics metric."""

import reprlib
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torchmetrics import Metric
from torchmetrics.utilities import dim_zero_cat

from fgf.errors import FgfError
from fgf.metrics.bootstrap import compute_max_accepts
from fgf.metrics.cosine import validate_embeddings
from fgf.metrics.pair_labels import parse_pair_label
from fgf.metrics.pairs import OVERALL_PROTOCOL, Pairing
from fgf.metrics.precision import get_scoring_device
from fgf.metrics.scorers import EmbeddingScorer


def gar_at_far(preds: Tensor | ArrayLike, target: Tensor | ArrayLike, far: float = 0.01) -> Tensor:
    """Return the highest GAR whose FAR does not exceed `far`, as a float64 scalar.

    The result is NaN if there is no genuine pair, or there are fewer than 1 / `far` impostor pairs.

    Either `preds` holds the scores of pairs, and `target` is 1 or "genuine", and 0 or "impostor":

    >>> scores = torch.tensor([0.9, 0.6, 0.4, 0.7, 0.5, 0.1, -0.2])
    >>> gar_at_far(scores, torch.tensor([1, 1, 1, 0, 0, 0, 0]), far=0.25)
    tensor(0.6667, dtype=torch.float64)

    or `preds` holds embeddings, `target` holds their subjects, and every pair is scored by its cosine:

    >>> embeddings = torch.tensor([[1.0, 0.0], [1.0, 0.1], [0.0, 1.0], [1.0, 0.2]])
    >>> gar_at_far(embeddings, torch.tensor([7, 7, 3, 3]), far=0.25)
    tensor(0.5000, dtype=torch.float64)
    """
    if not 0 < far < 1:
        raise FgfError(f"far must lie between 0 and 1, not {far}. For 1%, give 0.01.")
    preds = _convert_to_tensor(preds, "preds")
    target = _convert_target(target, has_pair_labels=preds.ndim == 1).to(preds.device)
    if not preds.ndim or target.shape != preds.shape[:1]:
        raise FgfError(
            f"preds has shape {tuple(preds.shape)}, but target has {tuple(target.shape)}. "
            "Give one target for each score or embedding."
        )
    if preds.ndim == 1:
        return _compute_gar_from_scores(preds, target, far)
    validate_embeddings(preds, "preds")
    _, subjects = target.unique(return_inverse=True)
    return EmbeddingScorer(preds, Pairing.from_subjects(subjects)).compute_rate(OVERALL_PROTOCOL, far).gar[0]


class GarAtFar(Metric):
    """`gar_at_far` over all batches since the last reset, on all ranks.

    >>> metric = GarAtFar(far=0.25)
    >>> metric.update(torch.tensor([[1.0, 0.0], [0.0, 1.0]]), torch.tensor([7, 3]))
    >>> metric.update(torch.tensor([[1.0, 0.1], [1.0, 0.2]]), torch.tensor([7, 3]))
    >>> metric.compute()
    tensor(0.5000, dtype=torch.float64)
    """

    higher_is_better = True
    is_differentiable = False
    full_state_update = False
    preds: list[Tensor]
    target: list[Tensor]

    def __init__(self, far: float = 0.01, **kwargs: Any) -> None:
        """`far` is the target FAR, and `kwargs` go to `torchmetrics.Metric`."""
        super().__init__(**kwargs)
        self.far = far
        self.add_state("preds", default=[], dist_reduce_fx="cat")
        self.add_state("target", default=[], dist_reduce_fx="cat")

    def update(self, preds: Tensor, target: Tensor | ArrayLike) -> None:
        """Store one batch: scores with their pairs' labels, or embeddings with their subjects' integer labels."""
        preds = torch.as_tensor(preds).detach()
        if not isinstance(target, Tensor):
            # Subjects' names are rejected, because each batch would number them differently.
            target = (
                _convert_target(target, has_pair_labels=True)
                if preds.ndim == 1
                else _convert_to_tensor(target, "target")
            )
            target = target.to(preds.device)
        self.preds.append(preds)
        self.target.append(target)

    def compute(self) -> Tensor:
        """Return the GAR over all stored batches."""
        gar = gar_at_far(dim_zero_cat(self.preds), dim_zero_cat(self.target), self.far)
        # Lightning moves a logged value to the module's device, and MPS has no float64.
        return gar.float() if self.device.type == "mps" else gar


def _compute_gar_from_scores(scores: Tensor, target: Tensor, far: float) -> Tensor:
    nan_count = int(scores.isnan().sum())
    if nan_count:
        raise FgfError(f"preds must not be NaN, got NaN for {nan_count:,} of {len(scores):,} scores.")
    invalid_targets = target[(target != 0) & (target != 1)]
    if len(invalid_targets):
        raise FgfError(f"With scores, target must be 1 (genuine) or 0 (impostor), got {invalid_targets[0].item()}.")
    genuine_scores = scores[target == 1]
    impostor_scores = scores[target == 0]
    max_false_accepts = int(compute_max_accepts(far, torch.tensor(len(impostor_scores))))
    if not max_false_accepts:
        return torch.tensor(torch.nan, dtype=torch.float64, device=scores.device)
    threshold = impostor_scores.topk(max_false_accepts + 1, sorted=False).values.min()
    return (genuine_scores > threshold).double().mean()


def _convert_target(target: Tensor | ArrayLike, has_pair_labels: bool) -> Tensor:
    """Return `target` as a tensor. Strings are pairs' labels if `has_pair_labels`, and otherwise subjects' names."""
    if isinstance(target, Tensor) or np.asarray(target).dtype.kind not in "USOT":
        return _convert_to_tensor(target, "target")
    texts, codes = np.unique(np.asarray(np.asarray(target).tolist(), str), return_inverse=True)
    if not has_pair_labels:
        return torch.tensor(codes)
    labels = [parse_pair_label(text.strip()) for text in texts.tolist()]
    if None in labels:
        raise FgfError(
            f"With scores, target must be 1 or 'genuine', and 0 or 'impostor', got {str(texts[labels.index(None)])!r}."
        )
    return torch.tensor(np.array(labels)[codes], dtype=torch.long)


def _convert_to_tensor(values: Tensor | ArrayLike, parameter_name: str) -> Tensor:
    """Return `values` as a tensor on a scoring device."""
    if isinstance(values, Tensor):
        return values.detach().to(get_scoring_device(values.device))
    try:
        return torch.from_numpy(np.array(values))
    except (TypeError, ValueError) as error:
        raise FgfError(
            f"{parameter_name} must be a tensor or an array of numbers, got {reprlib.repr(values)}."
        ) from error
