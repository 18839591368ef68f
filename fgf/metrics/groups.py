"""Error rates for each condition or demographic group, at one threshold for the whole benchmark."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fgf.metrics.bootstrap import SortedWeightedScores, ThresholdedScores, compute_cross_weight
from fgf.metrics.changes import compute_paired_threshold
from fgf.metrics.pairs import GENUINE_PAIR_TYPES, IMPOSTOR_PAIR_TYPES, OVERALL_PROTOCOL
from fgf.metrics.scored_pairs import ScoredPairs
from fgf.metrics.scorers import PairScorer

type GroupCell = tuple[int, int]  # The labels of a pair's two images, in ascending order.

PAIRS_PER_BATCH = 2**22


@dataclass(frozen=True)
class GroupedPairs:
    """The pairs of the overall protocol, partitioned into cells by the labels of their two images.

    A cell uses only its own subjects' bootstrap weights, so memory does not grow with cells x subjects.
    """

    scorer: PairScorer
    labels: Tensor  # (images,) from 0, or -1 for an unlabeled image

    @cached_property
    def cells(self) -> list[GroupCell]:
        """The cells that have a genuine pair of labeled images, in ascending order."""
        return [divmod(key, self._label_count) for key in self._cell_keys.tolist()]

    def get_genuine_scores(self, cell: GroupCell) -> SortedWeightedScores:
        """Return the genuine pairs in `cell`, sorted and weighted."""
        genuine_pairs = self._genuine_pairs[self._genuine_indices[cell]]
        subjects = self.scorer.pairing.subjects
        cell_subjects = subjects[genuine_pairs.pairs].unique()
        weight_rows = torch.searchsorted(cell_subjects, subjects)
        return SortedWeightedScores(genuine_pairs, weight_rows, self.scorer.weights[cell_subjects])

    def compute_gar(self, cell: GroupCell, far: float) -> Tensor:
        """Return bootstrap samples of the GAR in `cell`, at the whole benchmark's threshold for `far`."""
        return self.apply_own_threshold(cell, far).compute_gar()

    def apply_own_threshold(self, cell: GroupCell, far: float) -> ThresholdedScores:
        """Return the genuine pairs in `cell`, with the whole benchmark's threshold for `far`."""
        threshold = compute_paired_threshold(self.scorer, OVERALL_PROTOCOL, far)
        return ThresholdedScores(self.get_genuine_scores(cell), threshold)

    def compute_false_accept_weights(self, threshold: float) -> dict[GroupCell, Tensor]:
        """Return, for each cell, bootstrap samples of the weight of its impostor pairs above `threshold`."""
        return self._compute_cell_weights(torch.cat(list(self.scorer.iter_false_accepts(OVERALL_PROTOCOL, threshold))))

    def compute_impostor_weight(self, cell: GroupCell) -> Tensor:
        """Return bootstrap samples of the weight of all impostor pairs in `cell`."""
        pairing = self.scorer.pairing
        if pairing.cross_pair_list is not None:
            return self._listed_impostor_weights[cell] + self._cross_list_weights[cell]
        pool_subjects = pairing.subjects[pairing.pool_images]
        pool_labels = self.labels[pairing.pool_images]
        first_subjects, second_subjects = (pool_subjects[pool_labels == label] for label in cell)
        cell_subjects, weight_rows = torch.cat([first_subjects, second_subjects]).unique(return_inverse=True)
        first_rows, second_rows = weight_rows.tensor_split([len(first_subjects)])
        cross_weight = compute_cross_weight(first_rows, second_rows, self.scorer.weights[cell_subjects])
        if cell[0] == cell[1]:  # Each pair was counted in both orders.
            cross_weight //= 2
        return self._listed_impostor_weights[cell] + cross_weight

    @cached_property
    def _label_count(self) -> int:
        return max(int(self.labels.max()) + 1, 1)

    @cached_property
    def _genuine_pairs(self) -> ScoredPairs:
        return self.scorer.select_listed_pairs(GENUINE_PAIR_TYPES[OVERALL_PROTOCOL])

    @cached_property
    def _genuine_indices(self) -> dict[GroupCell, Tensor]:
        return self._partition_pairs(self._genuine_pairs.pairs)

    @cached_property
    def _cell_keys(self) -> Tensor:
        keys = self._compute_keys(self._genuine_pairs.pairs).unique()
        return keys[keys >= 0]

    @cached_property
    def _listed_impostor_weights(self) -> dict[GroupCell, Tensor]:
        return self._compute_cell_weights(self.scorer.select_listed_pairs(IMPOSTOR_PAIR_TYPES[OVERALL_PROTOCOL]).pairs)

    @cached_property
    def _cross_list_weights(self) -> dict[GroupCell, Tensor]:
        assert self.scorer.pairing.cross_pair_list is not None
        return self._compute_cell_weights(self.scorer.pairing.cross_pair_list)

    def _compute_keys(self, pairs: Tensor) -> Tensor:
        """Return an integer for each pair that identifies its cell. It is negative if an image has no label."""
        first_labels, second_labels = self.labels[pairs.T].long()
        return first_labels.minimum(second_labels) * self._label_count + first_labels.maximum(second_labels)

    def _partition_pairs(self, pairs: Tensor) -> dict[GroupCell, Tensor]:
        """Return the indices of `pairs` in each cell."""
        sorted_keys, order = self._compute_keys(pairs).sort(stable=True)
        starts = torch.searchsorted(sorted_keys, self._cell_keys).tolist()
        ends = torch.searchsorted(sorted_keys, self._cell_keys, right=True).tolist()
        return {cell: order[start:end] for cell, start, end in zip(self.cells, starts, ends, strict=True)}

    def _compute_cell_weights(self, pairs: Tensor) -> dict[GroupCell, Tensor]:
        """Return bootstrap samples of the weight of `pairs` in each cell."""
        weights = {cell: torch.zeros_like(self.scorer.weights[0], dtype=torch.long) for cell in self.cells}
        for batch in pairs.split(PAIRS_PER_BATCH):
            for cell, indices in self._partition_pairs(batch).items():
                if len(indices):
                    weights[cell] += self.scorer.compute_weight(batch[indices])
        return weights


def compute_disparity(error_rates: Tensor, pair_counts: Tensor) -> Tensor:
    """Return bootstrap samples of the highest group's error rate over the groups' geometric mean, as NIST reports it.

    `error_rates` has shape (groups, samples), and `pair_counts` has shape (groups,). A group with no error counts as
    having half of one.

    >>> compute_disparity(torch.tensor([[0.01], [0.04]]), torch.tensor([1000, 1000]))
    tensor([2.])
    """
    log_rates = error_rates.where(error_rates != 0, 0.5 / pair_counts[:, None]).log()
    return (log_rates.amax(dim=0) - log_rates.mean(dim=0)).exp()
