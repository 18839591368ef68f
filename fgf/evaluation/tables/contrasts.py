"""contrasts.csv and differences.csv: paired comparisons of two models."""

import math
from itertools import combinations, product

import pandas as pd

from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.scores import BenchmarkScores
from fgf.metrics.changes import compute_gar_change
from fgf.metrics.contrasts import Contrast

MAX_MODELS_WITH_INTERMEDIATE_STAGES = 30  # The number of differences grows with its square.
CONTRAST_COLUMNS = ["estimate", "low", "high", "finding"]


def build_contrasts_table(comparisons: list[BenchmarkComparison]) -> pd.DataFrame:
    """Build a row for each comparison, operating point and quantity."""
    rows = []
    for comparison in expand_seeds(comparisons):
        groups = comparison.subject_groups
        old_set_name = groups.old_name if "old" in groups.masks else ""
        for point, contrasts in comparison.contrasts_by_point.items():
            for quantity, contrast in contrasts.items():
                rows.append((comparison.name, old_set_name, *point, quantity, *get_contrast_values(contrast)))
    return pd.DataFrame(rows, columns=["model", "overlap", "protocol", "far_target", "quantity", *CONTRAST_COLUMNS])


def build_differences_table(scores: BenchmarkScores) -> pd.DataFrame:
    """Build a row of GAR(model) - GAR(baseline) on the whole benchmark, for each two models and operating point."""
    rows = []
    has_few_models = len(scores.scorers) <= MAX_MODELS_WITH_INTERMEDIATE_STAGES
    for baseline_name, model_name in combinations(scores.scorers if has_few_models else scores.configuration_names, 2):
        for protocol, far in product(scores.benchmark.protocols, scores.fars):
            change = compute_gar_change(scores.scorers[baseline_name], scores.scorers[model_name], protocol, far)
            rows.append((model_name, baseline_name, protocol, far, *get_contrast_values(change)))
    return pd.DataFrame(rows, columns=["model", "baseline", "protocol", "far_target", *CONTRAST_COLUMNS])


def get_contrast_values(contrast: Contrast | None) -> tuple[float | str, ...]:
    """Return the values of CONTRAST_COLUMNS, which are all NaN for None."""
    if contrast is None:
        return (math.nan,) * len(CONTRAST_COLUMNS)
    return contrast.estimate, *contrast.interval, contrast.finding


def expand_seeds(comparisons: list[BenchmarkComparison]) -> list[BenchmarkComparison]:
    """Return `comparisons`, with each pooled one preceded by those of its seeds."""
    expanded = []
    for comparison in comparisons:
        expanded += [*comparison.pooled_comparisons, comparison]
    return expanded
