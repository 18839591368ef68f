"""The size, fonts, colors and legend that all figures share."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from fgf.evaluation.benchmark_results import BenchmarkResults

# Okabe and Ito's colorblind-safe palette, with black in place of its low-contrast yellow.
COLORS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#000000")
MARKERS = "osD^vP*"
GRAY = "#666666"
BAND_COLOR = "#ececec"
WIDTH_INCHES = 4.2  # One column of a paper, which is still legible on a phone.
CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "Arial Unicode MS")
MAX_TITLE_LENGTH = 44
LEGEND_WIDTH_CHARACTERS = 48
LEGEND_HANDLE_CHARACTERS = 6  # The width of a handle and its padding.
LEGEND_ROW_INCHES = 0.2
MAX_LEGEND_COLUMNS = 3

type Figures = dict[str, Figure]  # By file stem.
type LegendHandles = dict[str, Any]  # Artists, by label.


def assign_model_colors(results: BenchmarkResults) -> dict[str, str]:
    """Return a color for each model that the figures show, which is one seed of each configuration.

    If colors run out, the compared models take priority.
    """
    configuration_names = results.scores.configuration_names
    compared_names = [name for one in results.comparisons for name in one.spec.first_seed.names_by_role.values()]
    name_by_configuration: dict[str, str] = {}
    for name in (*compared_names, *configuration_names):
        name_by_configuration.setdefault(configuration_names.get(name, name), name)
    shown_names = list(name_by_configuration.values())[: len(COLORS)]
    return dict(zip(sorted(shown_names, key=list(results.scores.scorers).index), COLORS, strict=False))


@contextmanager
def use_report_style() -> Iterator[None]:
    """Apply the report's rcParams. Figures must be both created and rendered in this context."""
    installed_fonts = set(font_manager.get_font_names())
    rc_params = {
        "font.family": ["DejaVu Sans", *(font for font in CJK_FONTS if font in installed_fonts), "sans-serif"],
        "font.size": 9,
        "axes.titlesize": 10,
        "axes.titlelocation": "left",
        "axes.spines.top": False,
        "axes.spines.right": False,
        "grid.color": "#e4e4e4",
        "legend.frameon": False,
        "legend.fontsize": 8.5,
        "text.parse_math": False,  # A model may be named $x_1$.
        "text.usetex": False,
        "svg.fonttype": "none",  # The browser renders the text, in any script.
        "pdf.fonttype": 42,
    }
    with matplotlib.rc_context(rc_params), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def create_figure(title: str, height: float = 3.0) -> tuple[Figure, Axes]:
    """Create a figure with one Axes. `height` is in inches, and excludes the legend."""
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    figure.suptitle(title, x=0.01, ha="left", fontsize=10)
    return figure, figure.subplots()


def add_legend(figure: Figure, handles: LegendHandles, min_columns: int = 1) -> None:
    """Add a legend below the axes, and increase the figure's height to fit it."""
    column_width = max(map(len, handles)) + LEGEND_HANDLE_CHARACTERS
    column_count = max(min_columns, min(LEGEND_WIDTH_CHARACTERS // column_width, MAX_LEGEND_COLUMNS))
    row_count = math.ceil(len(handles) / column_count)
    figure.set_figheight(figure.get_figheight() + LEGEND_ROW_INCHES * row_count)
    # The labels are explicit, because matplotlib hides an artist's own label if it starts with an underscore.
    figure.legend(handles.values(), map(truncate_label, handles), loc="outside lower left", ncols=column_count)


def truncate_label(label: str, max_length: int = 52) -> str:
    """Replace the middle of a label that exceeds `max_length` with an ellipsis.

    >>> truncate_label("finetune-anchor-nullspace", 14)
    'finetu…llspace'
    """
    if len(label) <= max_length:
        return label
    return f"{label[: max_length // 2 - 1]}…{label[-max_length // 2 :]}"
