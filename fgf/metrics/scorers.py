"""GAR at a FAR, for any protocol and any subset of the subjects, from one model's embeddings or scores.

With N impostor pairs and k = floor(FAR x N), the threshold is the (k + 1)-th highest impostor score, and GAR is the
fraction of the genuine pairs above it. `PairScorer._compute_rate` states this, and `thresholds.py` finds that score.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from fgf.errors import FgfError
from fgf.metrics.bootstrap import (
    SortedWeightedScores,
    ThresholdedScores,
    compute_cross_weight,
    compute_max_accepts,
    compute_pair_weight,
    sample_subject_weights,
)
from fgf.metrics.cosine import compute_exact_cosines
from fgf.metrics.impostor_pairs import ImpostorList, ImpostorPairs, ImpostorPool
from fgf.metrics.pairs import GENUINE_PAIR_TYPES, IMPOSTOR_PAIR_TYPES, OVERALL_PROTOCOL, Pairing, PairType
from fgf.metrics.precision import FLOAT32_ERROR_BOUND, round_to_grid
from fgf.metrics.scored_pairs import ScoredPairs, find_scores_in_range
from fgf.metrics.thresholds import find_threshold

MAX_SORTED_PAIRS = 250_000


@dataclass(frozen=True)
class VerificationRate:
    """The result for one protocol, subset and target FAR. With an `empty_reason`, all but the counts are NaN."""

    gar: Tensor  # Bootstrap samples.
    threshold: Tensor  # Bootstrap samples.
    far: float  # The FAR that the threshold achieves, which is at most the target.
    genuine_count: int
    impostor_count: int
    empty_reason: str | None = None


class PairScorer(ABC):
    """One model's scores on one benchmark. Results are cached, and shared among protocols, subsets and FARs.

    In every method, `subject_mask` restricts the pairs to those with both subjects in the mask. None selects all.

    Attributes:
        pairing: The benchmark's pairs, on the scoring device.
        weights: The bootstrap weights, with shape (subjects, 1 + replicates). By default there are no replicates.
        listed: The pairing's listed pairs, with their exact scores.
        cross_dtype: The dtype in which the cross-subject pairs are scored.
    """

    has_cosine_scores: ClassVar[bool]  # Cosines are rounded to the score grid. Other scores are used as they are.
    cross_dtype = torch.float64
    _direction_count = 1  # 2 if each pair is scored twice, with each of its images as the probe.

    def __init__(self, model_output: Tensor, pairing: Pairing, weights: Tensor | None = None) -> None:
        """`model_output` holds the subclass's embeddings or scores. Its device becomes the scoring device."""
        device = model_output.device
        self.pairing = pairing.to(device)
        self.weights = (sample_subject_weights(pairing.subject_count, 0) if weights is None else weights).to(device)
        self.all_subjects_mask = torch.ones(len(self.weights), dtype=torch.bool, device=device)
        self.listed = self._score_listed_pairs()
        # In these caches, the bytes identify a subject mask.
        self._cross_weights: dict[bytes, Tensor] = {}
        self._tails: dict[bytes, ScoredPairs] = {}
        self._genuine_scores: dict[tuple[int, bytes], SortedWeightedScores] = {}
        self._rates: dict[tuple[int, bytes, float], VerificationRate] = {}

    @abstractmethod
    def _score_listed_pairs(self) -> ScoredPairs:
        """Return the listed pairs with their exact scores, once for each direction."""

    @abstractmethod
    def get_cross_pairs(self, dtype: torch.dtype, subject_mask: Tensor | None = None) -> ImpostorPairs:
        """Return the cross-subject impostor pairs, scored in `dtype`."""

    @abstractmethod
    def compute_exact_scores(self, cross_pairs: ScoredPairs) -> Tensor:
        """Return the exact scores of `cross_pairs`, which were scored in `cross_dtype`."""

    def compute_rate(self, protocol: int, far: float, subject_mask: Tensor | None = None) -> VerificationRate:
        """Return the GAR and the threshold at the target `far`."""
        return self.compute_rates(protocol, [far], subject_mask)[0]

    def compute_rates(
        self, protocol: int, fars: list[float], subject_mask: Tensor | None = None
    ) -> list[VerificationRate]:
        """Return the GAR and the threshold at each target in `fars`."""
        subject_mask, mask_key = self._resolve_mask(subject_mask)
        missing_fars = [far for far in fars if (protocol, mask_key, far) not in self._rates]
        if missing_fars:
            impostor_weight = self.compute_impostor_weight(protocol, subject_mask)
            for far in sorted(missing_fars, reverse=True):  # The highest FAR's tail contains the tails of the others.
                self._rates[protocol, mask_key, far] = self._compute_rate(protocol, far, subject_mask, impostor_weight)
        return [self._rates[protocol, mask_key, far] for far in fars]

    def _compute_rate(
        self, protocol: int, far: float, subject_mask: Tensor, impostor_weight: Tensor
    ) -> VerificationRate:
        genuine_scores = self.get_genuine_scores(protocol, subject_mask)
        genuine_count = int(genuine_scores.total_weight[0])
        impostor_count = int(impostor_weight[0])
        if not genuine_count or not compute_max_accepts(far, impostor_weight[0]):
            reason = f"too few impostor pairs for FAR {far * 100:g}%" if genuine_count else "no genuine pair"
            nan_samples = torch.full_like(impostor_weight, torch.nan, dtype=torch.float64)
            return VerificationRate(nan_samples, nan_samples, torch.nan, genuine_count, impostor_count, reason)
        threshold, false_accept_count = find_threshold(
            self, protocol, far, subject_mask, impostor_weight, MAX_SORTED_PAIRS
        )
        gar = genuine_scores.compute_accept_rate(threshold)
        return VerificationRate(gar, threshold, false_accept_count / impostor_count, genuine_count, impostor_count)

    def compute_gar_at(self, protocol: int, threshold: float, subject_mask: Tensor | None = None) -> Tensor:
        """Return bootstrap samples of the GAR at a fixed `threshold`."""
        return self.apply_threshold(protocol, threshold, subject_mask).compute_gar()

    def apply_threshold(self, protocol: int, threshold: float, subject_mask: Tensor | None = None) -> ThresholdedScores:
        """Return the genuine pairs of `protocol`, with a `threshold` that is the same in every bootstrap sample."""
        thresholds = torch.full_like(self.weights[0], threshold, dtype=torch.float64)
        return ThresholdedScores(self.get_genuine_scores(protocol, subject_mask), thresholds)

    def compute_far_at(self, protocol: int, threshold: float, subject_mask: Tensor | None = None) -> Tensor:
        """Return bootstrap samples of the FAR at a fixed `threshold`."""
        subject_mask, _ = self._resolve_mask(subject_mask)
        accepted_weight = sum(
            self.compute_weight(pairs[self.pairing.get_subset_index(pairs, subject_mask)])
            for pairs in self.iter_false_accepts(protocol, threshold)
        )
        return accepted_weight / self.compute_impostor_weight(protocol, subject_mask).double()

    def iter_false_accepts(self, protocol: int, threshold: float) -> Iterator[Tensor]:
        """Yield the impostor pairs that score above `threshold`, in batches of image indices with shape (pairs, 2)."""
        listed_impostors = self.select_listed_pairs(IMPOSTOR_PAIR_TYPES[protocol])
        yield listed_impostors.pairs[listed_impostors.scores > threshold]
        if not self.count_cross_pairs(protocol):
            return
        lower_bound = threshold - FLOAT32_ERROR_BOUND
        tail = self.get_cached_tail()
        if tail and tail.scores.min() < lower_bound:
            candidates: ImpostorPairs = ImpostorList(tail)
        else:
            candidates = self.get_cross_pairs(self.cross_dtype)
        for batch in candidates.iter_pairs_above(lower_bound):
            is_accepted = batch.scores > threshold
            _, ambiguous_indices = find_scores_in_range(batch.scores, lower_bound, threshold + FLOAT32_ERROR_BOUND)
            is_accepted[ambiguous_indices] = self.compute_exact_scores(batch[ambiguous_indices]) > threshold
            yield batch.pairs[is_accepted].long()

    def select_listed_pairs(self, pair_types: list[PairType], subject_mask: Tensor | None = None) -> ScoredPairs:
        """Return the listed pairs that have one of `pair_types`, in the pairing's order."""
        subject_mask, _ = self._resolve_mask(subject_mask)
        return self.listed[self.pairing.get_listed_mask(pair_types, subject_mask).repeat(self._direction_count)]

    def get_genuine_scores(self, protocol: int, subject_mask: Tensor | None = None) -> SortedWeightedScores:
        """Return the genuine pairs of `protocol`, sorted and weighted."""
        subject_mask, mask_key = self._resolve_mask(subject_mask)
        if (protocol, mask_key) not in self._genuine_scores:
            genuine_pairs = self.select_listed_pairs(GENUINE_PAIR_TYPES[protocol], subject_mask)
            self._genuine_scores[protocol, mask_key] = self.sort_and_weight(genuine_pairs)
        return self._genuine_scores[protocol, mask_key]

    def sort_and_weight(self, scored_pairs: ScoredPairs) -> SortedWeightedScores:
        """Return `scored_pairs` in descending order, with this scorer's bootstrap weights."""
        return SortedWeightedScores(scored_pairs, self.pairing.subjects, self.weights)

    def compute_weight(self, pairs: Tensor) -> Tensor:
        """Return bootstrap samples of the total weight of `pairs`, which holds image indices with shape (pairs, 2)."""
        return compute_pair_weight(pairs, self.pairing.subjects, self.weights)

    def compute_impostor_weight(self, protocol: int, subject_mask: Tensor | None = None) -> Tensor:
        """Return bootstrap samples of the total weight of the impostor pairs. Element 0 is their number."""
        listed_impostors = self.select_listed_pairs(IMPOSTOR_PAIR_TYPES[protocol], subject_mask)
        return self.compute_weight(listed_impostors.pairs) + self._compute_cross_weight(protocol, subject_mask)

    def count_cross_pairs(self, protocol: int = OVERALL_PROTOCOL, subject_mask: Tensor | None = None) -> int:
        """Return the number of cross-subject impostor pairs in `protocol`."""
        return int(self._compute_cross_weight(protocol, subject_mask)[0])

    def _compute_cross_weight(self, protocol: int, subject_mask: Tensor | None) -> Tensor:
        if PairType.CROSS_IMPOSTOR not in IMPOSTOR_PAIR_TYPES[protocol]:
            return torch.zeros_like(self.weights[0], dtype=torch.long)
        subject_mask, mask_key = self._resolve_mask(subject_mask)
        if mask_key not in self._cross_weights:
            pair_list = self.pairing.cross_pair_list
            if pair_list is None:
                pool_subjects = self.pairing.subjects[self.pairing.select_pool_images(subject_mask)]
                weight = compute_cross_weight(pool_subjects, pool_subjects, self.weights) // 2  # Unordered pairs.
            else:
                weight = self.compute_weight(pair_list[self.pairing.get_subset_index(pair_list, subject_mask)])
            self._cross_weights[mask_key] = self._direction_count * weight
        return self._cross_weights[mask_key]

    def get_cached_tail(self) -> ScoredPairs | None:
        """Return the highest cross-subject pairs of the whole benchmark, as many as any rate has needed so far."""
        _, mask_key = self._resolve_mask(None)
        return self._tails.get(mask_key)

    def collect_tail(self, subject_mask: Tensor, min_count: int) -> ScoredPairs:
        """Return at least the `min_count` highest cross-subject pairs, unsorted and scored in `cross_dtype`."""
        subject_mask, mask_key = self._resolve_mask(subject_mask)
        full_tail = self.get_cached_tail()
        if mask_key not in self._tails and full_tail:
            self._tails[mask_key] = full_tail[self.pairing.get_subset_index(full_tail.pairs, subject_mask)]
        if len(self._tails.get(mask_key, ())) < min_count:
            # Free the short tail before the longer one is allocated.
            self._tails.pop(mask_key, None)
            del full_tail
            fraction = min_count / self.count_cross_pairs(subject_mask=subject_mask)
            cross_pairs = self.get_cross_pairs(self.cross_dtype, subject_mask)
            self._tails[mask_key] = cross_pairs.collect_tail(min_count, fraction)
        return self._tails[mask_key]

    def switch_to_float64(self) -> None:
        """Score all cross-subject pairs in float64 from now on, and discard the float32 tails."""
        self.cross_dtype = torch.float64
        self._tails = {}

    def round_scores(self, cross_pairs: ScoredPairs) -> ScoredPairs:
        """Return `cross_pairs` in the format of `listed`: int64 indices, and cosines on the score grid."""
        scores = round_to_grid(cross_pairs.scores) if self.has_cosine_scores else cross_pairs.scores
        return ScoredPairs(scores, cross_pairs.pairs.long())

    def _resolve_mask(self, subject_mask: Tensor | None) -> tuple[Tensor, bytes]:
        """Return the mask on the scoring device, and its cache key."""
        if subject_mask is None:
            subject_mask = self.all_subjects_mask
        return subject_mask.to(self.all_subjects_mask.device), subject_mask.cpu().numpy().tobytes()

    def _select_subset(self, cross_pairs: ScoredPairs, subject_mask: Tensor | None) -> ImpostorList:
        subject_mask, _ = self._resolve_mask(subject_mask)
        return ImpostorList(cross_pairs[self.pairing.get_subset_index(cross_pairs.pairs, subject_mask)])


class EmbeddingScorer(PairScorer):
    """Scores each pair by the cosine of its embeddings.

    Cross-subject pairs are scored in float32, and those near a threshold are rescored in float64.
    """

    has_cosine_scores = True
    cross_dtype = torch.float32

    def __init__(
        self, embeddings: Tensor, pairing: Pairing, weights: Tensor | None = None, gallery: Tensor | None = None
    ) -> None:
        """`embeddings` has shape (images, dimensions).

        `gallery` holds another model's embeddings of the same images. With it, every pair is scored in both
        directions: one image is the probe, from `embeddings`, and the other is from `gallery`.
        """
        if len(embeddings) != len(pairing.subjects):
            raise FgfError(f"There are {len(embeddings):,} embeddings for {len(pairing.subjects):,} images.")
        self.embeddings = embeddings
        self.gallery = gallery
        self._cross_list_scores: dict[torch.dtype, ScoredPairs] = {}  # For the latest dtype only.
        self._direction_count = 1 if gallery is None else 2
        super().__init__(embeddings, pairing, weights)

    def get_cross_pairs(self, dtype: torch.dtype, subject_mask: Tensor | None = None) -> ImpostorPairs:
        """Return the cross-subject impostor pairs, scored in `dtype`."""
        pair_list = self.pairing.cross_pair_list
        if pair_list is None:
            subject_mask, _ = self._resolve_mask(subject_mask)
            pool_images = self.pairing.select_pool_images(subject_mask)
            return ImpostorPool(self.embeddings, self.gallery, pool_images, self.pairing.subjects, dtype)
        if dtype not in self._cross_list_scores:
            impostors = ImpostorList.from_embeddings(self.embeddings, self.gallery, pair_list, dtype)
            self._cross_list_scores = {dtype: impostors.scored_pairs}
        return self._select_subset(self._cross_list_scores[dtype], subject_mask)

    def compute_exact_scores(self, cross_pairs: ScoredPairs) -> Tensor:
        """Return the float64 cosines of `cross_pairs`, on the score grid."""
        if self.cross_dtype == torch.float64:
            return round_to_grid(cross_pairs.scores)
        return self._compute_cosines(cross_pairs.pairs.long())

    def _score_listed_pairs(self) -> ScoredPairs:
        pairs = self.pairing.listed_pairs
        if self.gallery is not None:
            pairs = torch.cat([pairs, pairs.flip(1)])
        return ScoredPairs(self._compute_cosines(pairs), pairs)

    def _compute_cosines(self, pairs: Tensor) -> Tensor:
        gallery = self.embeddings if self.gallery is None else self.gallery
        return compute_exact_cosines(self.embeddings, gallery, pairs)


class PrecomputedScorer(PairScorer):
    """Uses the scores of a score file, on any scale, as they are."""

    has_cosine_scores = False

    def __init__(self, precomputed_scores: Tensor, pairing: Pairing, weights: Tensor | None = None) -> None:
        """`pairing` comes from `Pairing.from_long_list`.

        `precomputed_scores` holds float64 scores: first those of the genuine pairs, then those of the impostor pairs.
        """
        self.precomputed_scores = precomputed_scores
        super().__init__(precomputed_scores, pairing, weights)

    def get_cross_pairs(self, dtype: torch.dtype, subject_mask: Tensor | None = None) -> ImpostorPairs:
        """Return the impostor pairs with their precomputed scores, whatever `dtype` is."""
        assert self.pairing.cross_pair_list is not None
        impostor_scores = self.precomputed_scores[len(self.pairing.listed_pairs) :]
        return self._select_subset(ScoredPairs(impostor_scores, self.pairing.cross_pair_list), subject_mask)

    def compute_exact_scores(self, cross_pairs: ScoredPairs) -> Tensor:
        """Return the scores of `cross_pairs`, which are already exact."""
        return cross_pairs.scores

    def _score_listed_pairs(self) -> ScoredPairs:
        return ScoredPairs(self.precomputed_scores[: len(self.pairing.listed_pairs)], self.pairing.listed_pairs)
