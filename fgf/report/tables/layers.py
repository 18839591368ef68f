"""The table of a layer analysis."""

import pandas as pd

from fgf.evaluation.layers import select_main_subsets
from fgf.report.tables.table import ReportTable
from fgf.utils.formatting import format_percent


def format_layers_table(table: pd.DataFrame) -> ReportTable:
    """Format layers.csv, with a row for each block and a column for each subset."""
    subsets = select_main_subsets(table)
    blocks = table.drop_duplicates("block")
    columns = [blocks.block, blocks.weight_change.map(lambda change: format_percent(change, digits=2))]
    for rows in subsets.values():
        values = rows[["reset_change", "reset_low", "reset_high"]].to_numpy()
        columns.append([format_percent(change, low, high, sign="+") for change, low, high in values])
    caption = "Points of GAR that the fine-tuned model gains when one block gets its old weights, with 95% intervals."
    header = ["Block", "Weight change, %", *subsets]
    return ReportTable("layers", caption, header, [list(row) for row in zip(*columns, strict=True)])
