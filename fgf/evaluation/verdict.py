"""The verdict on one comparison over all benchmarks. The gate, the text, the report and W&B all read it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.deployment import Deployment
from fgf.evaluation.gate import Check, Tolerance, run_checks
from fgf.evaluation.spec import ComparisonSpec, Role
from fgf.metrics.contrasts import Contrast
from fgf.metrics.noninferiority import Outcome, combine_outcomes


@dataclass(frozen=True, eq=False, repr=False)
class Verdict:
    """The models of `spec`, compared on every benchmark."""

    spec: ComparisonSpec
    comparisons: dict[str, BenchmarkComparison]  # By benchmark name.
    tolerance: Tolerance
    label_free_source: str = ""  # What took the place of labels in the fine-tune, such as "pseudo-labels".

    @property
    def name(self) -> str:
        """The name in the tables and the verdict."""
        return self.spec.name

    @cached_property
    def checks(self) -> dict[str, list[Check]]:
        """The checks on each benchmark. There are none without `before` and `after`."""
        return {name: run_checks(comparison, self.tolerance) for name, comparison in self.comparisons.items()}

    @cached_property
    def benchmark_outcomes(self) -> dict[str, Outcome]:
        """The outcome on each benchmark of real faces."""
        return {
            name: combine_outcomes([check.outcome for check in checks if check.is_gated] or ["insufficient_data"])
            for name, checks in self.checks.items()
            if not self.comparisons[name].scores.benchmark.is_simulated
        }

    @property
    def outcome(self) -> Outcome:
        """The gate's result: pass, fail or insufficient_data."""
        if self.spec.is_superseded:
            return "insufficient_data"
        outcome = combine_outcomes(self.benchmark_outcomes.values())
        lacks_evidence = outcome == "pass" and not self.has_untrained_subjects and not self.is_identical
        return "insufficient_data" if lacks_evidence else outcome

    @property
    def is_identical(self) -> bool:
        """Whether `before` and `after` have the same scores on every benchmark."""
        return all(comparison.is_identical for comparison in self.comparisons.values())

    @property
    def has_untrained_subjects(self) -> bool:
        """Whether any benchmark has subjects that are not known to be in the fine-tune."""
        return not all(comparison.is_fully_trained_on for comparison in self.comparisons.values())

    @property
    def deployment(self) -> Deployment | None:
        """The system's thresholds, if any benchmark is large enough to set them."""
        return next(filter(None, (comparison.deployment for comparison in self.comparisons.values())), None)

    def find_benchmarks(self, outcome: Outcome) -> list[str]:
        """Return the names of the benchmarks that have `outcome`."""
        return [name for name, benchmark_outcome in self.benchmark_outcomes.items() if benchmark_outcome == outcome]

    def get_shared_name(self, role: Role) -> str | None:
        """Return the name of the model in `role`, or None unless it is the same for every seed."""
        names = {seed.names_by_role.get(role) for seed in self.spec.seeds}
        return names.pop() if len(names) == 1 else None

    def to_dict(self) -> dict[str, Any]:
        """Return this verdict's entry in verdict.json."""
        deployment = self.deployment
        return {
            "outcome": self.outcome,
            "before": self.get_shared_name("before"),
            "control": self.get_shared_name("control"),
            "seeds": [seed.names_by_role for seed in self.spec.seeds],
            "worse_on": self.find_benchmarks("fail"),
            "tolerance": self.tolerance.model_dump(),
            "threshold_benchmark": deployment and deployment.benchmark_name,
            "deployed_threshold": deployment and deployment.threshold,
            "new_threshold": deployment and deployment.new_threshold,
            "benchmarks": {name: self._serialize_benchmark(name) for name in self.comparisons},
        }

    def _serialize_benchmark(self, name: str) -> dict[str, Any]:
        comparison = self.comparisons[name]
        values: dict[str, Any] = {
            "outcome": self.benchmark_outcomes.get(name),
            "far": comparison.scores.verdict_far,
            "subjects": comparison.count_subjects() if comparison.scores.benchmark.has_subjects else None,
        }
        if comparison.deployment:
            miss_rate, false_accept_rate = comparison.rates_at_new_threshold
            values |= {
                "misses": comparison.deciding_ratios["miss_ratio"].finding,
                "gar_before": comparison.compute_gar("before"),
                "gar_after": comparison.compute_gar("after"),
                "deployed_threshold": comparison.deployment.threshold,
                "new_threshold": comparison.deployment.new_threshold,
                "miss_rate_at_new_threshold": _convert_to_json(miss_rate),
                "far_at_new_threshold": _convert_to_json(false_accept_rate),
                "threshold_holds": comparison.is_threshold_valid,
                "gallery_holds": comparison.is_gallery_valid,
                "flips": comparison.flip_counts._asdict(),
                "groups_that_paid": list(dict.fromkeys(check.group for check in self.checks[name] if check.group)),
            }
        return values | {quantity: _serialize_contrast(contrast) for quantity, contrast in comparison.contrasts.items()}


def _serialize_contrast(contrast: Contrast) -> dict[str, Any]:
    low, high = contrast.interval
    values = {"estimate": contrast.estimate, "low": low, "high": high}
    return {**{key: _convert_to_json(value) for key, value in values.items()}, "finding": contrast.finding}


def _convert_to_json(value: float) -> float | None:
    """Convert NaN and infinity to None, since JSON has neither."""
    return value if math.isfinite(value) else None
