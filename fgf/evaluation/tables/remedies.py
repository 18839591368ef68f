"""remedies.csv: fine-tunes, ranked by their gain and their retention."""

import math
from typing import Any

import pandas as pd

from fgf.evaluation.ratios import GATED_RATIO_NAMES
from fgf.evaluation.remedies import (
    compute_gain,
    get_retention_comparisons,
    get_target_benchmark,
    get_worst_error_ratio,
)
from fgf.evaluation.verdict import Verdict
from fgf.metrics.contrasts import Contrast
from fgf.metrics.intervals import compute_percentile_interval

MIN_DENOMINATOR = 1e-9


def build_remedies_table(verdicts: list[Verdict]) -> pd.DataFrame:
    """Build a row for each fine-tune, best first. The table is empty for fewer than two fine-tunes.

    With a control, the rank is by the lesser of `kept` (retained / acquired) and `learned` (the gain, over the best
    plain fine-tune's). Without one, the fine-tunes that are not worse on the retention benchmarks come first, by
    descending gain. The others follow, by ascending miss ratio.
    """
    verdicts = [verdict for verdict in verdicts if any(roles.is_fine_tune for roles in verdict.spec.seeds)]
    if len(verdicts) < 2:
        return pd.DataFrame()
    plain_gains = [compute_gain(verdict) for verdict in verdicts if verdict.spec.is_plain_fine_tune]
    best_plain_gain = max(plain_gains, key=lambda gain: gain.estimate, default=None)
    table = pd.DataFrame([_build_row(verdict, best_plain_gain) for verdict in verdicts])
    if has_fractions(table):
        table["rank_score"] = table[["kept", "learned"]].min(axis=1)
        sort_columns = ["rank_score", "change_all"]
    else:
        table["rank_score"] = table.gain.where(table.keeps, -table.miss_ratio)
        sort_columns = ["keeps", "rank_score"]
    return table.sort_values(sort_columns, ascending=False).drop(columns="rank_score")


def has_fractions(table: pd.DataFrame) -> bool:
    """Return whether every row of a remedies table has `kept` and `learned`, which then determine the rank."""
    return bool(table.kept.notna().all() and table.learned.notna().all())


def _build_row(verdict: Verdict, best_plain_gain: Contrast | None) -> dict[str, Any]:
    target = get_target_benchmark(verdict)
    target_contrasts = verdict.comparisons[target].contrasts
    retention_comparisons = get_retention_comparisons(verdict)
    forgetting_contrasts = next(
        (comparison.contrasts for comparison in retention_comparisons if "forgotten" in comparison.contrasts),
        target_contrasts,
    )
    has_regression = any(
        comparison.is_worse or comparison.get_finding("change_old") == "negative"
        for comparison in retention_comparisons
    )
    gain = compute_gain(verdict)
    return {
        "model": verdict.name,
        "upper_bound": verdict.spec.is_upper_bound,
        "old_images": verdict.spec.uses_old_images,
        **_compute_fraction("kept", forgetting_contrasts.get("retained"), forgetting_contrasts.get("acquired")),
        **_compute_fraction("learned", gain, best_plain_gain),
        "forgotten": _get_estimate(forgetting_contrasts.get("forgotten")),
        "change_new": _get_estimate(target_contrasts.get("change_new")),
        "change_all": target_contrasts["change_all"].estimate,
        "seconds": verdict.spec.training_seconds,
        "gain": gain.estimate,
        **{name: _get_estimate(get_worst_error_ratio(verdict, name)) for name in GATED_RATIO_NAMES},
        "keeps": not has_regression,
        "benchmark": target,
    }


def _get_estimate(contrast: Contrast | None) -> float:
    return contrast.estimate if contrast else math.nan


def _compute_fraction(column: str, numerator: Contrast | None, denominator: Contrast | None) -> dict[str, float]:
    """Return numerator / denominator and its interval, by column name.

    All are NaN unless the denominator's finding is "positive", because the fraction is otherwise unbounded.
    """
    estimate = low = high = math.nan
    if numerator and denominator and denominator.finding == "positive":
        samples = numerator.bootstrap_samples / denominator.bootstrap_samples.clamp(min=MIN_DENOMINATOR)
        estimate = float(samples[0])
        low, high = compute_percentile_interval(samples)
    return {column: estimate, f"{column}_low": low, f"{column}_high": high}
