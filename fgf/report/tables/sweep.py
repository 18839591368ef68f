"""The table of a sweep, and the cells in which every table combines a configuration's seeds."""

import math

import pandas as pd

from fgf.evaluation.tables.sweep import GAR_PREFIX
from fgf.report.tables.table import ReportTable
from fgf.utils.formatting import format_percent

SEEDS_CAPTION = " Several seeds are shown as mean ± standard deviation."


def format_sweep_table(table: pd.DataFrame) -> ReportTable:
    """Format the GARs of sweep.csv."""
    columns = select_gar_columns(table)
    rows = []
    for row in table.to_dict("records"):
        cells = [format_mean(row[f"{column}_mean"], row[f"{column}_std"]) for column in columns.values()]
        rows.append([row["model"], str(row["seed_count"]), *cells])
    caption = f"GAR (%) at each benchmark's verdict FAR, with one threshold for all of its subjects.{SEEDS_CAPTION}"
    return ReportTable("sweep", caption, ["Model", "Seeds", *columns], rows)


def list_option_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of sweep.csv that hold options."""
    return [column for column in table.columns[2:] if not ("/" in column and column.endswith(("_mean", "_std")))]


def select_gar_columns(table: pd.DataFrame) -> dict[str, str]:
    """Map a label to each GAR column of sweep.csv, without its suffix. "all" is left out where there are groups."""
    columns = [column.removesuffix("_mean") for column in table if column.startswith(GAR_PREFIX)]
    keys = [column.removeprefix(GAR_PREFIX).rpartition("/")[::2] for column in columns if not column.endswith("_std")]
    benchmark_names = [benchmark_name for benchmark_name, _ in keys]
    labels = {}
    for benchmark_name, group in keys:
        if benchmark_names.count(benchmark_name) == 1:
            labels[benchmark_name] = f"{GAR_PREFIX}{benchmark_name}/{group}"
        elif group != "all":
            prefix = f"{benchmark_name}: " if len(set(benchmark_names)) > 1 else ""
            labels[f"{prefix}{group} subjects"] = f"{GAR_PREFIX}{benchmark_name}/{group}"
    return labels


def format_mean(mean: float, standard_deviation: float, digits: int = 1) -> str:
    """Format two fractions in percent. The standard deviation of one seed is NaN, and is left out.

    >>> format_mean(0.314, 0.012), format_mean(0.314, math.nan)
    ('31.4 ± 1.2', '31.4')
    """
    suffix = "" if math.isnan(standard_deviation) else f" ± {format_percent(standard_deviation, digits=digits)}"
    return format_percent(mean, digits=digits) + suffix


def format_seeds(rows: pd.DataFrame, column: str, *interval_columns: str, digits: int = 1) -> str:
    """Format `column` in percent: with its interval if `rows` are of one seed, and otherwise over the seeds."""
    if len(rows) == 1:
        low, high = [rows[name].iloc[0] for name in interval_columns] or (math.nan, math.nan)
        return format_percent(rows[column].iloc[0], low, high, digits=digits)
    return format_mean(rows[column].mean(), rows[column].std(), digits)
