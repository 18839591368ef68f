"""1:N identification. A probe's mate is the enrolled image of its subject, and a non-mated probe has none."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from fgf.metrics.bootstrap import SortedWeightedScores, compute_max_accepts
from fgf.metrics.cosine import select_unit_rows
from fgf.metrics.precision import compute_grid_step, round_to_grid
from fgf.metrics.scored_pairs import ScoredPairs
from fgf.utils.console import track_progress

SCORES_PER_BATCH = 2**22
MASKED_SCORE = -2  # Below every cosine.


@dataclass(frozen=True)
class Galleries:
    """Two galleries with disjoint subjects, and the probes, all as row indices.

    A gallery has one row for each of its subjects. A probe that is mated in one gallery is non-mated in the other.
    With `ranks_separately`, a mate is ranked in its own gallery, and otherwise in both together.
    """

    first: Tensor
    second: Tensor
    probes: Tensor
    ranks_separately: bool = False

    @classmethod
    def from_first_images(cls, subjects: Tensor, row_order: Tensor) -> Self:
        """Enroll each subject's first row in `row_order`, alternating between the galleries. The rest are probes."""
        rows = row_order[subjects[row_order].argsort(stable=True)]
        is_first = subjects[rows].diff(prepend=subjects.new_tensor([-1])) != 0
        enrolled_rows = rows[is_first]
        return cls(first=enrolled_rows[::2], second=enrolled_rows[1::2], probes=rows[~is_first])

    @property
    def enrolled(self) -> Tensor:
        """The rows of the first gallery, followed by those of the second."""
        return torch.cat([self.first, self.second])


class IdentificationScorer:
    """Searches one model's probes in galleries that the same or another model enrolled.

    A non-mate that ties with the mate ranks before it. In a replicate, each probe has its subject's weight, and the
    galleries stay fixed.
    """

    def __init__(
        self,
        probe_embeddings: Tensor,
        gallery_embeddings: Tensor,
        galleries: Galleries,
        subjects: Tensor,
        weights: Tensor,
    ) -> None:
        """Run the search. Both embedding matrices, and `subjects`, have one row for each image of the benchmark."""
        self._subjects = subjects
        self._weights = weights
        self._probe_rows = galleries.probes
        enrolled = select_unit_rows(gallery_embeddings, galleries.enrolled, torch.float64)
        mate_scores = []
        mate_ranks = []
        best_non_mate_scores = []
        batches = self._probe_rows.split(max(SCORES_PER_BATCH // len(enrolled), 1))
        for rows in track_progress("Searching the gallery", batches, enabled=len(batches) > 1):
            scores = select_unit_rows(probe_embeddings, rows, torch.float64) @ enrolled.T
            is_mate = subjects[rows, None] == subjects[galleries.enrolled]
            batch_mate_scores = round_to_grid(scores.masked_fill(~is_mate, MASKED_SCORE).amax(dim=1))
            mate_scores.append(batch_mate_scores)

            scores.masked_fill_(is_mate, MASKED_SCORE)
            lowest_tied_scores = batch_mate_scores - compute_grid_step(batch_mate_scores) / 2
            scores_by_gallery = scores.tensor_split([len(galleries.first)], dim=1)
            first_count, second_count = (
                (gallery_scores >= lowest_tied_scores[:, None]).sum(dim=1) for gallery_scores in scores_by_gallery
            )
            if galleries.ranks_separately:
                is_mated_in_first = is_mate[:, : len(galleries.first)].any(dim=1)
                mate_ranks.append(1 + torch.where(is_mated_in_first, first_count, second_count))
            else:
                mate_ranks.append(1 + first_count + second_count)
            best_scores = torch.stack([gallery_scores.amax(dim=1) for gallery_scores in scores_by_gallery])
            best_non_mate_scores.append(round_to_grid(best_scores))
        self._mate_scores = torch.cat(mate_scores)  # (probes,)
        self._mate_ranks = torch.cat(mate_ranks)  # (probes,) from 1
        self._best_non_mate_scores = torch.cat(best_non_mate_scores, dim=1)  # (galleries, probes)
        probe_subjects = subjects[self._probe_rows]
        mated_masks = [torch.isin(probe_subjects, subjects[rows]) for rows in (galleries.first, galleries.second)]
        self._mated_masks = torch.stack(mated_masks)  # (galleries, probes)

    def compute_rank_rate(self, rank: int) -> Tensor:
        """Return bootstrap samples of the fraction of the mated probes whose mate is among the first `rank` results.

        This is one point of the cumulative match curve.
        """
        is_mated = self._mated_masks.any(dim=0)
        is_identified = is_mated & (self._mate_ranks <= rank)
        probe_counts = torch.stack([self._count_probes_per_subject(mask) for mask in (is_identified, is_mated)])
        identified_weight, mated_weight = (probe_counts.float() @ self._weights.float()).double()
        return identified_weight / mated_weight

    def compute_tpir(self, fpir: float) -> Tensor | None:
        """Return bootstrap samples of the true positive identification rate (1 - FNIR), averaged over the galleries.

        It is the fraction of the mated probes whose mate ranks first and scores above the threshold that the fraction
        `fpir` of the non-mated probes exceed. Return None if a gallery has no mated or too few non-mated probes.
        """
        gallery_tpirs = []
        for is_mated, best_non_mate_scores in zip(self._mated_masks, self._best_non_mate_scores, strict=True):
            non_mated_probes = self._sort_and_weight(best_non_mate_scores, ~is_mated)
            max_false_positives = compute_max_accepts(fpir, non_mated_probes.total_weight)
            if not is_mated.any() or not max_false_positives[0]:
                return None
            threshold = non_mated_probes.find_threshold(max_false_positives)
            rank_one_scores = self._mate_scores.masked_fill(self._mate_scores <= best_non_mate_scores, -torch.inf)
            gallery_tpirs.append(self._sort_and_weight(rank_one_scores, is_mated).compute_accept_rate(threshold))
        return torch.stack(gallery_tpirs).mean(dim=0)

    def _count_probes_per_subject(self, probe_mask: Tensor) -> Tensor:
        return self._subjects[self._probe_rows[probe_mask]].bincount(minlength=len(self._weights))

    def _sort_and_weight(self, probe_scores: Tensor, probe_mask: Tensor) -> SortedWeightedScores:
        """Represent each selected probe as a pair with itself, so that it has its subject's weight."""
        self_pairs = self._probe_rows[probe_mask, None].expand(-1, 2)
        return SortedWeightedScores(ScoredPairs(probe_scores[probe_mask], self_pairs), self._subjects, self._weights)
