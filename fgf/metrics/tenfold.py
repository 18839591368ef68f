"""Ten-fold accuracy on a list of pairs. `scores` and `is_genuine` have shape (pairs,)."""

from collections.abc import Callable

import torch
from torch import Tensor

FOLD_COUNT = 10


def find_best_threshold(scores: Tensor, is_genuine: Tensor) -> Tensor:
    """Return the lowest of the most accurate thresholds, among -2, 2 and the midpoints of adjacent cosines."""
    levels, level_indices = scores.unique(return_inverse=True)
    # Rejecting a pair adds one correct decision if it is an impostor pair, and removes one if it is genuine.
    rejection_gains = 1 - 2 * is_genuine.double()
    cumulative_gains = level_indices.bincount(rejection_gains).cumsum(0)
    midpoints = (levels[:-1] + levels[1:]) / 2
    thresholds = torch.cat([levels.new_tensor([-2.0]), midpoints, levels.new_tensor([2.0])])
    gains = torch.cat([cumulative_gains.new_zeros(1), cumulative_gains])
    return thresholds[gains.argmax()]


def find_best_insightface_threshold(scores: Tensor, is_genuine: Tensor) -> Tensor:
    """Return the first of the most accurate cosines on InsightFace's grid: squared distances 0, 0.01, ..., 3.99."""
    squared_distances = torch.arange(400, dtype=torch.float64) * 0.01
    thresholds = 1 - squared_distances / 2
    correct_counts = ((scores > thresholds[:, None]) == is_genuine).sum(dim=1)
    return thresholds[correct_counts.argmax()]


def compute_tenfold_accuracy(
    scores: Tensor, is_genuine: Tensor, fit_threshold: Callable[[Tensor, Tensor], Tensor] = find_best_threshold
) -> Tensor:
    """Return each fold's accuracy at the threshold that `fit_threshold` finds on the other nine.

    The folds are consecutive parts of the list.
    """
    accuracies = []
    for test_indices in torch.arange(len(scores), device=scores.device).tensor_split(FOLD_COUNT):
        train_mask = torch.ones_like(is_genuine).index_fill(0, test_indices, False)
        threshold = fit_threshold(scores[train_mask], is_genuine[train_mask])
        is_correct = (scores[test_indices] > threshold) == is_genuine[test_indices]
        accuracies.append(is_correct.double().mean())
    return torch.stack(accuracies)
