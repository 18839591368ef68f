"""Tables of each model's verification rates."""

import numpy as np
import pandas as pd

from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.results import Evaluation
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.report.tables.sweep import SEEDS_CAPTION, format_seeds
from fgf.report.tables.table import ReportTable
from fgf.utils.formatting import format_far, format_percent


def format_suite_table(evaluation: Evaluation) -> ReportTable:
    """Format each model's ten-fold accuracy on each benchmark. There are no rows unless several benchmarks have one."""
    accuracies_by_benchmark = {
        name: results.summary.set_index("model").accuracy
        for name, results in evaluation.benchmark_results.items()
        if "accuracy" in results.summary
    }
    rows = []
    if len(accuracies_by_benchmark) > 1:
        table = pd.DataFrame(dict(enumerate(accuracies_by_benchmark.values())))
        table = table.assign(mean=table.mean(axis=1)).rename(columns=str).reset_index()
        for model_name, seed_rows in evaluation.first_results.scores.group_seeds(table).groupby("model", sort=False):
            rows.append([str(model_name), *(format_seeds(seed_rows, column, digits=2) for column in table.columns[1:])])
    return ReportTable("suite", "Ten-fold accuracy, in %.", ["Model", *accuracies_by_benchmark, "Mean"], rows)


def format_protocol_table(results: BenchmarkResults) -> ReportTable:
    """Format each model's GAR on the whole benchmark, for each protocol and FAR."""
    caption = "GAR (%) at each FAR, with 95% intervals over subjects."
    return _format_far_table("gar_by_protocol", caption, results, results.results.query("subset == 'all'"))


def format_compatibility_table(results: BenchmarkResults) -> ReportTable:
    """Format compatibility.csv."""
    caption = "GAR (%) of each fine-tuned model's probes against a gallery that the model before it enrolled."
    return _format_far_table("compatibility", caption, results, results.compatibility)


def format_subset_table(results: BenchmarkResults, brief: bool = False) -> ReportTable:
    """Format each model's GAR on each subset at the verdict FAR. `brief` keeps only the main subsets."""
    subset_names = _list_informative_subsets(results)
    if brief and "unseen" in results.subsets:
        subset_names = [name for name in subset_names if name in ("all", "unseen") or name.endswith("_only")]
    elif brief:
        subset_names = [name for name in subset_names if "&" not in name]

    rows = []
    bold_cells = set()
    table = _select_verdict_rates(results, subset_names)
    rates_by_model = results.scores.group_seeds(table.assign(seed_model=table.model)).groupby("model", sort=False)
    for row_index, (model_name, rates) in enumerate(rates_by_model):
        rows.append([str(model_name), *_format_gars(rates, "subset")])
        for column_index, subset_name in enumerate(subset_names, 1):
            if results.is_trained_on(rates.seed_model.iloc[0], subset_name):
                bold_cells.add((row_index, column_index))

    subset_headers = subset_names
    if results.benchmark.has_subjects:
        subset_headers = [f"{name} ({int(results.subsets[name].mask.sum())})" for name in subset_names]
    caption = f"{results.benchmark.name}: {describe_verdict_metric(results)}, in % with 95% intervals."
    if len(subset_names) > 1:
        caption += " Each subset (subjects) has its own threshold."
    caption += _describe_seeds(results)
    if not brief:
        caption += " Bold: the model trained on these people."
    return ReportTable("gar_by_subset", caption, ["Model", *subset_headers], rows, bold_cells)


def format_raw_gains_table(results: BenchmarkResults) -> ReportTable:
    """Format each model's GAR minus its control's on each subset, which is the paper's own comparison."""
    subset_names = _list_informative_subsets(results)
    rates_by_model = _select_verdict_rates(results, subset_names).groupby("model")
    gars = {model_name: rates.gar.to_numpy() for model_name, rates in rates_by_model}
    rows = []
    for comparison in results.comparisons:
        gains = [gars[roles.evaluated_model] - gars[roles.control] for roles in comparison.spec.seeds if roles.control]
        if gains:
            rows.append([comparison.name, *(format_percent(gain, sign="+") for gain in np.mean(gains, axis=0))])
    caption = (
        "Raw gain over the control, in points. A description only: a better model gains unequally on unequal groups."
    )
    return ReportTable("raw_gains", caption, ["Model", *subset_names], rows)


def format_summary_table(results: BenchmarkResults) -> ReportTable:
    """Format each model's EER for each protocol, and its ten-fold accuracy if the benchmark defines one."""
    summary = results.summary
    if summary.empty:
        return ReportTable("summary", "", [], [])
    has_accuracy = "accuracy" in summary
    header = ["Model"]
    for protocol in summary.protocol.unique():
        header.append(f"P{protocol}: Equal error rate" if _has_several_protocols(results) else "Equal error rate")
    if has_accuracy:
        header.append("Ten-fold accuracy")
    rows = []
    for model_name, model_rows in results.scores.group_seeds(summary).groupby("model", sort=False):
        protocol_rows = [seed_rows for _, seed_rows in model_rows.groupby("protocol", sort=False)]
        row = [str(model_name), *(format_seeds(seed_rows, "eer", digits=2) for seed_rows in protocol_rows)]
        if has_accuracy and len(protocol_rows[0]) > 1:
            row.append(format_seeds(protocol_rows[0], "accuracy", digits=2))
        elif has_accuracy:
            accuracy = format_percent(model_rows.accuracy.iloc[0], digits=2)
            standard_deviation = format_percent(model_rows.accuracy_std.iloc[0], digits=2)
            row.append(f"{accuracy} ± {standard_deviation}")
        rows.append(row)
    caption = f"Error rates on {results.benchmark.name}, in %.{_describe_seeds(results)}"
    return ReportTable("summary", caption, header, rows)


def describe_verdict_metric(results: BenchmarkResults) -> str:
    """Return a phrase such as "GAR at 1% FAR, protocol 3"."""
    suffix = f", protocol {OVERALL_PROTOCOL}" if _has_several_protocols(results) else ""
    return f"GAR at {format_far(results.scores.verdict_far)} FAR{suffix}"


def _format_far_table(name: str, caption: str, results: BenchmarkResults, rates: pd.DataFrame) -> ReportTable:
    """Format `rates` with a row for each protocol and model, and a column for each FAR that has a value."""
    fars = rates.dropna(subset="gar").far_target.unique()
    has_protocol_column = _has_several_protocols(results)
    rows = []
    rates = results.scores.group_seeds(rates[rates.far_target.isin(fars)])
    for (protocol, model_name), model_rates in rates.groupby(["protocol", "model"], sort=False):
        protocol_cells = [f"{protocol}: {results.benchmark.protocols[protocol]}"] if has_protocol_column else []
        rows.append([str(model_name), *protocol_cells, *_format_gars(model_rates, "far_target")])
    header = ["Model", *(f"FAR {format_far(far)}" for far in fars)]
    if has_protocol_column:
        header.insert(1, "Protocol")
        rows.sort(key=lambda row: row[1])
    return ReportTable(name, caption + _describe_seeds(results), header, rows)


def _list_informative_subsets(results: BenchmarkResults) -> list[str]:
    """Return "all", and the names of the subsets that are neither empty nor the whole benchmark."""
    return ["all", *(name for name, subset in results.subsets.items() if subset.mask.any() and not subset.mask.all())]


def _select_verdict_rates(results: BenchmarkResults, subset_names: list[str]) -> pd.DataFrame:
    rates = results.results
    is_verdict_point = (rates.protocol == OVERALL_PROTOCOL) & (rates.far_target == results.scores.verdict_far)
    return rates[is_verdict_point & rates.subset.isin(subset_names)]


def _has_several_protocols(results: BenchmarkResults) -> bool:
    return len(results.benchmark.protocols) > 1


def _describe_seeds(results: BenchmarkResults) -> str:
    return SEEDS_CAPTION if results.scores.has_several_seeds else ""


def _format_gars(rates: pd.DataFrame, column: str) -> list[str]:
    """Return a cell for each value of `column`."""
    return [format_seeds(rows, "gar", "gar_low", "gar_high") for _, rows in rates.groupby(column, sort=False)]
