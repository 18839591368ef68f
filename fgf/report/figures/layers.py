"""Where in the network a fine-tune's loss and gain lie."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from fgf.evaluation.layers import select_main_subsets
from fgf.report.figures.style import (
    COLORS,
    GRAY,
    WIDTH_INCHES,
    Figures,
    LegendHandles,
    add_legend,
    truncate_label,
)

MAX_SUBSETS_SHOWN = 5
ROW_INCHES = 1.35


def plot_layers(table: pd.DataFrame) -> Figures:
    """Plot layers.csv: for each subset, the effect of each reset, and below them each block's change."""
    subsets = list(select_main_subsets(table).items())[:MAX_SUBSETS_SHOWN]
    if not subsets:
        return {}
    figure = Figure((WIDTH_INCHES, 1.2 + ROW_INCHES * (len(subsets) + 1)), layout="constrained")
    figure.suptitle("Change in GAR when blocks get their old weights", x=0.01, ha="left", fontsize=10)
    *subset_axes, cka_axes = figure.subplots(len(subsets) + 1, sharex=True)
    block_names = list(table.block.unique())
    positions = np.arange(len(block_names))
    handles: LegendHandles = {}
    for axes, (label, rows) in zip(subset_axes, subsets, strict=True):
        points = 100 * rows.select_dtypes("number")
        handles["this block"] = axes.bar(positions, points.reset_change, 0.6, color=COLORS[0], alpha=0.75)
        axes.vlines(positions, points.reset_low, points.reset_high, color="black", lw=1)
        (handles["from here on"],) = axes.plot(positions, points.reset_onward_change, ".-", color=COLORS[1])
        axes.fill_between(
            positions, points.reset_onward_low, points.reset_onward_high, color=COLORS[1], alpha=0.15, lw=0
        )
        old_level = points.gar_before.iloc[0] - points.gar_after.iloc[0]
        handles["old model"] = axes.axhline(old_level, color=GRAY, lw=0.8, ls="--")
        axes.axhline(0, color=GRAY, lw=0.8)
        axes.set_title(f"{truncate_label(label, 34)}: {'loss' if old_level > 0 else 'gain'}", fontsize=9)
        axes.set_ylabel("Points")
    for color, (label, rows) in zip(COLORS[2:], subsets, strict=False):
        (handles[f"CKA, {label}"],) = cka_axes.plot(positions, rows.cka, ".-", color=color)
    cka_axes.set_title("Similarity of each block's old and new output", fontsize=9)
    cka_axes.set_ylabel("CKA")
    tick_labels = [truncate_label(name, 22) for name in block_names]
    cka_axes.set_xticks(positions, tick_labels, rotation=40, ha="right", rotation_mode="anchor", fontsize=8)
    add_legend(figure, handles)
    return {"layers": figure}
