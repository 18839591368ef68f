"""Tables of contrasts between models: by benchmark, by remedy and by quantity."""

from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.ratios import GATED_RATIO_NAMES, RATIOS
from fgf.evaluation.remedies import compute_gain, get_worst_error_ratio
from fgf.evaluation.results import Evaluation
from fgf.evaluation.tables.remedies import has_fractions
from fgf.evaluation.verdict_text.table import format_error_ratio
from fgf.metrics.contrasts import Contrast, RatioContrast
from fgf.report.tables.table import ReportTable
from fgf.report.tables.verification import describe_verdict_metric
from fgf.utils.formatting import format_far, format_percent


def format_benchmarks_table(evaluation: Evaluation) -> ReportTable:
    """Format each fine-tune's GARs and error ratios on each benchmark that is large enough for the verdict FAR."""
    rows = []
    for verdict in evaluation.verdicts:
        for benchmark_name, comparison in verdict.comparisons.items():
            if comparison.deployment is None:
                continue
            row = [verdict.name, benchmark_name, format_far(comparison.scores.verdict_far)]
            miss_ratio = comparison.deciding_ratios["miss_ratio"]
            row += [format_percent(1 - miss_ratio.before_rate), format_percent(1 - miss_ratio.after_rate)]
            row += [_format_contrast(comparison.deciding_ratios.get(quantity)) for quantity in RATIOS]
            rows.append(row)
    caption = (
        "Every fine-tune on every benchmark, on the subjects outside the fine-tune. GAR is in %, at that FAR. "
        "The ratios are after over before, so below 1 is better."
    )
    header = ["Model", "Benchmark", "FAR", "GAR before", "GAR after"]
    header += [ratio.column_header for ratio in RATIOS.values()]
    return ReportTable("benchmarks", caption, header, rows)


def format_remedies_table(evaluation: Evaluation) -> ReportTable:
    """Format remedies.csv, with the columns that determine its order."""
    verdicts = {verdict.name: verdict for verdict in evaluation.verdicts}
    is_ranked_by_fractions = has_fractions(evaluation.remedies)
    rows = []
    for rank, remedy in enumerate(evaluation.remedies.itertuples(), 1):
        if is_ranked_by_fractions:
            cells = [
                format_percent(remedy.kept, remedy.kept_low, remedy.kept_high, digits=0),
                format_percent(remedy.learned, remedy.learned_low, remedy.learned_high, digits=0),
                format_percent(remedy.forgotten, sign="+"),
                format_percent(remedy.change_all, sign="+"),
            ]
        else:
            verdict = verdicts[remedy.model]
            cells = [
                _format_contrast(compute_gain(verdict)),
                *(_format_contrast(get_worst_error_ratio(verdict, quantity)) for quantity in GATED_RATIO_NAMES),
                "yes" if remedy.keeps else "no",
            ]
        label = f"{rank}. {remedy.model} (upper bound)" if remedy.upper_bound else f"{rank}. {remedy.model}"
        rows.append([label, *cells, "yes" if remedy.old_images else "no", f"{remedy.seconds:,.0f}"])
    if is_ranked_by_fractions:
        header = ["Kept %", "Learned %", "Forgotten", "Overall change"]
        caption = (
            "Remedies, best first by the lesser of two shares: of the acquired advantage that is kept, and of the "
            "best plain fine-tune's gain on the new people."
        )
    else:
        ratio_headers = [RATIOS[quantity].column_header for quantity in GATED_RATIO_NAMES]
        header = ["Gain, points", *ratio_headers, "Keeps the rest"]
        caption = (
            "Remedies, best first by their gain on the new faces, among those that are not worse on the other faces. "
            "Misses and false accepts are on those others, as multiples of the old model's."
        )
    return ReportTable("remedies", caption, ["Model", *header, "Old images", "Seconds"], rows)


def format_contrasts_table(results: BenchmarkResults) -> ReportTable:
    """Format each comparison's GAR differences at the verdict FAR. The ratios are in the benchmarks table."""
    all_quantities = dict.fromkeys(quantity for comparison in results.comparisons for quantity in comparison.contrasts)
    quantities = [quantity for quantity in all_quantities if "_ratio" not in quantity]
    rows = []
    for comparison in results.comparisons:
        cells = [_format_contrast(comparison.contrasts.get(quantity)) for quantity in quantities]
        rows.append([comparison.name, *cells])
    caption = f"Contrasts in points of {describe_verdict_metric(results)}, with 95% intervals."
    return ReportTable("contrasts", caption, ["Model", *quantities], rows)


def _format_contrast(contrast: Contrast | None) -> str:
    if contrast is None:
        return "-"
    if isinstance(contrast, RatioContrast):
        return format_error_ratio(contrast)
    return format_percent(contrast.estimate, *contrast.interval, sign="+")
