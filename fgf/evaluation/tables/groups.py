"""groups.csv and disparity.csv: error rates by condition or demographic group."""

import math
from collections.abc import Iterator

import pandas as pd
import torch

from fgf.evaluation.breakdown import GroupBreakdown
from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.ratios import GATED_RATIO_NAMES
from fgf.evaluation.scores import BenchmarkScores
from fgf.evaluation.tables.contrasts import expand_seeds, get_contrast_values
from fgf.metrics.groups import GroupCell, compute_disparity
from fgf.metrics.intervals import compute_gar_interval, compute_percentile_interval, compute_rare_rate_interval

RATE_COLUMNS = ["genuine", "impostor", "miss_rate", "miss_low", "miss_high", "far", "far_low", "far_high"]
RATIO_COLUMNS = [f"{name}{suffix}" for name in GATED_RATIO_NAMES for suffix in ("", "_low", "_high", "_finding")]


def build_groups_table(scores: BenchmarkScores, comparisons: list[BenchmarkComparison]) -> pd.DataFrame:
    """Build a row for each attribute, model and group. A pooled comparison's rows have only the ratios."""
    ratios_by_model = {comparison.name: comparison.ratios_by_attribute for comparison in expand_seeds(comparisons)}
    rows = []
    for breakdown in scores.breakdowns:
        for model_name in dict.fromkeys([*scores.scorers, *ratios_by_model]):
            group_ratios = ratios_by_model.get(model_name, {}).get(breakdown.attribute, {})
            for cell, group_name in breakdown.group_names.items():
                row = [model_name, breakdown.attribute, group_name, breakdown.far]
                row += _get_rate_values(breakdown, model_name, cell)
                for ratio_name in GATED_RATIO_NAMES:
                    row += get_contrast_values(group_ratios.get(cell, {}).get(ratio_name))
                rows.append(row)
    return pd.DataFrame(rows, columns=["model", "by", "group", "far_target", *RATE_COLUMNS, *RATIO_COLUMNS])


def build_disparity_table(scores: BenchmarkScores) -> pd.DataFrame:
    """Build the worst group's error rate over the groups' geometric mean, for each attribute, model and error type."""
    rows = [row for breakdown in scores.breakdowns for row in _generate_disparity_rows(breakdown)]
    return pd.DataFrame(rows, columns=["model", "by", "error", "worst", "ratio", "low", "high"])


def _get_rate_values(breakdown: GroupBreakdown, model_name: str, cell: GroupCell) -> list[float]:
    """Return the values of RATE_COLUMNS, which are all NaN for the name of a pooled comparison."""
    if model_name not in breakdown.error_rates:
        return [math.nan] * len(RATE_COLUMNS)
    rates = breakdown.error_rates[model_name][cell]
    impostor_count = breakdown.impostor_counts[cell]
    return [
        breakdown.genuine_counts[cell],
        impostor_count,
        float(rates.miss_rate[0]),
        *compute_gar_interval(rates.miss_rate, breakdown.genuine_scores[cell].count_pairs_per_subject()),
        float(rates.false_accept_rate[0]),
        *compute_rare_rate_interval(rates.false_accept_rate, impostor_count),
    ]


def _generate_disparity_rows(breakdown: GroupBreakdown) -> Iterator[tuple[str | float, ...]]:
    impostor_counts = {cell: count for cell, count in breakdown.impostor_counts.items() if count}
    for model_name, rates in breakdown.error_rates.items():
        miss_rates = [rates[cell].miss_rate for cell in breakdown.genuine_counts]
        false_accept_rates = [rates[cell].false_accept_rate for cell in impostor_counts]
        for error_type, error_rates, pair_counts in (
            ("misses", miss_rates, breakdown.genuine_counts),
            ("false_accepts", false_accept_rates, impostor_counts),
        ):
            if len(pair_counts) < 2:
                continue
            samples = torch.stack(error_rates).cpu()  # (groups, bootstrap samples)
            disparity = compute_disparity(samples, torch.tensor(list(pair_counts.values()), dtype=torch.float64))
            worst_cell = list(pair_counts)[int(samples[:, 0].argmax())]
            low, high = compute_percentile_interval(disparity)
            worst_group = breakdown.group_names[worst_cell]
            yield model_name, breakdown.attribute, error_type, worst_group, float(disparity[0]), low, high
