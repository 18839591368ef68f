"""The one threshold of a verification system, which applies to every benchmark."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from fgf.evaluation.scores import BenchmarkScores
from fgf.evaluation.spec import ModelRoles

PREFERRED_BENCHMARK = "general"  # It has the faces that most users have.


@dataclass(frozen=True)
class Deployment:
    """The threshold that the old model is deployed with, and the one that the new model needs for the same FAR."""

    benchmark_name: str  # The benchmark that sets the thresholds.
    far: float  # That benchmark's verdict FAR.
    threshold: float
    new_threshold: float
    is_explicit: bool  # Whether `threshold` is the user's.


def find_deployment(
    roles: ModelRoles, scores_by_benchmark: Mapping[str, BenchmarkScores], threshold: float | None
) -> Deployment | None:
    """Set the thresholds on `general`, or else on the first benchmark that resolves its verdict FAR.

    `threshold` replaces the old model's. The result is None without `before` and `after`, or without such a benchmark.
    """
    if not roles.before or not roles.after:
        return None
    for name in sorted(scores_by_benchmark, key=lambda name: name != PREFERRED_BENCHMARK):
        scores = scores_by_benchmark[name]
        old_threshold = scores.get_threshold(roles.before)
        if not math.isnan(old_threshold):
            return Deployment(
                benchmark_name=name,
                far=scores.verdict_far,
                threshold=old_threshold if threshold is None else threshold,
                new_threshold=scores.get_threshold(roles.after),
                is_explicit=threshold is not None,
            )
    return None
