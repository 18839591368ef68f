"""Cross-subject impostor pairs, which are too numerous to sort or, for a whole pool of images, to store."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Self

import torch
from torch import Tensor

from fgf.metrics.cosine import compute_dot_products, select_unit_rows
from fgf.metrics.precision import use_full_precision
from fgf.metrics.scored_pairs import ScoredPairs, find_indices_above, find_nonzero_indices, find_score_at_rank
from fgf.utils.console import report_progress

BLOCK_SHAPES = {"cpu": (1024, 2048), "cuda": (4096, 32768)}  # (rows, columns)
PAIRS_PER_BATCH = 2**22
PAIRS_PER_GATHER = 2**12
PROGRESS_MIN_IMAGES = 20_000
# A pool's score sample has this fraction of the images as rows, within these limits, and twice as many columns.
SAMPLE_ROW_FRACTION = 0.05
MIN_SAMPLE_ROWS = 512
MAX_SAMPLE_ROWS = 2048
LIST_SAMPLE_SIZE = 2**20
# A list is scored by one matrix product, which is faster than gathering rows, if it stays within both of these limits.
MAX_MATRIX_CELLS_PER_PAIR = 100
MAX_MATRIX_CELLS = 2**28


class ImpostorPairs(ABC):
    """A source of scored impostor pairs. Its scores have the requested dtype, and are not rounded to the score grid."""

    @abstractmethod
    def iter_pairs_above(self, lower_bound: float) -> Iterator[ScoredPairs]:
        """Yield the pairs that score above `lower_bound`, in batches."""

    @abstractmethod
    def iter_scores(self) -> Iterator[Tensor]:
        """Yield the scores of all pairs, in batches."""

    @abstractmethod
    def sample_scores(self) -> Tensor:
        """Return a uniform, deterministic sample of the scores."""

    def collect_tail(self, count: int, fraction: float) -> ScoredPairs:
        """Return at least the `count` highest-scoring pairs, unsorted. `fraction` is `count` over all pairs."""
        tail = self._collect_highest(count, self._estimate_lower_bound(fraction))
        return tail if len(tail) >= count else self._collect_highest(count, -torch.inf)

    def _estimate_lower_bound(self, fraction: float) -> float:
        """Return a score that is probably below the highest `fraction` of the pairs. An error costs only time."""
        sample = self.sample_scores()
        safety_factor = 1.1 + 150 / len(sample) ** 0.5 if len(sample) else 0
        rank = int(safety_factor * fraction * len(sample)) + 30
        return find_score_at_rank(sample, rank) - 1e-6 if rank < len(sample) else -torch.inf

    def _collect_highest(self, count: int, lower_bound: float) -> ScoredPairs:
        """Collect the pairs above `lower_bound`. Whenever the buffer overflows, keep only the `count` highest.

        The buffer is uninitialized, so it occupies physical memory only as it fills.
        """
        buffer = None
        filled_count = 0
        cutoff = -torch.inf
        for batch in self.iter_pairs_above(lower_bound):
            if buffer is None:
                capacity = 2 * count + PAIRS_PER_BATCH
                buffer = ScoredPairs(batch.scores.new_empty(capacity), batch.pairs.new_empty(capacity, 2))
            if cutoff != -torch.inf:
                batch = batch[batch.scores > cutoff]
            if filled_count + len(batch) > len(buffer):
                batch = (buffer[:filled_count] + batch).select_highest(count)
                filled_count = 0
                cutoff = float(batch.scores.min())
            end = filled_count + len(batch)
            buffer.scores[filled_count:end] = batch.scores
            buffer.pairs[filled_count:end] = batch.pairs
            filled_count = end
        assert buffer is not None
        return buffer[:filled_count]


class ImpostorPool(ImpostorPairs):
    """All cross-subject pairs of a pool of images. They are scored in blocks, again on every iteration."""

    def __init__(
        self, probes: Tensor, gallery: Tensor | None, pool_images: Tensor, subjects: Tensor, dtype: torch.dtype
    ) -> None:
        """`pool_images` holds image indices in subject order. With a `gallery`, pairs count in both directions."""
        self._images = pool_images.int()
        self._subjects = subjects[pool_images].int()
        self._is_symmetric = gallery is None
        self._left = select_unit_rows(probes, pool_images, dtype)
        self._right = self._left if gallery is None else select_unit_rows(gallery, pool_images, dtype)

    def iter_pairs_above(self, lower_bound: float) -> Iterator[ScoredPairs]:
        """Yield the pairs that score above `lower_bound`, one block at a time."""
        for rows, columns, block in self._iter_blocks():
            flat_indices = find_indices_above(block, lower_bound)
            row_indices = flat_indices.int() // block.shape[1]
            column_indices = flat_indices.int() - row_indices * block.shape[1]
            first_images = self._images[rows].index_select(0, row_indices)
            second_images = self._images[columns].index_select(0, column_indices)
            yield ScoredPairs(block.take(flat_indices), torch.stack([first_images, second_images], dim=1))

    def iter_scores(self) -> Iterator[Tensor]:
        """Yield the scores of all pairs, one block at a time."""
        for _, _, block in self._iter_blocks():
            yield block.flatten()[find_indices_above(block, -torch.inf)]

    def sample_scores(self) -> Tensor:
        """Return the cross-subject scores between two random sets of images."""
        image_count = len(self._images)
        row_count = min(max(int(SAMPLE_ROW_FRACTION * image_count), MIN_SAMPLE_ROWS), MAX_SAMPLE_ROWS)
        permutation = torch.randperm(image_count, generator=torch.Generator().manual_seed(0)).to(self._images.device)
        rows = permutation[:row_count]
        columns = permutation[-2 * row_count :]
        with use_full_precision(self._left.device):
            scores = compute_dot_products(self._left[rows], self._right[columns])
        return scores.flatten()[find_nonzero_indices(self._subjects[rows, None] != self._subjects[columns])]

    def _iter_blocks(self) -> Iterator[tuple[slice, slice, Tensor]]:
        """Yield (rows, columns, cosines) for each block of the score matrix."""
        image_count = len(self._images)
        height, width = BLOCK_SHAPES[self._left.device.type]
        with report_progress("Comparing every pair", image_count, enabled=image_count > PROGRESS_MIN_IMAGES) as advance:
            for row_start in range(0, image_count, height):
                rows = slice(row_start, row_start + height)
                for column_start in range(row_start if self._is_symmetric else 0, image_count, width):
                    columns = slice(column_start, column_start + width)
                    yield rows, columns, self._score_block(rows, columns)
                advance(min(height, image_count - row_start))

    def _score_block(self, rows: slice, columns: slice) -> Tensor:
        """Return one block of cosines, with -inf for same-subject pairs and for the duplicates that symmetry gives."""
        with use_full_precision(self._left.device):
            block = compute_dot_products(self._left[rows], self._right[columns])
        row_subjects = self._subjects[rows]
        column_subjects = self._subjects[columns]
        # The pool is in subject order, so only a block whose two subject ranges intersect needs a mask.
        if row_subjects[-1] >= column_subjects[0] and column_subjects[-1] >= row_subjects[0]:
            is_excluded = torch.ge if self._is_symmetric else torch.eq
            block.masked_fill_(is_excluded(row_subjects[:, None], column_subjects), -torch.inf)
        return block


class ImpostorList(ImpostorPairs):
    """An explicit list of pairs, with their scores in memory."""

    def __init__(self, scored_pairs: ScoredPairs) -> None:
        self.scored_pairs = scored_pairs

    @classmethod
    def from_embeddings(cls, probes: Tensor, gallery: Tensor | None, pairs: Tensor, dtype: torch.dtype) -> Self:
        """Score `pairs`, of shape (pairs, 2), in `dtype`. With a `gallery`, pairs count in both directions."""
        all_rows = torch.arange(len(probes), device=probes.device)
        left = select_unit_rows(probes, all_rows, dtype)
        if gallery is None:
            return cls(ScoredPairs(_compute_list_cosines(left, left, pairs), pairs))
        right = select_unit_rows(gallery, all_rows, dtype)
        scores = torch.cat([_compute_list_cosines(left, right, pairs), _compute_list_cosines(right, left, pairs)])
        return cls(ScoredPairs(scores, torch.cat([pairs, pairs.flip(1)])))

    def iter_pairs_above(self, lower_bound: float) -> Iterator[ScoredPairs]:
        """Yield the pairs that score above `lower_bound`, in batches."""
        for start in range(0, len(self.scored_pairs), PAIRS_PER_BATCH):
            batch = self.scored_pairs[start : start + PAIRS_PER_BATCH]
            yield batch[find_indices_above(batch.scores, lower_bound)]

    def iter_scores(self) -> Iterator[Tensor]:
        """Yield the scores of all pairs, in batches."""
        return iter(self.scored_pairs.scores.split(PAIRS_PER_BATCH))

    def sample_scores(self) -> Tensor:
        """Return up to LIST_SAMPLE_SIZE scores, sampled with replacement."""
        generator = torch.Generator().manual_seed(0)
        sample_size = min(len(self.scored_pairs), LIST_SAMPLE_SIZE)
        return self.scored_pairs.scores[torch.randint(len(self.scored_pairs), (sample_size,), generator=generator)]


def _compute_list_cosines(left: Tensor, right: Tensor, pairs: Tensor) -> Tensor:
    """Return the dot product of the unit vectors `left[i]` and `right[j]` for each (i, j) in `pairs`."""
    used_masks = torch.stack([side.bincount(minlength=len(left)) > 0 for side in pairs.T])
    height, width = used_masks.sum(dim=1).tolist()
    if height * width > min(MAX_MATRIX_CELLS_PER_PAIR * len(pairs), MAX_MATRIX_CELLS):
        batches = pairs.split(PAIRS_PER_GATHER)
        return torch.cat([(left[batch[:, 0]] * right[batch[:, 1]]).sum(dim=1) for batch in batches])
    with use_full_precision(left.device):
        matrix = compute_dot_products(left[used_masks[0]], right[used_masks[1]])
    row_by_image, column_by_image = used_masks.cumsum(dim=1, dtype=torch.int32) - 1
    flat_indices = (row_by_image * width).index_select(0, pairs[:, 0])
    flat_indices.add_(column_by_image.index_select(0, pairs[:, 1]))
    return matrix.flatten().index_select(0, flat_indices)
