"""Continual-learning measures of a sequence of training sets, from each stage's GAR on each set's subjects."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.verdict import Verdict
from fgf.metrics.changes import compute_group_gar
from fgf.metrics.continual import compute_continual_measures
from fgf.metrics.contrasts import Contrast
from fgf.metrics.intervals import compute_effective_subject_count
from fgf.metrics.pairs import OVERALL_PROTOCOL

BASE_SUBSET = "base"  # The subjects of the task that the first model was trained on.
TASKS_SUBSET = "tasks"
UNSEEN_SUBSET = "unseen"


@dataclass(frozen=True, eq=False)
class MatrixColumn:
    """Some subjects of a benchmark, which are followed through the stages. A `mask` of None selects all subjects."""

    comparison: BenchmarkComparison
    subset: str
    mask: Tensor | None

    @cached_property
    def gars(self) -> Tensor:
        """The GARs as (seeds, stages, bootstrap samples). Stage 0 is the `before` model."""
        scores = self.comparison.scores
        seed_gars = []
        for roles in self.comparison.spec.seeds:
            names = [roles.before or "", *roles.intermediates, roles.evaluated_model]
            scorers = [scores.scorers[name] for name in names]
            gars = [compute_group_gar(scorer, OVERALL_PROTOCOL, scores.verdict_far, self.mask) for scorer in scorers]
            seed_gars.append(torch.stack(gars))
        return torch.stack(seed_gars).cpu()

    def count_pairs_per_subject(self) -> Tensor:
        """Return the number of genuine pairs of each of its subjects."""
        scorer = self.comparison.scores.scorers[self.comparison.spec.first_seed.evaluated_model]
        return scorer.get_genuine_scores(OVERALL_PROTOCOL, self.mask).count_pairs_per_subject()


@dataclass(frozen=True, eq=False)
class AccuracyMatrix:
    """The GAR of each stage of `verdict`'s sequence on each of `columns`."""

    verdict: Verdict
    columns: list[MatrixColumn]
    task_columns: dict[str, list[MatrixColumn]]  # For each subset that has measures, a column for each task.

    def compute_contrasts(self, subset: str, seed_index: int | None = None) -> dict[str, Contrast]:
        """Compute the measures of continual.csv on `subset`, for one seed or else for the mean over the seeds."""
        columns = self.task_columns[subset]
        benchmark_names = list(dict.fromkeys(column.comparison.scores.benchmark.name for column in columns))
        column_gars = []
        for column in columns:
            gars = column.gars.mean(dim=0) if seed_index is None else column.gars[seed_index]
            # All benchmarks draw their bootstrap weights with seed 0. Roll each one's replicates by its index to
            # decorrelate them. Sample 0 is the point estimate.
            shift = benchmark_names.index(column.comparison.scores.benchmark.name)
            column_gars.append(torch.cat([gars[:, :1], gars[:, 1:].roll(shift, 1)], dim=1))
        subject_count = min(compute_effective_subject_count(column.count_pairs_per_subject()) for column in columns)
        measures = compute_continual_measures(torch.stack(column_gars, dim=1))
        return {quantity: Contrast(samples, subject_count) for quantity, samples in measures.items()}


def create_accuracy_matrix(verdict: Verdict) -> AccuracyMatrix | None:
    """Return the matrix of a sequence that has a `before` model and test subjects of every set, or else None."""
    spec = verdict.spec
    if not (spec.first_seed.before and spec.sequence):
        return None
    columns = {name: _create_untrained_column(comparison) for name, comparison in verdict.comparisons.items()}
    if set(spec.sequence) <= set(columns):
        return AccuracyMatrix(
            verdict, list(columns.values()), {UNSEEN_SUBSET: [columns[name] for name in spec.sequence]}
        )

    # The tasks are parts of one dataset, and share its benchmark.
    for name, comparison in verdict.comparisons.items():
        masks = comparison.subject_groups.masks_by_new_set
        if all(task in masks and masks[task].any() for task in spec.sequence):
            own_columns = [MatrixColumn(comparison, task, masks[task]) for task in spec.sequence]
            task_columns = {TASKS_SUBSET: own_columns, UNSEEN_SUBSET: [columns[name]] * len(spec.sequence)}
            if comparison.has_estimate("change_old"):
                task_columns[BASE_SUBSET] = [
                    MatrixColumn(comparison, BASE_SUBSET, comparison.subject_groups.masks["old"])
                ]
            all_columns = [*task_columns.get(BASE_SUBSET, ()), *own_columns, *columns.values()]
            return AccuracyMatrix(verdict, all_columns, task_columns)
    return None


def _create_untrained_column(comparison: BenchmarkComparison) -> MatrixColumn:
    group = comparison.untrained_group
    return MatrixColumn(comparison, group or "all", comparison.subject_groups.masks[group] if group else None)
