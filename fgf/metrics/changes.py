"""Contrasts between a model (`after`) and the model that it replaces (`before`). Both share their bootstrap weights."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from fgf.metrics.bootstrap import ThresholdedScores
from fgf.metrics.contrasts import Contrast, ErrorRateContrast, GarChange, RatioContrast
from fgf.metrics.pairs import GENUINE_PAIR_TYPES
from fgf.metrics.scorers import EmbeddingScorer, PairScorer

MIN_SUBJECTS = 5
# The effect of resampled subjects on a threshold is common to both models, and cancels in a contrast. What remains is
# the noise of individual pairs, whose variance the weights w_i w_j overstate by a factor of 3.
THRESHOLD_NOISE_SCALE = 3**-0.5


class FlipCounts(NamedTuple):
    """The numbers of pairs whose decision changed from correct to wrong (lost), and from wrong to correct (gained)."""

    genuine_lost: int
    genuine_gained: int
    impostor_lost: int
    impostor_gained: int


def compute_gar_change(
    before: PairScorer, after: PairScorer, protocol: int, far: float, subject_mask: Tensor | None = None
) -> Contrast:
    """Return GAR(after) - GAR(before) on `subject_mask`, with each model at its threshold for the whole benchmark."""
    return _compare_at_own_thresholds(GarChange, before, after, protocol, far, subject_mask)


def compute_miss_ratio(
    before: PairScorer, after: PairScorer, protocol: int, far: float, subject_mask: Tensor | None = None
) -> RatioContrast:
    """Return the ratio of misses on `subject_mask`, with each model at its threshold for the whole benchmark."""
    return _compare_at_own_thresholds(RatioContrast, before, after, protocol, far, subject_mask)


def compute_deployed_miss_ratio(
    before: PairScorer, after: PairScorer, protocol: int, threshold: float, subject_mask: Tensor | None = None
) -> RatioContrast:
    """Return the ratio of the miss rates on `subject_mask`, with both models at the deployed `threshold`."""
    if reason := _get_deployed_decline_reason(before, protocol, threshold, subject_mask):
        return RatioContrast.create_declined(before.weights[0], reason)
    after_scores = after.apply_threshold(protocol, threshold, subject_mask)
    before_scores = before.apply_threshold(protocol, threshold, subject_mask)
    return RatioContrast.from_misses(after_scores, before_scores).mark_identical(has_identical_scores(before, after))


def compute_false_accept_ratio(
    before: PairScorer,
    after: PairScorer,
    protocol: int,
    threshold: float,
    subject_mask: Tensor | None = None,
    target_far: float = 0.0,
) -> RatioContrast:
    """Return FAR(after) / max(FAR(before), `target_far`) on `subject_mask`, at the deployed `threshold`."""
    if reason := _get_deployed_decline_reason(before, protocol, threshold, subject_mask):
        return RatioContrast.create_declined(before.weights[0], reason)
    impostor_count = int(before.compute_impostor_weight(protocol, subject_mask)[0])
    if not impostor_count:
        return RatioContrast.create_declined(before.weights[0], f"{_name_group(subject_mask)} has no impostor pair")
    after_far = after.compute_far_at(protocol, threshold, subject_mask)
    before_far = before.compute_far_at(protocol, threshold, subject_mask)
    genuine_scores = before.get_genuine_scores(protocol, subject_mask)
    ratio = RatioContrast.from_false_accept_rates(after_far, before_far, impostor_count, genuine_scores, target_far)
    return ratio.mark_identical(has_identical_scores(before, after))


def has_identical_scores(before: PairScorer, after: PairScorer) -> bool:
    """Return whether two scorers of one benchmark give every pair the same score.

    A scorer from `create_cross_model_scorer` qualifies only if its probes and its gallery are the other's embeddings.
    """
    if isinstance(before, EmbeddingScorer) and isinstance(after, EmbeddingScorer):
        galleries = [gallery for gallery in (before.gallery, after.gallery) if gallery is not None]
        if all(torch.equal(before.embeddings, embeddings) for embeddings in (after.embeddings, *galleries)):
            return True
        if galleries:
            return False
    if not torch.equal(before.listed.scores, after.listed.scores):
        return False
    before_batches = before.get_cross_pairs(torch.float64).iter_scores()
    after_batches = after.get_cross_pairs(torch.float64).iter_scores()
    return all(map(torch.equal, before_batches, after_batches))


def create_cross_model_scorer(probe_scorer: PairScorer, gallery_scorer: PairScorer) -> EmbeddingScorer | None:
    """Return a scorer of one model's probes against the other model's gallery.

    Return None if either has precomputed scores, or if their embeddings differ in shape.
    """
    if not isinstance(probe_scorer, EmbeddingScorer) or not isinstance(gallery_scorer, EmbeddingScorer):
        return None
    if probe_scorer.embeddings.shape != gallery_scorer.embeddings.shape:
        return None
    return EmbeddingScorer(
        probe_scorer.embeddings, probe_scorer.pairing, probe_scorer.weights, gallery=gallery_scorer.embeddings
    )


def count_flips(before: PairScorer, after: PairScorer, protocol: int, far: float) -> FlipCounts:
    """Count the pairs whose decision changed, with each model at its own threshold for `far`."""
    before_genuine_mask, before_false_accepts = _find_accepted_pairs(before, protocol, far)
    after_genuine_mask, after_false_accepts = _find_accepted_pairs(after, protocol, far)
    return FlipCounts(
        genuine_lost=int((before_genuine_mask & ~after_genuine_mask).sum()),
        genuine_gained=int((~before_genuine_mask & after_genuine_mask).sum()),
        impostor_lost=int((~torch.isin(after_false_accepts, before_false_accepts)).sum()),
        impostor_gained=int((~torch.isin(before_false_accepts, after_false_accepts)).sum()),
    )


def compute_group_gar(scorer: PairScorer, protocol: int, far: float, subject_mask: Tensor | None) -> Tensor:
    """Return bootstrap samples of the GAR on `subject_mask`, at the threshold from `compute_paired_threshold`."""
    return _apply_own_threshold(scorer, protocol, far, subject_mask).compute_gar()


def compute_paired_threshold(scorer: PairScorer, protocol: int, far: float) -> Tensor:
    """Return bootstrap samples of the whole benchmark's threshold, with their noise scaled for a paired contrast."""
    threshold = scorer.compute_rate(protocol, far).threshold
    return threshold[0] + THRESHOLD_NOISE_SCALE * (threshold - threshold[0])


def get_insufficient_data_reason(
    scorer: PairScorer, protocol: int, far: float, subject_mask: Tensor | None = None
) -> str | None:
    """Return why there are too few pairs or subjects for a contrast, or None if there are enough."""
    empty_reason = scorer.compute_rate(protocol, far).empty_reason
    return empty_reason or get_small_group_reason(scorer, protocol, subject_mask, _name_group(subject_mask))


def get_small_group_reason(
    scorer: PairScorer, protocol: int, subject_mask: Tensor | None, group_name: str
) -> str | None:
    """Return a reason that names `group_name` if under MIN_SUBJECTS of its subjects have genuine pairs, else None."""
    pairs_per_subject = scorer.get_genuine_scores(protocol, subject_mask).count_pairs_per_subject()
    if pairs_per_subject.count_nonzero() < MIN_SUBJECTS:
        return f"{group_name} has fewer than {MIN_SUBJECTS} subjects with genuine pairs"
    return None


def _compare_at_own_thresholds[ContrastType: ErrorRateContrast](
    contrast_class: type[ContrastType],
    before: PairScorer,
    after: PairScorer,
    protocol: int,
    far: float,
    subject_mask: Tensor | None,
) -> ContrastType:
    if reason := get_insufficient_data_reason(before, protocol, far, subject_mask):
        return contrast_class.create_declined(before.weights[0], reason)
    after_scores = _apply_own_threshold(after, protocol, far, subject_mask)
    before_scores = _apply_own_threshold(before, protocol, far, subject_mask)
    return contrast_class.from_misses(after_scores, before_scores).mark_identical(has_identical_scores(before, after))


def _apply_own_threshold(
    scorer: PairScorer, protocol: int, far: float, subject_mask: Tensor | None
) -> ThresholdedScores:
    threshold = compute_paired_threshold(scorer, protocol, far)
    return ThresholdedScores(scorer.get_genuine_scores(protocol, subject_mask), threshold)


def _get_deployed_decline_reason(
    scorer: PairScorer, protocol: int, threshold: float, subject_mask: Tensor | None
) -> str | None:
    if math.isnan(threshold):
        return "there is no deployed threshold"
    return get_small_group_reason(scorer, protocol, subject_mask, _name_group(subject_mask))


def _name_group(subject_mask: Tensor | None) -> str:
    return "the benchmark" if subject_mask is None else "the group"


def _find_accepted_pairs(scorer: PairScorer, protocol: int, far: float) -> tuple[Tensor, Tensor]:
    """Return a mask of the accepted genuine pairs, and an integer key for each accepted impostor pair."""
    threshold = float(scorer.compute_rate(protocol, far).threshold[0])
    genuine_mask = scorer.select_listed_pairs(GENUINE_PAIR_TYPES[protocol]).scores > threshold
    false_accepts = torch.cat(list(scorer.iter_false_accepts(protocol, threshold)))
    return genuine_mask, false_accepts[:, 0] * len(scorer.pairing.subjects) + false_accepts[:, 1]
