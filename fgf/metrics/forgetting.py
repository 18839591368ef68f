"""Forgetting of the old training set's subjects, measured between models at matched strength.

Each model gets the threshold at which its GAR on the unseen subjects is a common level L. Then

    advantage(model) = GAR on the old subjects at that threshold - L

and each contrast is the difference of two models' advantages, in which L cancels.
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import torch
from torch import Tensor

from fgf.metrics.bootstrap import compute_max_accepts
from fgf.metrics.changes import get_small_group_reason
from fgf.metrics.contrasts import MATCHED_MARGIN, Contrast, MatchedContrast
from fgf.metrics.intervals import compute_effective_subject_count
from fgf.metrics.pairs import GENUINE_PAIR_TYPES, OVERALL_PROTOCOL
from fgf.metrics.scorers import PairScorer

MIN_MATCHING_LEVEL = 0.02
MAX_MATCHING_LEVEL = 0.8  # A strong model is matched at this GAR, where it can still gain or lose pairs.
MAX_OLD_GAR = 0.97  # If both models are above it, their difference could hardly exceed MATCHED_MARGIN.

# Each contrast is advantage(first role) - advantage(second role).
MATCHED_CONTRAST_ROLES = {
    "acquired": ("before", "control"),
    "retained": ("after", "control"),
    "forgotten": ("before", "after"),
}


def compute_forgetting_contrasts(
    scorers: Mapping[str, PairScorer], protocol: int, far: float, old_mask: Tensor, unseen_mask: Tensor
) -> dict[str, Contrast]:
    """Return each contrast of MATCHED_CONTRAST_ROLES whose two roles are keys of `scorers`.

    `old_mask` and `unseen_mask` are masks over the subjects.
    """
    contrast_roles = {name: roles for name, roles in MATCHED_CONTRAST_ROLES.items() if set(roles) <= set(scorers)}
    if not contrast_roles:
        return {}

    # L is the lower GAR of before and control, or else of the only two models.
    reference_roles = contrast_roles.get("acquired", scorers)
    first_reference, second_reference = (scorers[role] for role in reference_roles)
    first_rate = first_reference.compute_rate(protocol, far, unseen_mask)
    second_rate = second_reference.compute_rate(protocol, far, unseen_mask)
    level = torch.minimum(first_rate.gar, second_rate.gar).clamp(max=MAX_MATCHING_LEVEL)
    reason = (
        get_small_group_reason(first_reference, protocol, old_mask, "the old group")
        or get_small_group_reason(first_reference, protocol, unseen_mask, "the unseen group")
        or first_rate.empty_reason
    )
    if not reason and level[0] < MIN_MATCHING_LEVEL:
        reason = f"GAR on unseen people is {float(level[0]):.1%}, too near the floor"
    if reason:
        return dict.fromkeys(contrast_roles, MatchedContrast.create_declined(level, reason))

    old_gars = {
        role: _compute_matched_gar(scorer, protocol, level, old_mask, unseen_mask) for role, scorer in scorers.items()
    }
    old_scores = first_reference.get_genuine_scores(protocol, old_mask)
    unseen_scores = first_reference.get_genuine_scores(protocol, unseen_mask)
    subject_count = min(
        compute_effective_subject_count(old_scores.count_pairs_per_subject()),
        compute_effective_subject_count(unseen_scores.count_pairs_per_subject()),
    )
    contrasts: dict[str, Contrast] = {}
    for name, (first_role, second_role) in contrast_roles.items():
        first_gar = old_gars[first_role]
        second_gar = old_gars[second_role]
        if math.isnan(first_gar[0]) or math.isnan(second_gar[0]):
            reason = "tied scores keep a model from being matched"
        elif first_gar[0] > MAX_OLD_GAR and second_gar[0] > MAX_OLD_GAR:
            reason = "both models are near the ceiling on the old people"
        elif _differ_only_on_unseen(scorers[first_role], scorers[second_role], old_mask, unseen_mask):
            reason = "the old people's scores are unchanged, and only the others' moved"
        else:
            contrast = MatchedContrast.from_gars(first_gar, second_gar, old_scores)
            contrasts[name] = replace(contrast, effective_subject_count=subject_count)
            continue
        contrasts[name] = MatchedContrast.create_declined(level, reason)
    return contrasts


def _compute_matched_gar(
    scorer: PairScorer, protocol: int, level: Tensor, old_mask: Tensor, unseen_mask: Tensor
) -> Tensor:
    """Return bootstrap samples of the GAR on the old subjects, at the threshold that gives GAR `level` on the unseen.

    All samples are NaN if tied scores keep the point estimate further than MATCHED_MARGIN from `level`.
    """
    unseen_scores = scorer.get_genuine_scores(protocol, unseen_mask)
    threshold = unseen_scores.find_threshold(compute_max_accepts(level.nan_to_num(), unseen_scores.total_weight))
    matching_error = (unseen_scores.compute_accept_rate(threshold)[0] - level[0]).abs()
    is_unmatched = level.isnan() | (matching_error > MATCHED_MARGIN)
    old_gar = scorer.get_genuine_scores(protocol, old_mask).compute_accept_rate(threshold)
    return old_gar.masked_fill(is_unmatched, torch.nan)


def _differ_only_on_unseen(first: PairScorer, second: PairScorer, old_mask: Tensor, unseen_mask: Tensor) -> bool:
    return _have_equal_scores(first, second, old_mask) and not _have_equal_scores(first, second, unseen_mask)


def _have_equal_scores(first: PairScorer, second: PairScorer, subject_mask: Tensor) -> bool:
    pair_types = GENUINE_PAIR_TYPES[OVERALL_PROTOCOL]
    first_scores = first.select_listed_pairs(pair_types, subject_mask).scores
    second_scores = second.select_listed_pairs(pair_types, subject_mask).scores
    return torch.allclose(first_scores, second_scores, rtol=0, atol=1e-5)
