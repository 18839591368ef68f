"""results.csv, summary.csv and compatibility.csv: verification rates."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import pandas as pd
from torch import Tensor

from fgf.evaluation.scores import BenchmarkScores
from fgf.evaluation.spec import ComparisonSpec
from fgf.metrics.changes import create_cross_model_scorer
from fgf.metrics.intervals import compute_gar_interval
from fgf.metrics.scorers import PairScorer
from fgf.overlap.membership import Subset

RATE_COLUMNS = ["protocol", "far_target", "gar", "gar_low", "gar_high", "far", "threshold", "genuine", "impostor"]


def build_rates_table(scores: BenchmarkScores, subsets: dict[str, Subset]) -> pd.DataFrame:
    """Build a row for each model, subset and operating point: the columns of results.csv, and `empty_reason`."""
    rows = []
    for (model_name, scorer), (subset_name, subset) in product(scores.scorers.items(), subsets.items()):
        for row in _generate_rate_rows(scores, scorer, subset.mask):
            rows.append({"model": model_name, "subset": subset_name, **row})
    return pd.DataFrame(rows)


def build_summary_table(scores: BenchmarkScores) -> pd.DataFrame:
    """Build a row for each model and protocol, with the EER and any metrics that the benchmark defines."""
    rows = []
    for model_name, curves in scores.roc_curves.items():
        metrics = scores.benchmark.compute_protocol_metrics(scores.scorers[model_name].listed.scores)
        for protocol, curve in curves.items():
            rows.append({"model": model_name, "protocol": protocol, "eer": curve.eer, **metrics})
    return pd.DataFrame(rows)


def build_compatibility_table(scores: BenchmarkScores, specs: list[ComparisonSpec]) -> pd.DataFrame:
    """Build the rates of each fine-tuned model's probes against a gallery from the model that it started from."""
    rows = []
    fine_tunes = [roles for spec in specs if not spec.is_upper_bound for roles in spec.seeds]
    for roles in fine_tunes:
        if not roles.before or not roles.after:
            continue
        if scorer := create_cross_model_scorer(scores.scorers[roles.after], scores.scorers[roles.before]):
            for row in _generate_rate_rows(scores, scorer, scorer.all_subjects_mask):
                rows.append({"model": roles.after, "gallery": roles.before, **row})
    return pd.DataFrame(rows, columns=["model", "gallery", *RATE_COLUMNS])


def _generate_rate_rows(scores: BenchmarkScores, scorer: PairScorer, subject_mask: Tensor) -> Iterator[dict[str, Any]]:
    for protocol in scores.benchmark.protocols:
        rates = scorer.compute_rates(protocol, scores.fars, subject_mask)
        pairs_per_subject = scorer.get_genuine_scores(protocol, subject_mask).count_pairs_per_subject()
        for far, rate in zip(scores.fars, rates, strict=True):
            gar_low, gar_high = compute_gar_interval(rate.gar, pairs_per_subject)
            yield {
                "protocol": protocol,
                "far_target": far,
                "gar": float(rate.gar[0]),
                "gar_low": gar_low,
                "gar_high": gar_high,
                "far": rate.far,
                "threshold": float(rate.threshold[0]),
                "genuine": rate.genuine_count,
                "impostor": rate.impostor_count,
                "empty_reason": rate.empty_reason,
            }
