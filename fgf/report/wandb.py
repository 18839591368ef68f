"""Log an evaluation's tables, curves and summary values to W&B."""

from pathlib import Path
from typing import Any

import pandas as pd

from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.results import Evaluation
from fgf.evaluation.scores import BenchmarkScores
from fgf.utils.tracking import format_gar_key, get_benchmark_prefixes

ANONYMOUS_TABLES = (
    *("results", "contrasts", "summary", "differences", "compatibility", "remedies"),
    *("matrix", "continual", "groups", "disparity", "identification", "layers", "sweep"),
)
TABLES_WITH_SUBJECT_NAMES = ("overlap", "subjects", "label_issues")
ROC_POINT_COUNT = 60


def log_evaluation(run: Any, evaluation: Evaluation, report_path: Path | None, upload_faces: bool) -> None:
    """Log to the W&B `run`. Subjects' names and the report at `report_path` are sent only with `upload_faces`."""
    import wandb

    media = {}
    for table_name in (*ANONYMOUS_TABLES, *(TABLES_WITH_SUBJECT_NAMES if upload_faces else ())):
        table = getattr(evaluation, table_name)
        if len(table):
            media[table_name] = wandb.Table(dataframe=table)
    if len(evaluation.layers):
        from fgf.report.figures.layers import plot_layers  # It imports matplotlib, which is slow.
        from fgf.report.figures.style import use_report_style

        with use_report_style():
            media |= {f"figures/{stem}": wandb.Image(figure) for stem, figure in plot_layers(evaluation.layers).items()}
    summary: dict[str, Any] = {}
    if evaluation.verdicts:
        summary.update(verdict=evaluation.verdict, outcome=evaluation.outcome, passed=evaluation.passed)

    for benchmark_name, prefix in get_benchmark_prefixes(list(evaluation.benchmark_results)).items():
        results = evaluation.benchmark_results[benchmark_name]
        for protocol in results.scores.roc_protocols:
            points = wandb.Table(dataframe=_sample_roc_points(results.scores, protocol))
            title = f"ROC on {benchmark_name} {results.benchmark.protocols[protocol]}".strip()
            media[f"{prefix}roc/p{protocol}"] = wandb.plot.line(points, "log10_far", "gar", stroke="model", title=title)
        summary |= _collect_summary_values(results, prefix)
    if upload_faces and report_path:
        media["report"] = wandb.Html(str(report_path), inject=False)
    run.log(media)
    run.summary.update(summary)


def _collect_summary_values(results: BenchmarkResults, prefix: str) -> dict[str, float]:
    """Return each model's GARs on the whole benchmark, and the primary comparison's contrasts, by W&B key."""
    values = {}
    for row in results.results.query("subset == 'all'").dropna(subset="gar").itertuples():
        values[f"{row.model}/{prefix}{format_gar_key('all', row.protocol, row.far_target)}"] = row.gar
    if comparison := results.primary_comparison:
        values |= {prefix + quantity: contrast.estimate for quantity, contrast in comparison.contrasts.items()}
    return values


def _sample_roc_points(scores: BenchmarkScores, protocol: int) -> pd.DataFrame:
    tables = []
    for model_name, curves in scores.roc_curves.items():
        fars, gars = curves[protocol].sample_log_grid(ROC_POINT_COUNT)
        tables.append(pd.DataFrame({"model": model_name, "far": fars, "gar": gars, "log10_far": fars.log10()}))
    return pd.concat(tables)
