"""Figures of contrasts and their intervals."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.ratios import RATIOS
from fgf.evaluation.remedies import compute_gain, get_worst_error_ratio
from fgf.evaluation.results import Evaluation
from fgf.evaluation.verdict import Verdict
from fgf.metrics.contrasts import MATCHED_MARGIN, NEGLIGIBLE_RATIO_RANGE, Contrast, RatioContrast
from fgf.metrics.forgetting import MATCHED_CONTRAST_ROLES
from fgf.report.figures.style import (
    BAND_COLOR,
    GRAY,
    MARKERS,
    Figures,
    LegendHandles,
    add_legend,
    assign_model_colors,
    create_figure,
    truncate_label,
)
from fgf.utils.formatting import format_percent, format_ratio

MAX_COMPARISONS_SHOWN = 3
RATIO_LIMITS = (0.01, 100)  # Ratios are clipped to this range.
CHANGE_LABELS = {
    "change_all": "Everyone",
    "change_old": "Old people",
    "change_new": "New people",
    "change_unseen": "Unseen people",
    "change_others": "Other people",
}
FORGETTING_LABELS = {quantity: quantity.capitalize() for quantity in MATCHED_CONTRAST_ROLES}
REMEDY_MARKERS = {"no old images": "o", "old images": "s", "upper bound": "*"}

type ForestData = dict[str, dict[str, Contrast]]  # By comparison name, then by row label.


def plot_error_ratios(evaluation: Evaluation) -> Figures:
    """Plot each of RATIOS as a forest plot with a row for each benchmark."""
    verdicts = evaluation.verdicts
    if len(verdicts) > MAX_COMPARISONS_SHOWN:
        verdicts = evaluation.headline_verdicts
    colors = _assign_comparison_colors(evaluation.first_results)
    figures = {}
    for quantity, ratio in RATIOS.items():
        data = {verdict.name: _get_benchmark_contrasts(verdict, quantity) for verdict in verdicts}
        row_labels = _list_row_labels(data)
        if not row_labels:
            continue
        figure, axes = create_figure(ratio.figure_title, _compute_forest_height(row_labels, data))
        band = axes.axvspan(*NEGLIGIBLE_RATIO_RANGE, color=BAND_COLOR, lw=0)
        axes.axvline(1, color=GRAY, lw=0.8)
        handles = _draw_forest_plot(axes, row_labels, data, colors)
        _configure_ratio_axis(axes)
        axes.set_xlabel("After / before, with 95% interval. Left is better.")
        add_legend(figure, handles | {"within 10%": band})
        figures[quantity] = figure
    return figures


def plot_contrasts(results: BenchmarkResults) -> Figures:
    """Plot the GAR change of each subject group, and the forgetting contrasts, as two forest plots."""
    comparisons = results.comparisons
    if len(comparisons) > MAX_COMPARISONS_SHOWN:
        comparisons = comparisons[:1]
    figures = {}
    for stem, title, labels, axis_label in (
        ("change", "Change by group of people", CHANGE_LABELS, "Change in GAR"),
        ("forgetting", "Advantage on the old people", FORGETTING_LABELS, "Advantage"),
    ):
        data = {comparison.name: _get_labeled_contrasts(comparison, labels) for comparison in comparisons}
        row_labels = _list_row_labels(data)
        if not row_labels:
            continue
        figure, axes = create_figure(title, _compute_forest_height(row_labels, data))
        axes.axvline(0, color=GRAY, lw=0.8)
        handles = _draw_forest_plot(axes, row_labels, data, _assign_comparison_colors(results))
        if stem == "forgetting":
            margin = 100 * MATCHED_MARGIN
            handles["within 2 points"] = axes.axvspan(-margin, margin, color=BAND_COLOR, lw=0, zorder=0)
        axes.set_xlabel(f"{axis_label} (points), with 95% interval")
        add_legend(figure, handles)
        figures[stem] = figure
    return figures


def plot_remedies(evaluation: Evaluation) -> Figures:
    """Plot each fine-tune's loss against its gain, labeled with its rank in the remedies table."""
    verdicts = {verdict.name: verdict for verdict in evaluation.verdicts}
    has_forgetting = evaluation.remedies.kept.notna().all()
    figure, axes = create_figure("What each keeps, against what it gains", height=3.4)
    for rank, remedy in enumerate(evaluation.remedies.itertuples(), 1):
        verdict = verdicts[remedy.model]
        if has_forgetting:
            loss = next(iter(_get_benchmark_contrasts(verdict, "forgotten").values()), None)
        else:
            loss = get_worst_error_ratio(verdict, "miss_ratio")
        if loss is None:
            continue
        x, *x_interval = _get_plot_values(compute_gain(verdict))
        y, *y_interval = _get_plot_values(loss)
        axes.plot(x_interval, [y, y], [x, x], y_interval, color="#dddddd", lw=0.8)
        category = "old images" if remedy.old_images else "no old images"
        marker = REMEDY_MARKERS["upper bound" if remedy.upper_bound else category]
        axes.plot(x, y, marker, color=GRAY, ms=9 if remedy.upper_bound else 5, zorder=3)
        label_offset = (3, 4) if rank % 2 == 0 else (-9, 4)  # Points with adjacent ranks are often close together.
        axes.annotate(str(rank), (x, y), label_offset, textcoords="offset points", fontsize=8)
    axes.set_xlabel("Gain on the new faces (points)")
    axes.set_ylabel("Forgotten (points)" if has_forgetting else "Misses on the other faces, after / before")
    axes.invert_yaxis()
    handles = {label: Line2D([], [], marker=marker, color=GRAY, ls="") for label, marker in REMEDY_MARKERS.items()}
    add_legend(figure, handles, min_columns=3)
    return {"remedies": figure}


def _get_benchmark_contrasts(verdict: Verdict, quantity: str) -> dict[str, Contrast]:
    """Return the contrast `quantity` on each benchmark that has it. A ratio is that of the deciding subjects."""
    return {
        name: comparison.deciding_ratios.get(quantity, comparison.contrasts[quantity])
        for name, comparison in verdict.comparisons.items()
        if quantity in comparison.contrasts
    }


def _get_labeled_contrasts(comparison: BenchmarkComparison, labels: Mapping[str, str]) -> dict[str, Contrast]:
    """Return the contrasts whose quantities are in `labels`, by label."""
    contrasts = comparison.contrasts
    return {label: contrasts[quantity] for quantity, label in labels.items() if quantity in contrasts}


def _draw_forest_plot(axes: Axes, row_labels: list[str], data: ForestData, colors: dict[str, str]) -> LegendHandles:
    """Draw each comparison's estimate and interval in each row."""
    handles = {}
    for index, (name, contrasts) in enumerate(data.items()):
        offset = (index - (len(data) - 1) / 2) * 0.8 / len(data)  # Separates the comparisons within a row.
        for row_index, label in enumerate(row_labels):
            contrast = contrasts.get(label)
            if contrast is None or contrast.decline_reason:
                continue
            x, *interval = _get_plot_values(contrast)
            y = row_index + offset
            axes.plot(interval, [y, y], color=colors[name], lw=2)
            (handles[name],) = axes.plot(x, y, MARKERS[index], color=colors[name])
            is_ratio = isinstance(contrast, RatioContrast)
            text = format_ratio(contrast.estimate) if is_ratio else format_percent(contrast.estimate, sign="+")
            axes.annotate(text, (x, y), (0, 5), textcoords="offset points", ha="center", fontsize=8)
    axes.set_yticks(range(len(row_labels)), [truncate_label(label, 18) for label in row_labels])
    axes.set_ylim(len(row_labels) - 0.5, -0.7)
    axes.use_sticky_edges = False
    return handles


def _configure_ratio_axis(axes: Axes) -> None:
    axes.set_xscale("log")
    left, right = axes.get_xlim()
    axes.set_xlim(min(left, 0.45), max(right, 2.2))
    axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if right / left < 100 else (1,)))
    axes.xaxis.set_major_formatter(FuncFormatter(lambda ratio, _: f"{ratio:g}"))
    axes.xaxis.set_minor_formatter(NullFormatter())


def _get_plot_values(contrast: Contrast) -> np.ndarray:
    """Return (estimate, low, high): clipped for a ratio, and in percentage points for a difference."""
    values = np.array([contrast.estimate, *contrast.interval])
    return values.clip(*RATIO_LIMITS) if isinstance(contrast, RatioContrast) else 100 * values


def _list_row_labels(data: ForestData) -> list[str]:
    """Return the labels for which at least one contrast was not declined."""
    labels = []
    for contrasts in data.values():
        labels += [label for label, contrast in contrasts.items() if not contrast.decline_reason]
    return list(dict.fromkeys(labels))


def _compute_forest_height(row_labels: list[str], data: ForestData) -> float:
    return 1.1 + 0.34 * max(len(row_labels), 2) * len(data) ** 0.8


def _assign_comparison_colors(results: BenchmarkResults) -> dict[str, str]:
    """Give each comparison the color of its first seed's evaluated model."""
    model_colors = assign_model_colors(results)
    return {
        comparison.name: model_colors.get(comparison.spec.first_seed.evaluated_model, GRAY)
        for comparison in results.comparisons
    }
