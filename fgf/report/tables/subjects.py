"""Tables of the benchmark's subjects and images."""

import pandas as pd

from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.label_issues import MAX_PICTURED_ISSUES
from fgf.report.tables.table import ReportTable
from fgf.utils.formatting import format_percent

MAX_ROWS = 10
MAX_MODELS_NAMED = 5


def format_overlap_table(results: BenchmarkResults) -> ReportTable:
    """Format each subset's size and, for a training set, its matches under review and the models trained on it."""
    rows = []
    for name, subset in results.subsets.items():
        review_cell = ""
        models_cell = ""
        if name in results.membership.matches:
            review_cell = f"{int(results.membership.get_review_mask([name]).sum()):,}"
            configuration_names = results.scores.configuration_names.items()
            models = list({label: None for model, label in configuration_names if results.is_trained_on(model, name)})
            models_cell = ", ".join(models) if len(models) <= MAX_MODELS_NAMED else f"{len(models)} models"
        rows.append([name, f"{int(subset.mask.sum()):,}", review_cell, models_cell])
    caption = "Benchmark subjects in each training set and intersection."
    return ReportTable("overlap", caption, ["Subset", "Subjects", "Under review", "Trained on it"], rows)


def format_review_table(results: BenchmarkResults) -> ReportTable:
    """Format the rows of overlap.csv whose status is "review"."""
    rows = results.overlap.query("status == 'review'")[["subject", "set", "match", "how"]].to_numpy().tolist()
    caption = "Matches under review. They count in no group until you settle them."
    return ReportTable("review", caption, ["Subject", "Set", "Match", "Why"], rows)


def format_detections_table(results: BenchmarkResults) -> ReportTable:
    """Format the first MAX_ROWS face detection problems."""
    rows = results.detections.sort_values("problem", kind="stable").head(MAX_ROWS).to_numpy().tolist()
    caption = f"The first of {len(results.detections):,}. detections.csv lists them all."
    return ReportTable("detections", caption, ["Photograph", "The detector found"], rows)


def format_label_issues_table(issues: pd.DataFrame, name: str) -> ReportTable:
    """Format the findings of a label audit that its picture shows, in the same order."""
    rows = [
        [row.path or "All of the subject's", row.subject, row.other_subject, str(row.score)]
        for row in issues.head(MAX_PICTURED_ISSUES).itertuples()
    ]
    caption = f"The pictured findings, in order. label_issues.csv lists all {len(issues):,}."
    return ReportTable(name, caption, ["Image", "Filed under", "Resembles", "Score"], rows)


def format_worst_subjects_table(results: BenchmarkResults) -> ReportTable:
    """Format the MAX_ROWS subjects that lost the most genuine pairs in the primary comparison, which must exist."""
    assert results.primary_comparison
    model_name = results.primary_comparison.name
    subjects = results.subjects
    worst_subjects = subjects[(subjects.model == model_name) & (subjects.change < 0)].head(MAX_ROWS)
    rows = [
        [row.subject, row.group, str(row.genuine), format_percent(row.gar_before), format_percent(row.gar_after)]
        for row in worst_subjects.itertuples()
    ]
    caption = f"The subjects who lost most genuine pairs under {model_name}. One subject's rate is noisy."
    header = ["Subject", "Group", "Genuine pairs", "GAR before", "GAR after"]
    return ReportTable("forgotten_most", caption, header, rows)
