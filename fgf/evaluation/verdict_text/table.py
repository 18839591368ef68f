"""The verdict's table: one row for each check."""

import math
from typing import NamedTuple

from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.gate import Check
from fgf.evaluation.verdict import Verdict
from fgf.metrics.contrasts import RatioContrast
from fgf.metrics.noninferiority import Outcome
from fgf.utils.formatting import format_far_exponent, format_rate, format_ratio

HEADER = ("Benchmark (subjects)", "Measure", "Before", "After", "Ratio [95% CI]", "Finding")
NUMERIC_COLUMNS = (2, 3)
TARGET_FAR_FRACTION = 0.95  # Below this fraction of the target, a ratio is visibly not After over Before.
MAX_GROUP_ROWS = 3  # For each benchmark. groups.csv has the others.


class VerdictRow(NamedTuple):
    """The cells under HEADER, and how to highlight them: "worse", "better" or ""."""

    cells: tuple[str, ...]
    style: str


def build_rows(verdict: Verdict) -> list[VerdictRow]:
    """Return the rows of every benchmark, beginning with the one that sets the threshold."""
    rows = []
    for name in _order_benchmarks(verdict):
        comparison = verdict.comparisons[name]
        checks = verdict.checks[name]
        group_checks = sorted((check for check in checks if check.group), key=lambda check: -check.ratio.interval[0])
        hidden_checks = set(map(id, group_checks[MAX_GROUP_ROWS:]))
        label = _format_benchmark_label(name, comparison)
        for check in checks:
            if id(check) not in hidden_checks:
                rows.append(_build_row(label, check, comparison, verdict.outcome))
                label = ""
    return rows


def format_new_threshold(verdict: Verdict) -> list[str]:
    """Return a paragraph with the new model's threshold and each benchmark's rates at it, if the model may be deployed.

    Pooled seeds have a threshold each, so they get none.
    """
    deployment = verdict.deployment
    has_more_misses = any(
        check.is_gated and check.outcome == "fail" and check.quantity == "miss_ratio"
        for checks in verdict.checks.values()
        for check in checks
    )
    if not deployment or has_more_misses or verdict.spec.is_pooled or verdict.is_identical:
        return []
    rates = []
    for name in _order_benchmarks(verdict):
        comparison = verdict.comparisons[name]
        is_real = name in verdict.benchmark_outcomes
        if is_real and comparison.deployment and not math.isnan(comparison.rates_at_new_threshold[0]):
            miss_rate, false_accept_rate = map(format_rate, comparison.rates_at_new_threshold)
            rates.append(f"{miss_rate} and {false_accept_rate} on {name}")
    threshold = format_threshold(deployment.new_threshold, verdict.comparisons[deployment.benchmark_name])
    target = f"FAR {format_far_exponent(deployment.far)} on {deployment.benchmark_name}"
    sentence = f"Threshold for {verdict.name}: {threshold}, for {target}."
    return [f"{sentence} At it, misses and false accepts are {'; '.join(rates)}." if rates else sentence]


def format_threshold(threshold: float, comparison: BenchmarkComparison) -> str:
    """Format a threshold in the user's unit, which for a file of distances is a distance."""
    value = -threshold if comparison.scores.has_distances else threshold
    return f"{value:.3f}" if abs(value) >= 0.01 else f"{value:.3g}"


def format_error_ratio(ratio: RatioContrast) -> str:
    """Format a ratio with its interval, or the error counts if they are too few for a ratio."""
    if ratio.decline_reason:
        return "-"
    if ratio.has_few_errors:
        return f"{ratio.before_count:,.0f} to {ratio.after_count:,.0f} of {ratio.pair_count:,.0f}"
    denominator = " of target" if ratio.before_rate < TARGET_FAR_FRACTION * ratio.target_far else ""
    return format_ratio(ratio.estimate, *ratio.interval) + denominator


def _order_benchmarks(verdict: Verdict) -> list[str]:
    first_name = verdict.deployment and verdict.deployment.benchmark_name
    return sorted(verdict.comparisons, key=lambda name: name != first_name)


def _format_benchmark_label(name: str, comparison: BenchmarkComparison) -> str:
    if not comparison.scores.benchmark.has_subjects:
        return name
    if comparison.is_fully_trained_on:
        name += ", trained"
    elif comparison.deciding_mask is not None:
        name += ", untrained"
    return f"{name} ({comparison.deciding_subject_count:,})"


def _build_row(label: str, check: Check, comparison: BenchmarkComparison, outcome: Outcome) -> VerdictRow:
    ratio = check.ratio
    threshold = format_threshold(comparison.deployment.threshold, comparison) if comparison.deployment else ""
    measures = {
        "miss_ratio": f"Misses at FAR {format_far_exponent(comparison.scores.verdict_far)}",
        "deployed_miss_ratio": f"Misses at {threshold}",
        "false_accept_ratio": f"False accepts at {threshold}",
        "gallery_miss_ratio": "Misses, old gallery",
    }
    measure = measures[check.quantity]
    if check.group:
        measure = f"{measure.partition(' at ')[0]}, {check.group}"
    rates = ("-", "-") if ratio.decline_reason else (format_rate(ratio.before_rate), format_rate(ratio.after_rate))
    finding = _format_finding(check, comparison)
    if comparison.scores.benchmark.is_simulated:
        finding = "simulated, so no evidence"
    style = finding if finding in ("worse", "better") else ""
    if finding in ("worse", "undecided") and not check.is_gated and outcome != "fail":
        finding += ", not gated"
    return VerdictRow((label, measure, *rates, format_error_ratio(ratio), finding), style)


def _format_finding(check: Check, comparison: BenchmarkComparison) -> str:
    finding = check.ratio.finding
    if comparison.is_identical:
        return "identical"
    if check.outcome == "pass":
        return {"better": "better", "worse": "worse, tolerated"}.get(finding, "within tolerance")
    if not check.is_gated and finding == "declined":
        return "not comparable"
    return "worse" if check.outcome == "fail" else "undecided"
