"""The threshold for a target FAR: the (k + 1)-th highest impostor score, where k = floor(FAR x impostor pairs).

Only the tail of the impostor scores is kept in memory. Cross-subject pairs are scored in float32, and the pairs that
its rounding error could move across the threshold are rescored in float64, so the point estimate is exact.
"""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from fgf.metrics.bootstrap import compute_max_accepts
from fgf.metrics.pairs import IMPOSTOR_PAIR_TYPES
from fgf.metrics.precision import FLOAT32_ERROR_BOUND
from fgf.metrics.scored_pairs import ScoredPairs, find_score_at_rank, find_scores_in_range

if TYPE_CHECKING:
    from fgf.metrics.scorers import PairScorer

# If more pairs than this, plus 0.5% of the tail, are within float32's error of the threshold, all use float64.
MAX_RESCORED_PAIRS = 2000
# If k exceeds max_sorted_pairs, the replicates use every n-th pair, so that about this fraction of it remains.
SUBSAMPLED_FRACTION = 1 / 3
# The initial length of the tail, as a multiple of k. It must contain every replicate's threshold. The short factor
# applies without replicates, and to subsampled benchmarks, whose replicates stay close to the estimate.
DEFAULT_TAIL_FACTOR = 1.5
SHORT_TAIL_FACTOR = 1.1
EXTRA_TAIL_PAIRS = 64


def find_threshold(
    scorer: "PairScorer",
    protocol: int,
    far: float,
    subject_mask: Tensor,
    impostor_weight: Tensor,
    max_sorted_pairs: int,
) -> tuple[Tensor, int]:
    """Return bootstrap samples of the threshold for `far`, and the number of false accepts at its point estimate.

    `impostor_weight` is `scorer.compute_impostor_weight(protocol, subject_mask)`. Where it is 0, the threshold is NaN.
    """
    listed_impostors = scorer.select_listed_pairs(IMPOSTOR_PAIR_TYPES[protocol], subject_mask)
    cross_count = scorer.count_cross_pairs(protocol, subject_mask)
    max_false_accepts = compute_max_accepts(far, impostor_weight)
    rank = int(max_false_accepts[0])
    is_subsampled = not len(listed_impostors) and rank > max_sorted_pairs
    stride = int(rank / (SUBSAMPLED_FRACTION * max_sorted_pairs)) if is_subsampled else 1
    has_replicates = len(impostor_weight) > 1
    tail_factor = DEFAULT_TAIL_FACTOR if has_replicates and not is_subsampled else SHORT_TAIL_FACTOR
    tail_length = int(rank * tail_factor) + EXTRA_TAIL_PAIRS

    while True:
        # Collect the highest impostor pairs.
        is_complete = tail_length >= cross_count
        tail = listed_impostors
        if cross_count:
            tail = scorer.collect_tail(subject_mask, min(tail_length, cross_count))
            if not is_subsampled:
                tail = scorer.round_scores(tail.select_highest(tail_length))
            if len(listed_impostors):
                cutoff = -torch.inf if is_complete else tail.scores.min()
                tail += listed_impostors[listed_impostors.scores >= cutoff]

        # Find the exact point estimate.
        refined = _refine_threshold(scorer, tail, rank, is_complete, has_cross_pairs=cross_count > 0)
        if refined is None:
            scorer.switch_to_float64()
            continue
        estimate, false_accept_count = refined

        # Refit the threshold in every replicate.
        if is_subsampled:  # A tail that was cached for a higher FAR may be 100 times as long as this FAR needs.
            tail = scorer.round_scores(tail[::stride].select_highest(2 * tail_length // stride))
        sorted_tail = scorer.sort_and_weight(tail)
        max_weight = max_false_accepts // stride
        has_no_impostors = impostor_weight == 0
        if is_complete or ((sorted_tail.total_weight > max_weight) | has_no_impostors).all():
            threshold = sorted_tail.find_threshold(max_weight)
            if is_subsampled:
                threshold = threshold - threshold[0] + estimate
            return threshold.masked_fill(has_no_impostors, torch.nan), false_accept_count
        tail_length *= 2  # Some replicate's threshold is below the tail.


def _refine_threshold(
    scorer: "PairScorer", tail: ScoredPairs, rank: int, is_complete: bool, has_cross_pairs: bool
) -> tuple[float, int] | None:
    """Return the exact score at `rank` and the number of pairs above it, or None if float32 cannot resolve them.

    The pairs within float32's error of that score are rescored. If `tail` has float64 scores, it is updated in place.
    `is_complete` states that `tail` contains every impostor pair.
    """
    rank = min(rank, len(tail) - 1)
    approximate_threshold = find_score_at_rank(tail.scores, rank)
    above_count, ambiguous_indices = find_scores_in_range(
        tail.scores, approximate_threshold - FLOAT32_ERROR_BOUND, approximate_threshold + FLOAT32_ERROR_BOUND
    )
    if has_cross_pairs and scorer.cross_dtype == torch.float32:
        extends_below_tail = not is_complete and above_count + len(ambiguous_indices) == len(tail)
        if extends_below_tail or len(ambiguous_indices) > MAX_RESCORED_PAIRS + len(tail) // 200:
            return None
    ambiguous_pairs = tail[ambiguous_indices]
    exact_scores = scorer.compute_exact_scores(ambiguous_pairs) if has_cross_pairs else ambiguous_pairs.scores
    if tail.scores.dtype == exact_scores.dtype:
        tail.scores[ambiguous_indices] = exact_scores
    threshold = float(exact_scores.kthvalue(len(exact_scores) - (rank - above_count)).values)
    return threshold, above_count + int((exact_scores > threshold).sum())
