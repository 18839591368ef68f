"""Every comparison on one benchmark, and that benchmark's rows of the result tables."""

from dataclasses import dataclass, field
from functools import cached_property

import pandas as pd

from fgf.data.benchmark import Benchmark
from fgf.evaluation.benchmark_audit import BenchmarkAudit
from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.notes import generate_chance_level_notes, generate_empty_cell_notes
from fgf.evaluation.scores import BenchmarkScores
from fgf.evaluation.tables.contrasts import build_contrasts_table, build_differences_table
from fgf.evaluation.tables.groups import build_disparity_table, build_groups_table
from fgf.evaluation.tables.identification import build_identification_table
from fgf.evaluation.tables.rates import build_compatibility_table, build_rates_table, build_summary_table
from fgf.evaluation.tables.subjects import build_overlap_table, build_subjects_table
from fgf.metrics.operating_points import STRICTER_FARS
from fgf.overlap.lineage import Lineages
from fgf.overlap.membership import Membership, Subset


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BenchmarkResults:
    """The results on one benchmark. Each table is named after its CSV file, and is built on first use."""

    scores: BenchmarkScores
    comparisons: list[BenchmarkComparison]  # In the order of the evaluation's verdicts.
    lineages: Lineages
    membership: Membership
    duplicates: pd.DataFrame
    detections: pd.DataFrame
    label_audit: BenchmarkAudit | None  # None if there is no finding.
    input_notes: list[str]  # The notes that do not depend on a table.
    layers: pd.DataFrame = field(default_factory=pd.DataFrame)

    @property
    def benchmark(self) -> Benchmark:
        """The benchmark, without the images that a model was trained on."""
        return self.scores.benchmark

    @property
    def primary_comparison(self) -> BenchmarkComparison | None:
        """The comparison of the verdict that the gate tests, or None if no model has a role."""
        return self.comparisons[0] if self.comparisons else None

    @cached_property
    def subsets(self) -> dict[str, Subset]:
        """The subsets of subjects that results.csv lists, by name."""
        comparison = self.primary_comparison
        return self.membership.build_subsets(comparison.subject_groups if comparison else None)

    def is_trained_on(self, model_name: str, subset_name: str) -> bool:
        """Return whether the model's training sets contain every subject of the subset."""
        return self.subsets[subset_name].is_covered_by(self.lineages.labels_by_model.get(model_name, ()))

    @property
    def notes(self) -> list[str]:
        """What was omitted or left empty, and why."""
        nonempty_subsets = [name for name, subset in self.subsets.items() if subset.mask.any()]
        optional_fars = set(STRICTER_FARS) - {self.scores.verdict_far}  # Small subsets are expected to lack these.
        rates = self._rates[self._rates.subset.isin(nonempty_subsets) & ~self._rates.far_target.isin(optional_fars)]
        return [
            *self.input_notes,
            *([self.label_audit.note] if self.label_audit else []),
            *generate_chance_level_notes(self.scores),
            *generate_empty_cell_notes(self.benchmark, rates),
        ]

    @cached_property
    def _rates(self) -> pd.DataFrame:
        return build_rates_table(self.scores, self.subsets)

    @property
    def results(self) -> pd.DataFrame:
        """Each model's GAR on each subset, at each operating point."""
        return self._rates.drop(columns="empty_reason")

    @cached_property
    def contrasts(self) -> pd.DataFrame:
        """Every contrast of every comparison."""
        return build_contrasts_table(self.comparisons)

    @cached_property
    def overlap(self) -> pd.DataFrame:
        """The subjects that match an identity of a training set."""
        return build_overlap_table(self.benchmark, self.membership)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """Each model's EER, and the metrics that the benchmark defines."""
        return build_summary_table(self.scores)

    @cached_property
    def differences(self) -> pd.DataFrame:
        """The GAR difference between every two models."""
        return build_differences_table(self.scores)

    @cached_property
    def subjects(self) -> pd.DataFrame:
        """Each subject's GAR before and after."""
        return build_subjects_table(self.comparisons)

    @cached_property
    def compatibility(self) -> pd.DataFrame:
        """Each fine-tuned model's GAR against the old model's gallery."""
        return build_compatibility_table(self.scores, [comparison.spec for comparison in self.comparisons])

    @cached_property
    def groups(self) -> pd.DataFrame:
        """The error rates and ratios of each condition or demographic group."""
        return build_groups_table(self.scores, self.comparisons)

    @cached_property
    def disparity(self) -> pd.DataFrame:
        """The worst group's error rate over the groups' geometric mean."""
        return build_disparity_table(self.scores)

    @cached_property
    def identification(self) -> pd.DataFrame:
        """The rank-k rates and FNIRs of 1:N search."""
        return build_identification_table(self.scores, self.comparisons)
