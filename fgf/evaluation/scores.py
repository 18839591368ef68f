"""Every model's scores on one benchmark."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from fgf.data.benchmark import Benchmark
from fgf.data.conditions import Conditions
from fgf.evaluation.breakdown import GroupBreakdown
from fgf.evaluation.identification import Identification
from fgf.evaluation.score_benchmark import ScoreFileBenchmark
from fgf.metrics.curves import RocCurve, compute_roc_curves
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.metrics.scorers import PairScorer


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BenchmarkScores:
    """One benchmark's scorers and operating points, which all of its comparisons and tables share."""

    benchmark: Benchmark
    scorers: dict[str, PairScorer]  # By model name. All have the same bootstrap weights.
    configuration_names: dict[str, str]  # By model name. A sequence's intermediate stages have no entry.
    fars: list[float]  # The FARs that the tables report, in descending order.
    verdict_far: float
    user_conditions: Conditions  # Each row's labels from the option `groups`.
    identification: Identification | None

    @property
    def has_distances(self) -> bool:
        """Whether the scores are the negated distances of a score file."""
        return isinstance(self.benchmark, ScoreFileBenchmark) and self.benchmark.table.is_distance

    def group_seeds(self, table: pd.DataFrame) -> pd.DataFrame:
        """Return the rows of the models that have a configuration, with its name in the column `model`."""
        rows = table[table.model.isin(self.configuration_names)]
        return rows.assign(model=rows.model.map(self.configuration_names))

    @property
    def has_several_seeds(self) -> bool:
        """Whether any two models have the same configuration."""
        return len(set(self.configuration_names.values())) < len(self.configuration_names)

    def get_threshold(self, model_name: str) -> float:
        """Return the model's own threshold at the verdict FAR."""
        return float(self.scorers[model_name].compute_rate(OVERALL_PROTOCOL, self.verdict_far).threshold[0])

    @cached_property
    def roc_curves(self) -> dict[str, dict[int, RocCurve]]:
        """The ROC curves, by model name and protocol."""
        return {name: compute_roc_curves(scorer) for name, scorer in self.scorers.items()}

    @property
    def roc_protocols(self) -> list[int]:
        """The protocols that have both genuine and impostor pairs, and therefore a ROC curve."""
        return list(next(iter(self.roc_curves.values())))

    @cached_property
    def breakdowns(self) -> list[GroupBreakdown]:
        """A breakdown at the verdict FAR for each attribute that has a large enough group."""
        if next(iter(self.scorers.values())).compute_rate(OVERALL_PROTOCOL, self.verdict_far).empty_reason:
            return []
        conditions = self.benchmark.conditions | self.user_conditions
        breakdowns = [
            GroupBreakdown(attribute, labels, self.scorers, self.verdict_far)
            for attribute, labels in conditions.items()
        ]
        return [breakdown for breakdown in breakdowns if breakdown.group_names]
