"""Tables of groups, identification and sequences."""

import pandas as pd

from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.identification import FNIR, RANK
from fgf.evaluation.ratios import GATED_RATIO_NAMES, RATIOS
from fgf.evaluation.results import Evaluation
from fgf.report.tables.sweep import format_seeds
from fgf.report.tables.table import ReportTable
from fgf.utils.formatting import format_far, format_percent, format_ratio

MAX_MODELS_SHOWN = 4
RANKS_SHOWN = (1, 5, 10)
CONTINUAL_HEADERS = {
    "average": "Average",
    "gain": "Gain",
    "backward_transfer": "Backward transfer",
    "forward_transfer": "Forward transfer",
    "forgetting": "Forgetting",
}


def format_group_tables(results: BenchmarkResults) -> list[ReportTable]:
    """Format groups.csv as one table for each attribute."""
    far = results.scores.verdict_far
    tables = []
    # A pooled comparison's rows have the ratios of all seeds, and come after those of the single seeds.
    configuration_names = results.scores.configuration_names
    pooled_names = {one.name: configuration_names[one.spec.first_seed.evaluated_model] for one in results.comparisons}
    table = select_shown_models(results, results.groups)
    table = table.assign(model=table.model.map(configuration_names | pooled_names))
    rows_by_attribute = table.groupby("by", sort=False)
    for index, (attribute, attribute_rows) in enumerate(rows_by_attribute, 1):
        ratio_names = GATED_RATIO_NAMES if attribute_rows.miss_ratio.notna().any() else ()
        rows = []
        for _, group_rows in attribute_rows.groupby("group", sort=False):
            for _, seed_rows in group_rows.groupby("model", sort=False):
                rows.append(_format_group_row(seed_rows, far, ratio_names))
        header = [str(attribute).capitalize(), "Model", "Misses %", "False accepts %"]
        header += [f"{RATIOS[name].column_header}, after / before" for name in ratio_names]
        caption = (
            f"{results.benchmark.name} by {attribute}, with one threshold for everyone: each model's own for "
            f"{format_far(far)} FAR."
        )
        if ratio_names:
            caption += " The ratio of false accepts is at the deployed threshold."
        tables.append(ReportTable(f"groups_{index}", caption, header, rows))
    return tables


def format_disparity_table(results: BenchmarkResults) -> ReportTable:
    """Format disparity.csv."""
    rows = []
    table = results.scores.group_seeds(select_shown_models(results, results.disparity))
    for (model_name, attribute, error_type), seed_rows in table.groupby(["model", "by", "error"], sort=False):
        ratio = format_ratio(*seed_rows[["ratio", "low", "high"]].iloc[0])
        if len(seed_rows) > 1:
            ratio = f"{format_ratio(seed_rows.ratio.mean())} ± {format_ratio(seed_rows.ratio.std())}"
        rows.append([model_name, attribute, error_type.replace("_", " "), seed_rows.worst.mode()[0], ratio])
    caption = "The worst group's error rate over the groups' geometric mean. It is 1 where all are served alike."
    return ReportTable("disparity", caption, ["Model", "By", "Error", "Worst group", "Ratio"], rows)


def format_identification_table(results: BenchmarkResults) -> ReportTable:
    """Format the rates at RANKS_SHOWN and the FNIRs, for each model and gallery."""
    table = results.identification
    table = table[(table.measure == FNIR) | table["at"].isin(RANKS_SHOWN)]
    table = results.scores.group_seeds(table.assign(gallery=table.gallery.replace(results.scores.configuration_names)))
    header = ["Model", "Gallery"]
    for measure, value in table[["measure", "at"]].drop_duplicates().itertuples(index=False):
        header.append(f"Rank {value:g}" if measure == RANK else f"Missed at {format_far(value)}")
    rows = []
    for (model_name, gallery_name), model_rows in table.groupby(["model", "gallery"], sort=False):
        measure_rows = model_rows.groupby(["measure", "at"], sort=False)
        cells = [format_seeds(seed_rows, "estimate", "low", "high") for _, seed_rows in measure_rows]
        rows.append([model_name, "its own" if gallery_name == model_name else gallery_name, *cells])
    caption = (
        f"{results.benchmark.name}: {table.probes.iloc[0]:,} probes searched for among {table.enrolled.iloc[0]:,} "
        "people, in %. Rank k is the share found among the first k. Missed is the share not found first and above the "
        "threshold that the given share of strangers pass, with half of the people enrolled at a time."
    )
    return ReportTable("identification", caption, header, rows)


def format_continual_table(evaluation: Evaluation) -> ReportTable:
    """Format continual.csv, with a column for each measure."""
    rows = []
    for (subset, model_name), model_rows in evaluation.continual.groupby(["subset", "model"], sort=False):
        cells = {}
        for row in model_rows.itertuples():
            sign = "" if row.quantity == "average" else "+"
            cells[row.quantity] = format_percent(row.estimate, row.low, row.high, sign=sign)
        rows.append([str(model_name), str(subset), *(cells.get(quantity, "-") for quantity in CONTINUAL_HEADERS)])
    rows.sort(key=lambda row: row[1])
    caption = (
        "The sequence, in points of GAR, as means over its sets. No stage trained on the unseen subjects. Gain is "
        "over the first model. Backward transfer is what later sets did to a set, forward transfer what earlier sets "
        "did for it, and forgetting its fall from its best."
    )
    return ReportTable("continual", caption, ["Model", "Subjects", *CONTINUAL_HEADERS.values()], rows)


def select_shown_models(results: BenchmarkResults, table: pd.DataFrame) -> pd.DataFrame:
    """Return `table`, or only the primary comparison's rows if there are over MAX_MODELS_SHOWN configurations."""
    comparison = results.primary_comparison
    if comparison is None or len(set(results.scores.configuration_names.values())) <= MAX_MODELS_SHOWN:
        return table
    model_names = [name for roles in comparison.spec.seeds for name in roles.names_by_role.values()]
    return table[table.model.isin([*model_names, comparison.name])]


def _format_group_row(rows: pd.DataFrame, far: float, ratio_names: tuple[str, ...]) -> list[str]:
    row = rows.iloc[-1]
    seed_rows = rows.dropna(subset="genuine")
    return [
        row["group"],
        row["model"],
        format_seeds(seed_rows, "miss_rate", "miss_low", "miss_high"),
        format_seeds(seed_rows, "far", "far_low", "far_high", digits=_count_far_digits(far)),
        *(format_ratio(row[name], row[f"{name}_low"], row[f"{name}_high"]) for name in ratio_names),
    ]


def _count_far_digits(far: float) -> int:
    """Return the number of decimals, at least 2, that resolves a tenth of `far` in percent.

    >>> _count_far_digits(0.01), _count_far_digits(1e-5)
    (2, 4)
    """
    decimals = f"{100 * far:f}".rstrip("0").partition(".")[2]
    return max(len(decimals) + 1, 2)
