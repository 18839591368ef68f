"""The double-or-nothing bootstrap over subjects (Fogliato, Patil and Perona, arXiv 2306.01198).

In each replicate, subject i has a weight w_i of 0 or 2. A pair within one subject has weight w_i, and a pair of two
subjects has weight w_i w_j. `weights` always has shape (subjects, 1 + replicates), and its column 0 is all ones, so
that column gives the point estimate.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from fgf.metrics.cosine import compute_dot_products
from fgf.metrics.precision import use_full_precision
from fgf.metrics.scored_pairs import ScoredPairs
from fgf.utils.console import track_progress

MAX_PAIRS_PER_UINT8_SUM = 32  # A pair's weight is at most 4, so a sum of 32 weights fits in uint8.
BYTES_PER_BATCH = {"cpu": 2**20, "cuda": 2**28}
SUBJECTS_PER_BATCH = 2048
PROGRESS_MIN_WEIGHTS = 2e9  # Pairs times bootstrap samples.
# Pairs are counted in a subject-by-subject matrix if it stays within both of these limits.
MAX_MATRIX_CELLS_PER_PAIR = 30
MAX_MATRIX_CELLS = 2**25


def sample_subject_weights(subject_count: int, replicate_count: int, seed: int = 0) -> Tensor:
    """Return uint8 weights of shape (subjects, 1 + replicates): a column of ones, then columns of 0 or 2."""
    generator = torch.Generator().manual_seed(seed)
    bernoulli_samples = torch.randint(2, (subject_count, replicate_count), generator=generator, dtype=torch.uint8)
    return pad(2 * bernoulli_samples, (1, 0), value=1)


def compute_max_accepts(rate: float | Tensor, total_weight: Tensor) -> Tensor:
    """Return floor(rate x total_weight), corrected for rounding errors such as 0.29 x 100 = 28.999..."""
    return (rate * total_weight.double() * (1 + 1e-13)).floor().long()


def compute_cross_weight(first_subjects: Tensor, second_subjects: Tensor, weights: Tensor) -> Tensor:
    """Return bootstrap samples of the total weight of the ordered cross-subject pairs between two sets of images.

    Each set is given as the subject of each of its images. With a_i and b_i images of subject i in the two sets, the
    result is (sum of a_i w_i) (sum of b_i w_i) - sum of a_i b_i w_i^2.
    """
    first_counts = first_subjects.bincount(minlength=len(weights))
    second_counts = second_subjects.bincount(minlength=len(weights))
    image_counts = torch.stack([first_counts, second_counts]).double()
    sums = torch.zeros(3, weights.shape[1], dtype=torch.float64, device=weights.device)
    batches = zip(image_counts.split(SUBJECTS_PER_BATCH, dim=1), weights.split(SUBJECTS_PER_BATCH), strict=True)
    for batch_counts, batch_weights in batches:
        sums[:2] += batch_counts @ batch_weights.double()
        sums[2:] += batch_counts.prod(dim=0, keepdim=True) @ batch_weights.double().square()
    first_weight, second_weight, same_subject_weight = sums
    return (first_weight * second_weight - same_subject_weight).long()


def compute_pair_weight(pairs: Tensor, subjects: Tensor, weights: Tensor) -> Tensor:
    """Return bootstrap samples of the total weight of `pairs`.

    `pairs` holds image indices, with shape (pairs, 2), and `subjects` holds the subject of each image.
    """
    subject_count = len(weights)
    if weights.shape[1] == 1:
        return torch.tensor([len(pairs)], device=weights.device)
    first_subjects, second_subjects = (subjects.int().index_select(0, side) for side in pairs.T)
    if subject_count**2 > min(MAX_MATRIX_CELLS_PER_PAIR * len(pairs), MAX_MATRIX_CELLS):
        factors = _index_weight_factors(first_subjects, second_subjects, weights, MAX_PAIRS_PER_UINT8_SUM)
        return _accumulate_weights(*factors, chunk_size=None)[-1]

    cell_indices = first_subjects.mul_(subject_count).add_(second_subjects)
    pair_counts = cell_indices.bincount(minlength=subject_count**2).view(subject_count, subject_count)
    same_subject_weight = pair_counts.diagonal().double() @ weights.double()
    # float32 represents integers exactly up to 2^24, so the product is exact in the selected dtype.
    dtype = torch.float32 if 2 * pair_counts.sum(dim=1).max() < 2**24 else torch.float64
    cross_counts = pair_counts.fill_diagonal_(0).to(dtype)
    with use_full_precision(weights.device):
        second_weights = compute_dot_products(cross_counts, weights.T.to(dtype).contiguous())
    cross_weight = (second_weights.double() * weights).sum(dim=0)
    return (cross_weight + same_subject_weight).long()


class SortedWeightedScores:
    """Pairs in descending order of score, with their cumulative weight in every bootstrap sample.

    To save memory, cumulative weights are stored only at chunk boundaries. A query finds its chunk, and then
    accumulates the weights within that chunk.

    Attributes:
        scores: The sorted scores, with shape (pairs,).
        pairs: Their image indices, with shape (pairs, 2).
        total_weight: Bootstrap samples of the weight of all pairs. Element 0 is the number of pairs.
    """

    def __init__(self, scored_pairs: ScoredPairs, subjects: Tensor, weights: Tensor) -> None:
        """Sort `scored_pairs`. `subjects` holds the subject of each image."""
        sorted_pairs = scored_pairs.sort_descending()
        self.scores = sorted_pairs.scores
        self.pairs = sorted_pairs.pairs
        self._subject_count = len(weights)
        self._chunk_size = MAX_PAIRS_PER_UINT8_SUM * (1 + len(sorted_pairs) // 2**14)
        first_subjects, second_subjects = subjects[self.pairs].unbind(dim=1)
        factors = _index_weight_factors(first_subjects, second_subjects, weights, self._chunk_size)
        self._first_rows, self._second_rows, self._weight_table = factors
        self._boundary_weights = _accumulate_weights(*factors, self._chunk_size)
        self.total_weight = self._boundary_weights[-1]

    def find_threshold(self, max_weight: Tensor) -> Tensor:
        """Return, for each bootstrap sample, the lowest score that accepts at most that sample's `max_weight`.

        The threshold is -inf where all pairs together weigh no more than `max_weight`.
        """
        chunk_indices = (self._boundary_weights[1:-1] <= max_weight).sum(dim=0)
        offsets = (self._accumulate_within_chunks(chunk_indices)[:, 1:] <= max_weight[:, None]).sum(dim=1)
        indices = chunk_indices * self._chunk_size + offsets
        return pad(self.scores, (0, 1), value=-torch.inf)[indices.clamp(max=len(self.scores))]

    def compute_accept_rate(self, threshold: Tensor) -> Tensor:
        """Return, for each bootstrap sample, the weighted fraction of pairs above that sample's `threshold`.

        The rate is NaN in a sample whose total weight is 0 or whose threshold is NaN.
        """
        accepted_counts = torch.searchsorted(-self.scores, -threshold)
        cumulative_weights = self._accumulate_within_chunks(accepted_counts // self._chunk_size)
        accepted_weight = cumulative_weights.gather(1, accepted_counts[:, None] % self._chunk_size)[:, 0]
        return (accepted_weight / self.total_weight.double()).masked_fill(threshold.isnan(), torch.nan)

    def count_pairs_per_subject(self) -> Tensor:
        """Return the number of pairs of each subject. A pair counts for the subject of its first image."""
        return self._first_rows[: len(self.scores)].bincount()

    def count_rejected_per_subject(self, threshold: float) -> Tensor:
        """Return each subject's number of pairs at or below `threshold`, with shape (subjects,)."""
        rejected_rows = self._first_rows[: len(self.scores)][self.scores <= threshold]
        return rejected_rows.bincount(minlength=self._subject_count).double()

    def compute_pairs_per_image(self) -> float:
        """Return the mean number of pairs that an image is part of."""
        return 2 * len(self.pairs) / max(len(self.pairs.unique()), 1)

    def _accumulate_within_chunks(self, chunk_indices: Tensor) -> Tensor:
        """Return each sample's cumulative weights through its own chunk, with shape (samples, 1 + chunk size)."""
        sample_indices = torch.arange(len(chunk_indices), device=chunk_indices.device)
        first_rows = self._first_rows.view(-1, self._chunk_size)[chunk_indices]
        second_rows = self._second_rows.view(-1, self._chunk_size)[chunk_indices]
        weights_by_sample = self._weight_table.T
        pair_weights = weights_by_sample.gather(1, first_rows) * weights_by_sample.gather(1, second_rows)
        return pad(pair_weights, (1, 0)).cumsum(dim=1) + self._boundary_weights[chunk_indices, sample_indices, None]


class ThresholdedScores(NamedTuple):
    """One model's genuine pairs, and bootstrap samples of the threshold that decides them."""

    scores: SortedWeightedScores
    threshold: Tensor

    def compute_gar(self) -> Tensor:
        """Return bootstrap samples of the GAR."""
        return self.scores.compute_accept_rate(self.threshold)

    def count_misses_per_subject(self) -> Tensor:
        """Return each subject's number of misses at the threshold's point estimate."""
        return self.scores.count_rejected_per_subject(float(self.threshold[0]))


def _index_weight_factors(
    first_subjects: Tensor, second_subjects: Tensor, weights: Tensor, chunk_size: int
) -> tuple[Tensor, Tensor, Tensor]:
    """Return (first_rows, second_rows, table), such that pair k weighs table[first_rows[k]] * table[second_rows[k]].

    The table is `weights` plus a row of ones, which makes a same-subject pair weigh w_i x 1, and a row of zeros, with
    which the pairs are padded to a multiple of `chunk_size`.
    """
    ones_row = len(weights)
    zeros_row = len(weights) + 1
    weight_table = torch.cat([weights, torch.ones_like(weights[:1]), torch.zeros_like(weights[:1])])
    second_rows = second_subjects.masked_fill(first_subjects == second_subjects, ones_row)
    padding = (0, chunk_size - len(first_subjects) % chunk_size)
    return pad(first_subjects, padding, value=zeros_row), pad(second_rows, padding, value=zeros_row), weight_table


def _accumulate_weights(
    first_rows: Tensor, second_rows: Tensor, weight_table: Tensor, chunk_size: int | None
) -> Tensor:
    """Return the cumulative weight at each chunk boundary, with shape (1 + chunks, samples).

    If `chunk_size` is None, return only the total weight, with shape (1, samples).
    """
    sample_count = weight_table.shape[1]
    batch_multiple = chunk_size or MAX_PAIRS_PER_UINT8_SUM
    batch_size = batch_multiple * (1 + BYTES_PER_BATCH[weight_table.device.type] // (batch_multiple * sample_count))
    chunk_count = len(first_rows) // chunk_size if chunk_size else 0
    # Preallocated, because small tensors that outlive each batch would fragment the heap and prevent memory reuse.
    sums = torch.zeros(1 + chunk_count, sample_count, dtype=torch.long, device=weight_table.device)
    is_slow = len(first_rows) * sample_count > PROGRESS_MIN_WEIGHTS
    for start in track_progress("Resampling", range(0, len(first_rows), batch_size), enabled=is_slow):
        batch = slice(start, start + batch_size)
        pair_weights = weight_table.index_select(0, first_rows[batch])
        pair_weights.mul_(weight_table.index_select(0, second_rows[batch]))
        uint8_sums = pair_weights.view(-1, MAX_PAIRS_PER_UINT8_SUM, sample_count).sum(dim=1, dtype=torch.uint8)
        if chunk_size:
            chunk_sums = uint8_sums.view(-1, chunk_size // MAX_PAIRS_PER_UINT8_SUM, sample_count).sum(dim=1)
            first_boundary = 1 + start // chunk_size
            sums[first_boundary : first_boundary + len(chunk_sums)] = chunk_sums
        else:
            sums[0] += uint8_sums.sum(dim=0)
    return sums.cumsum(dim=0)
