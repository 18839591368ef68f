"""What a fine-tune gained on its target benchmark, and what it lost on the others."""

from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.continual import TASKS_SUBSET, UNSEEN_SUBSET, create_accuracy_matrix
from fgf.evaluation.verdict import Verdict
from fgf.metrics.contrasts import Contrast


def get_target_benchmark(verdict: Verdict) -> str:
    """Return the name of the benchmark that the fine-tune should improve: "new", or else the first but general."""
    names = sorted(verdict.benchmark_outcomes, key=lambda name: (name != "new", name == "general"))
    return names[0]


def get_retention_comparisons(verdict: Verdict) -> list[BenchmarkComparison]:
    """Return the comparisons on the benchmarks that the fine-tune did not target, or all if it targeted all."""
    targets = verdict.spec.sequence or [get_target_benchmark(verdict)]
    retained_names = verdict.benchmark_outcomes.keys() - set(targets)
    comparisons = [comparison for name, comparison in verdict.comparisons.items() if name in retained_names]
    return comparisons or list(verdict.comparisons.values())


def compute_gain(verdict: Verdict) -> Contrast:
    """Return the GAR change on the target benchmark, or the mean gain over the sets of a sequence.

    On the new set's own benchmark, it counts the subjects that were not trained on. On any other benchmark, it counts
    the subjects that are in the new set. Without such a group, it counts all subjects.
    """
    if matrix := create_accuracy_matrix(verdict):
        return matrix.compute_contrasts(TASKS_SUBSET if TASKS_SUBSET in matrix.task_columns else UNSEEN_SUBSET)["gain"]
    target = get_target_benchmark(verdict)
    comparison = verdict.comparisons[target]
    group = (comparison.untrained_group or "all") if target == "new" else "new"
    return comparison.contrasts.get(f"change_{group}", comparison.contrasts["change_all"])


def get_worst_error_ratio(verdict: Verdict, quantity: str) -> Contrast | None:
    """Return the highest ratio `quantity` among the retention comparisons, or None if none has it.

    A declined ratio is returned only if all are declined.
    """
    comparisons = get_retention_comparisons(verdict)
    all_ratios = [comparison.deciding_ratios for comparison in comparisons]
    ratios = [ratios[quantity] for ratios in all_ratios if quantity in ratios]
    return max(ratios, key=lambda ratio: -1 if ratio.decline_reason else ratio.estimate, default=None)
