"""A sweep's results against each option that it varied."""

import re

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator, PercentFormatter

from fgf.report.figures.style import (
    BAND_COLOR,
    COLORS,
    MARKERS,
    MAX_TITLE_LENGTH,
    Figures,
    add_legend,
    create_figure,
    truncate_label,
)
from fgf.report.tables.sweep import list_option_columns, select_gar_columns

MAX_SERIES = 4
MIN_LOGARITHMIC_RANGE = 8
GAR_LABEL = "GAR, ± standard deviation"


def plot_sweep(table: pd.DataFrame) -> Figures:
    """Plot sweep.csv, in one figure for each option that has several values."""
    columns = dict(list(select_gar_columns(table).items())[:MAX_SERIES])
    options = list_option_columns(table)
    figures = {}
    for option in options:
        stage_tables = [rows for _, rows in table.dropna(subset=option).groupby("stage", sort=False)]
        swept_rows = [rows for rows in stage_tables if rows[option].astype(str).nunique() > 1]
        if not swept_rows:
            continue
        rows = swept_rows[-1]
        stem = "sweep_" + re.sub(r"\W", "_", option)
        if all(isinstance(value, int | float) for value in rows[option].tolist()):
            figures[stem] = _plot_curves(rows, option, [other for other in options if other != option], columns)
        else:
            figures[stem] = _plot_categories(pd.concat([rows, table[table.stage == "joint"]]), option, columns)
    return figures


def _plot_curves(table: pd.DataFrame, option: str, other_options: list[str], columns: dict[str, str]) -> Figure:
    """A line joins the configurations that differ only in `option`."""
    figure, axes = create_figure(truncate_label(f"Results by {option}", MAX_TITLE_LENGTH))
    handles = {}
    line_names = pd.Series("", table.index)
    for other in other_options:
        if table[other].astype(str).nunique() > 1:
            line_names += f" {other}=" + table[other].map(str)
    for line_name, rows in table.sort_values(option).groupby(line_names):
        for color, marker, (label, column) in zip(COLORS, MARKERS, columns.items(), strict=False):
            deviations = rows[f"{column}_std"].fillna(0)
            handles[label] = axes.errorbar(
                rows[option], rows[f"{column}_mean"], deviations, color=color, marker=marker, ms=4, lw=1.2
            )
            last_point = rows[option].iloc[-1], rows[f"{column}_mean"].iloc[-1]
            axes.annotate(truncate_label(line_name, 24), last_point, color=color, fontsize=7, va="center")
    values = sorted(table[option].unique())
    if values[0] > 0 and values[-1] >= MIN_LOGARITHMIC_RANGE * values[0]:
        axes.set_xscale("log")
        axes.xaxis.set_minor_locator(NullLocator())
    if len(values) <= 6:
        axes.set_xticks(values, [f"{value:g}" for value in values])
    axes.set(xlabel=option, ylabel=GAR_LABEL)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    add_legend(figure, handles)
    return figure


def _plot_categories(table: pd.DataFrame, option: str, columns: dict[str, str]) -> Figure:
    """Each configuration has a row. Its label is its value of `option`, or its name if others share that value."""
    table = table.drop_duplicates("model")
    labels = table[option].astype(str).where(table.stage != "joint", "joint")
    labels = labels if labels.is_unique else table.model.str.removeprefix("finetune-")
    figure, axes = create_figure(truncate_label(f"Results by {option}", MAX_TITLE_LENGTH), 1.1 + 0.36 * len(table))
    handles = {}
    for index, (label, column) in enumerate(columns.items()):
        positions = np.arange(len(table)) + (index - (len(columns) - 1) / 2) * 0.6 / len(columns)
        deviations = table[f"{column}_std"].fillna(0)
        handles[label] = axes.errorbar(
            table[f"{column}_mean"], positions, xerr=deviations, fmt=MARKERS[index], color=COLORS[index], ms=4
        )
    for row in range(0, len(table), 2):
        axes.axhspan(row - 0.5, row + 0.5, color=BAND_COLOR, lw=0, zorder=0)
    axes.set_yticks(range(len(table)), [truncate_label(label, 24) for label in labels])
    axes.set(ylim=(len(table) - 0.5, -0.5), xlabel=GAR_LABEL)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.locator_params(axis="x", nbins=5)
    axes.grid(axis="x")
    add_legend(figure, handles)
    return figure
