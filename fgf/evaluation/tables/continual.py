"""matrix.csv and continual.csv: the results of learning several sets in sequence."""

import pandas as pd

from fgf.evaluation.continual import AccuracyMatrix
from fgf.metrics.intervals import compute_gar_interval

MATRIX_COLUMNS = ["model", "stage", "learnt", "subset", "far_target", "gar", "gar_low", "gar_high", "benchmark"]
CONTINUAL_COLUMNS = ["model", "quantity", "estimate", "low", "high", "subset", "benchmark"]


def build_matrix_table(matrices: list[AccuracyMatrix]) -> pd.DataFrame:
    """Build the GAR of each stage of each sequence on each column. Joint training has one stage for all sets."""
    rows = []
    for matrix in matrices:
        spec = matrix.verdict.spec
        set_names = ["", "+".join(spec.sequence)] if spec.is_upper_bound else ["", *spec.sequence]  # By stage index.
        for column in matrix.columns:
            scores = column.comparison.scores
            pairs_per_subject = column.count_pairs_per_subject()
            for stage_index, samples in enumerate(column.gars.mean(dim=0)):
                stage = spec.name, stage_index, set_names[stage_index]
                gar_values = float(samples[0]), *compute_gar_interval(samples, pairs_per_subject)
                rows.append((*stage, column.subset, scores.verdict_far, *gar_values, scores.benchmark.name))
    return pd.DataFrame(rows, columns=MATRIX_COLUMNS)


def build_continual_table(matrices: list[AccuracyMatrix]) -> pd.DataFrame:
    """Build a row for each sequence, subset and continual-learning measure."""
    rows = []
    for matrix in matrices:
        for subset, columns in matrix.task_columns.items():
            benchmark_names = "+".join(dict.fromkeys(column.comparison.scores.benchmark.name for column in columns))
            for quantity, contrast in matrix.compute_contrasts(subset).items():
                values = contrast.estimate, *contrast.interval
                rows.append((matrix.verdict.name, quantity, *values, subset, benchmark_names))
    return pd.DataFrame(rows, columns=CONTINUAL_COLUMNS)
