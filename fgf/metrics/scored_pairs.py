"""Pairs of images with their scores, and selection among hundreds of millions of scores without sorting them."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

SELECTION_SAMPLE_SIZE = 20_000
SCORES_PER_BATCH = 2**22


@dataclass(frozen=True)
class ScoredPairs:
    """Pairs of images with their scores. Indexing selects pairs, and `+` concatenates."""

    scores: Tensor  # (pairs,)
    pairs: Tensor  # (pairs, 2) image indices

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, index: Tensor | slice) -> Self:
        return type(self)(self.scores[index], self.pairs[index])

    def __add__(self, other: Self) -> Self:
        return type(self)(torch.cat([self.scores, other.scores]), torch.cat([self.pairs, other.pairs]))

    def sort_descending(self) -> Self:
        """Return the pairs in descending order of score. The sort is stable."""
        # Integers sort much faster than floats. The bit patterns of floats are in numerical order once the magnitude
        # bits of the negative ones are inverted.
        bits = self.scores.double().view(torch.int64)
        ascending_keys = bits.where(bits >= 0, bits ^ (2**63 - 1))
        return self[(~ascending_keys).argsort(stable=True)]

    def select_highest(self, count: int) -> Self:
        """Return the `count` highest-scoring pairs, unsorted.

        Pairs that tie at the cutoff are dropped arbitrarily, which changes no score at any rank.
        """
        if count >= len(self):
            return self
        cutoff = find_score_at_rank(self.scores, count)
        _, indices = find_scores_in_range(self.scores, cutoff, math.inf)
        is_tied = self.scores[indices] == cutoff
        return self[torch.cat([indices[~is_tied], indices[is_tied]])[:count]]


def find_score_at_rank(scores: Tensor, rank: int) -> float:
    """Return the score at `rank` in descending order, where rank 0 is the highest.

    A strided sample brackets the result, so `scores` is neither sorted nor copied unless the bracket misses.
    """
    stride = len(scores) // SELECTION_SAMPLE_SIZE + 1
    sample = scores[::stride].sort(descending=True).values
    sample_rank = rank // stride
    margin = 4 * math.isqrt(sample_rank) + 16
    high = float(sample[sample_rank - margin]) if sample_rank >= margin else math.inf
    low = float(sample[sample_rank + margin]) if sample_rank + margin < len(sample) else -math.inf
    above_count, indices = find_scores_in_range(scores, low, high)
    if not 0 <= rank - above_count < len(indices):
        above_count, indices = find_scores_in_range(scores, -math.inf, math.inf)
    return float(scores[indices].kthvalue(len(indices) - (rank - above_count)).values)


def find_scores_in_range(scores: Tensor, low: float, high: float) -> tuple[int, Tensor]:
    """Return the number of scores above `high`, and the indices of the scores in [`low`, `high`]."""
    above_count = 0
    indices = []
    for batch_index, batch in enumerate(scores.split(SCORES_PER_BATCH)):
        above_count += int((batch > high).count_nonzero())
        indices.append(find_nonzero_indices((batch >= low) & (batch <= high)) + batch_index * SCORES_PER_BATCH)
    return above_count, torch.cat(indices)


def find_indices_above(scores: Tensor, lower_bound: float) -> Tensor:
    """Return the flat indices of the scores above `lower_bound`. On a CPU, NumPy compares faster than torch."""
    mask = scores > lower_bound if scores.is_cuda else torch.from_numpy(scores.numpy() > lower_bound)
    return find_nonzero_indices(mask)


def find_nonzero_indices(mask: Tensor) -> Tensor:
    """Return the flat indices of the true elements of `mask`. On a CPU, NumPy is several times faster than torch."""
    if mask.is_cuda:
        return mask.flatten().nonzero()[:, 0]
    return torch.from_numpy(np.flatnonzero(mask.numpy()))
