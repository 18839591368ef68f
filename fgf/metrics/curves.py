"""The full ROC curve and the equal error rate (EER).

The distinct genuine scores, in ascending order, are the curve's levels. A tensor of "counts" has shape (1 + levels,):
element 0 is the total number of pairs, and element 1 + i is the number that score at least level i.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from fgf.metrics.impostor_pairs import ImpostorList
from fgf.metrics.pairs import (
    CROSS_SUBJECT_PROTOCOL,
    GENUINE_PAIR_TYPES,
    IMPOSTOR_PAIR_TYPES,
    OVERALL_PROTOCOL,
    PairType,
)
from fgf.metrics.precision import FLOAT32_ERROR_BOUND, compute_grid_step
from fgf.metrics.scorers import PairScorer

MAX_EXACT_CROSS_PAIRS = 50_000_000  # With more, the high-FAR end of the curve is estimated from a sample.
MAX_SAMPLING_ERROR_FACTOR = 1.3  # A sampled FAR is within this factor of the true one.


@dataclass(frozen=True)
class RocCurve:
    """The vertices of an ROC curve: accept no pair, then accept down to each genuine score in turn."""

    far: Tensor
    gar: Tensor
    impostor_count: int
    eer: float  # The minimum over thresholds of max(FAR, 1 - GAR).

    def get_gar_at(self, fars: Tensor) -> Tensor:
        """Return, for each target in `fars`, the highest GAR whose FAR does not exceed it."""
        return self.gar[torch.searchsorted(self.far, fars, right=True) - 1]

    def sample_log_grid(self, point_count: int = 120) -> tuple[Tensor, Tensor]:
        """Return (FAR, GAR) at `point_count` log-spaced FARs, from 1 / `impostor_count` to 1."""
        fars = float(self.impostor_count) ** torch.linspace(-1, 0, point_count, dtype=torch.float64)
        return fars, self.get_gar_at(fars)


def compute_roc_curves(scorer: PairScorer) -> dict[int, RocCurve]:
    """Return the curve of each protocol that has both genuine and impostor pairs.

    All protocols share one pass over the cross-subject pairs.
    """
    levels = scorer.select_listed_pairs(GENUINE_PAIR_TYPES[OVERALL_PROTOCOL]).scores.unique()
    # Cross-subject cosines are not rounded, so each counts for a level if it would round to at least that level.
    cross_levels = levels - compute_grid_step(levels) / 2 if scorer.has_cosine_scores else levels
    cross_pair_count = scorer.count_cross_pairs()
    is_sampled = cross_pair_count > MAX_EXACT_CROSS_PAIRS
    if is_sampled:
        cross_counts, tail_minimum = _estimate_cross_counts(scorer, cross_levels)
    else:
        score_batches = scorer.get_cross_pairs(torch.float64).iter_scores() if cross_pair_count else ()
        cross_counts = _count_scores_at_levels(score_batches, cross_levels)

    curves = {}
    for protocol in scorer.pairing.protocols:
        genuine_scores = scorer.select_listed_pairs(GENUINE_PAIR_TYPES[protocol]).scores
        listed_impostor_scores = scorer.select_listed_pairs(IMPOSTOR_PAIR_TYPES[protocol]).scores
        genuine_counts = _count_scores_at_levels([genuine_scores], levels)
        listed_counts = _count_scores_at_levels([listed_impostor_scores], levels)
        has_cross_pairs = PairType.CROSS_IMPOSTOR in IMPOSTOR_PAIR_TYPES[protocol]
        impostor_counts = listed_counts + cross_counts if has_cross_pairs else listed_counts
        if not genuine_counts[0] or not impostor_counts[0]:
            continue
        miss_rates = 1 - genuine_counts.double() / genuine_counts[0]
        if has_cross_pairs and is_sampled:
            impostor_counts = listed_counts + _refine_counts_at_eer(
                scorer, cross_levels, cross_counts, tail_minimum, listed_counts, miss_rates
            )
        curves[protocol] = RocCurve(
            far=_convert_to_rates(impostor_counts).cummax(dim=0).values,  # Sampled counts may not be monotonic.
            gar=_convert_to_rates(genuine_counts),
            impostor_count=int(impostor_counts[0]),
            eer=float(torch.maximum(impostor_counts.double() / impostor_counts[0], miss_rates).min()),
        )
    return curves


def _convert_to_rates(counts: Tensor) -> Tensor:
    """Return the accept rates in ascending order, from 0 to 1, on the CPU."""
    return pad(counts.flip(0), (1, 0)).cpu().double() / int(counts[0])


def _count_scores_at_levels(score_batches: Iterable[Tensor], levels: Tensor) -> Tensor:
    """Return the total number of scores, followed by the number that are at least each of `levels`."""
    counts = torch.zeros(len(levels) + 1, dtype=torch.long, device=levels.device)
    for scores in score_batches:
        if scores.is_cpu:  # NumPy's SIMD sort is faster than a binary search for each score.
            sorted_scores = np.sort(scores.numpy()).astype(np.float64)
            below_counts = torch.from_numpy(np.searchsorted(sorted_scores, levels.numpy()))
        else:
            below_counts = torch.searchsorted(scores.double().sort().values, levels)
        counts += len(scores) - pad(below_counts, (1, 0))
    return counts


def _estimate_cross_counts(scorer: PairScorer, levels: Tensor) -> tuple[Tensor, float]:
    """Return approximate counts of the cross-subject pairs, and the lowest score in the scorer's cached tail.

    Levels above that score are counted in the tail, in float32. The others are extrapolated from a sample.
    """
    sample = scorer.get_cross_pairs(scorer.cross_dtype).sample_scores()
    scale = scorer.count_cross_pairs() / len(sample)
    sampled_counts = (_count_scores_at_levels([sample], levels).double() * scale).round().long()
    tail = scorer.get_cached_tail()
    if not tail:
        return sampled_counts, torch.inf
    tail_minimum = float(tail.scores.min())
    tail_counts = _count_scores_at_levels(ImpostorList(tail).iter_scores(), levels)
    is_in_tail = pad(levels > tail_minimum, (1, 0))
    return torch.where(is_in_tail, tail_counts, sampled_counts.clamp(min=len(tail))), tail_minimum


def _refine_counts_at_eer(
    scorer: PairScorer,
    levels: Tensor,
    approximate_counts: Tensor,
    tail_minimum: float,
    listed_counts: Tensor,
    miss_rates: Tensor,
) -> Tensor:
    """Return `approximate_counts`, made exact where FAR crosses `miss_rates`, so that the EER is exact.

    `approximate_counts` and `tail_minimum` come from `_estimate_cross_counts`. `listed_counts` counts the listed
    impostor pairs.
    """
    counts = approximate_counts.clone()
    impostor_count = int(counts[0] + listed_counts[0])

    def compute_fars(cross_counts: Tensor) -> Tensor:
        return (cross_counts + listed_counts)[1:].double() / impostor_count

    def find_eer_index(cross_counts: Tensor) -> int:
        return int(torch.maximum(compute_fars(cross_counts), miss_rates[1:]).argmin())

    if levels[max(find_eer_index(counts) - 1, 0)] <= tail_minimum:
        # The crossing is in the sampled range. Count all pairs down to the lowest level at which it could be.
        far_to_miss_ratios = compute_fars(counts) / miss_rates[1:].clamp(min=1e-12)
        excluded_level_count = int((far_to_miss_ratios > MAX_SAMPLING_ERROR_FACTOR).sum())
        lowest_level = float(levels[max(excluded_level_count - 1, 0)])
        batches = scorer.get_cross_pairs(scorer.cross_dtype).iter_pairs_above(lowest_level - FLOAT32_ERROR_BOUND)
        full_counts = _count_scores_at_levels((batch.scores for batch in batches), levels)
        counts = torch.where(pad(levels >= lowest_level, (1, 0)), full_counts, counts)

    eer_index = find_eer_index(counts)
    far_at_eer = (counts + listed_counts)[eer_index + 1] / impostor_count
    if far_at_eer >= miss_rates[eer_index + 1] * (1 - 1e-4):
        # The FAR determines the EER, so replace its float32 count with the exact one.
        threshold = math.nextafter(float(levels[eer_index]), -math.inf)
        counts[eer_index + 1] = sum(map(len, scorer.iter_false_accepts(CROSS_SUBJECT_PROTOCOL, threshold)))
    return counts
