"""The error ratios, `after` over `before`, that the tables and figures show."""

from typing import NamedTuple


class RatioDefinition(NamedTuple):
    """How a ratio is labeled, and whether the gate tests it."""

    column_header: str
    figure_title: str
    error_name: str  # Completes "2.00 times ...".
    is_gated: bool


RATIOS = {
    "miss_ratio": RatioDefinition(
        column_header="Misses",
        figure_title="Misses, each model at its own threshold",
        error_name="the misses",
        is_gated=True,
    ),
    "false_accept_ratio": RatioDefinition(
        column_header="False accepts",
        figure_title="False accepts at the deployed threshold",
        error_name="the false accepts",
        is_gated=True,
    ),
    "gallery_miss_ratio": RatioDefinition(
        column_header="Gallery misses",
        figure_title="Misses against the old gallery",
        error_name="the misses",
        is_gated=False,
    ),
}
# These are also computed for each group, and listed for each remedy.
GATED_RATIO_NAMES = tuple(name for name, ratio in RATIOS.items() if ratio.is_gated)
