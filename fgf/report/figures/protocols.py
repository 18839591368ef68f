"""Figures of groups, identification and sequences."""

import pandas as pd
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import MaxNLocator, PercentFormatter

from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.identification import RANK
from fgf.evaluation.results import Evaluation
from fgf.report.figures.style import (
    COLORS,
    GRAY,
    MARKERS,
    MAX_TITLE_LENGTH,
    Figures,
    add_legend,
    assign_model_colors,
    create_figure,
    truncate_label,
)
from fgf.report.tables.protocols import select_shown_models

MAX_SEQUENCE_FIGURES = 6
MAX_CONFIDENCE_BANDS = 3


def plot_group_miss_rates(results: BenchmarkResults) -> Figures:
    """Plot each model's miss rate on each group, in one figure for each attribute."""
    colors = assign_model_colors(results)
    table = select_shown_models(results, results.groups)
    rows_by_attribute = table[table.model.isin(colors)].groupby("by", sort=False)
    return {
        f"groups_{index}": _plot_attribute(str(attribute), rows, colors)
        for index, (attribute, rows) in enumerate(rows_by_attribute, 1)
    }


def plot_cmc_curves(results: BenchmarkResults) -> Figures:
    """Plot each model's rank-k identification rate against its own gallery."""
    table = results.identification
    table = table[(table.measure == RANK) & (table.model == table.gallery)]
    has_bands = len(results.scores.scorers) <= MAX_CONFIDENCE_BANDS
    figure, axes = create_figure("Found among the first k (CMC)")
    handles = {}
    for name, color in assign_model_colors(results).items():
        rows = table[table.model == name]
        (handles[name],) = axes.plot(rows["at"], rows.estimate, ".-", color=color, lw=1.4)
        if has_bands:
            axes.fill_between(rows["at"], rows.low, rows.high, color=color, alpha=0.12, lw=0)
    axes.set(xlabel="Rank k", ylabel="Probes, with 95% interval" if has_bands else "Probes")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid()
    add_legend(figure, handles)
    return {"cmc": figure}


def plot_sequences(evaluation: Evaluation) -> Figures:
    """Plot matrix.csv, in one figure for each sequential fine-tune, with joint training beside its last stage."""
    matrix = evaluation.matrix
    has_several_subsets = matrix.groupby("benchmark").subset.transform("nunique") > 1
    matrix = matrix.assign(benchmark=matrix.subset.where(has_several_subsets, matrix.benchmark))
    joint_names = [verdict.name for verdict in evaluation.verdicts if verdict.spec.is_upper_bound]
    joint_gars = matrix[matrix.model.isin(joint_names[:1]) & (matrix.stage == 1)].set_index("benchmark").gar
    sequences = list(matrix[~matrix.model.isin(joint_names)].groupby("model", sort=False))
    return {
        f"sequence_{index}": _plot_sequence(str(name), rows, joint_gars)
        for index, (name, rows) in enumerate(sequences[:MAX_SEQUENCE_FIGURES], 1)
    }


def _plot_attribute(attribute: str, table: pd.DataFrame, colors: dict[str, str]) -> Figure:
    group_names = list(table.group.unique())
    model_count = table.model.nunique()
    height = 1.1 + 0.16 * len(group_names) * (1 + model_count / 2)
    figure, axes = create_figure(truncate_label(f"Misses by {attribute}", MAX_TITLE_LENGTH), height)
    handles = {}
    for index, (name, rows) in enumerate(table.groupby("model", sort=False)):
        offset = (index - (model_count - 1) / 2) * 0.7 / model_count  # Separates the models within a group's row.
        y_positions = rows.group.map(group_names.index) + offset
        axes.hlines(y_positions, rows.miss_low, rows.miss_high, color=colors[name], lw=2)
        (handles[name],) = axes.plot(rows.miss_rate, y_positions, MARKERS[index], color=colors[name], ms=4.5)
    axes.set_yticks(range(len(group_names)), [truncate_label(group_name, 24) for group_name in group_names])
    axes.set(ylim=(len(group_names) - 0.5, -0.5), xlabel="Miss rate, with 95% interval")
    axes.set_xlim(left=0)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x")
    add_legend(figure, handles)
    return figure


def _plot_sequence(model_name: str, table: pd.DataFrame, joint_gars: pd.Series) -> Figure:
    figure, axes = create_figure(truncate_label(model_name, MAX_TITLE_LENGTH), height=3.2)
    set_names = table.drop_duplicates("stage").learnt[1:]
    tick_labels = ["start", *(truncate_label(name, 14) for name in set_names)]
    handles = {}
    names = list(table.benchmark.unique())
    # Of too many series, the first and the last ones show the most forgetting and the least.
    names = names if len(names) <= len(COLORS) else [*names[: len(COLORS) - 2], *names[-2:]]
    has_bands = len(names) <= MAX_CONFIDENCE_BANDS + 1
    for benchmark_name, color in zip(names, COLORS, strict=False):
        rows = table[table.benchmark == benchmark_name]
        (handles[benchmark_name],) = axes.plot(rows.stage, rows.gar, "o-", color=color, ms=4)
        if has_bands:
            axes.fill_between(rows.stage, rows.gar_low, rows.gar_high, color=color, alpha=0.12, lw=0)
        if benchmark_name in joint_gars.index:
            axes.plot(len(tick_labels) - 0.7, joint_gars[benchmark_name], "*", color=color, ms=9)
    if len(joint_gars):
        handles["joint training"] = Line2D([], [], marker="*", color=GRAY, ls="", ms=9)
    axes.set_xticks(range(len(tick_labels)), tick_labels, rotation=30 if len(tick_labels) > 4 else 0)
    axes.set(xlabel="After learning", ylabel="GAR, with 95% interval" if has_bands else "GAR")
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="y")
    add_legend(figure, handles)
    return figure
