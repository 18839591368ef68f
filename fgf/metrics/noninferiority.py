"""The gate's non-inferiority test: a ratio passes when harm is ruled out, and not when harm is merely unproven."""

import math
from collections.abc import Iterable
from dataclasses import replace
from typing import Literal

from fgf.metrics.contrasts import RatioContrast

type Outcome = Literal["pass", "fail", "insufficient_data"]

MAX_SUBJECT_FACTOR = 1000
SUBJECT_FACTOR_STEP = 1.05


def classify_ratio(ratio: RatioContrast, tolerance: float, accepts_worse: bool = False) -> Outcome:
    """Return "fail" if the finding is "worse", and otherwise "pass" if the upper bound is at most `tolerance`.

    With `accepts_worse`, a "worse" finding within `tolerance` passes too. Identical scores always pass. Any other
    ratio, including one that is declined or has no interval, gives "insufficient_data".
    """
    if ratio.has_identical_scores:
        return "pass"
    is_within_tolerance = ratio.interval[1] <= tolerance
    if ratio.finding == "worse" and not (accepts_worse and is_within_tolerance):
        return "fail"
    return "pass" if is_within_tolerance else "insufficient_data"


def combine_outcomes(outcomes: Iterable[Outcome]) -> Outcome:
    """Return "fail" if any of `outcomes` is, "pass" if there are some and all are, and else "insufficient_data"."""
    distinct_outcomes = set(outcomes)
    if "fail" in distinct_outcomes:
        return "fail"
    return "pass" if distinct_outcomes == {"pass"} else "insufficient_data"


def estimate_required_subject_factor(ratio: RatioContrast, tolerance: float) -> float:
    """Return the approximate factor on the subject count at which `ratio` would pass or fail.

    This assumes that both error rates hold. The result is NaN if the outcome is already decided, or if no factor up to
    MAX_SUBJECT_FACTOR decides it, as when neither model has an error.
    """
    if classify_ratio(ratio, tolerance) != "insufficient_data" or math.isnan(ratio.interval[1]):
        return math.nan
    factor = 1.0
    while factor < MAX_SUBJECT_FACTOR:
        factor *= SUBJECT_FACTOR_STEP
        larger_ratio = replace(ratio, error_rates=ratio.error_rates.scale_sample_size(factor))
        if classify_ratio(larger_ratio, tolerance) != "insufficient_data":
            return factor
    return math.nan
