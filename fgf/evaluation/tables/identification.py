"""identification.csv: 1:N search results."""

import pandas as pd

from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.scores import BenchmarkScores
from fgf.evaluation.tables.contrasts import get_contrast_values
from fgf.metrics.intervals import compute_gar_interval

COLUMNS = [
    *("model", "gallery", "measure", "at", "estimate", "low", "high"),
    *("change", "change_low", "change_high", "finding", "probes", "enrolled"),
]


def build_identification_table(scores: BenchmarkScores, comparisons: list[BenchmarkComparison]) -> pd.DataFrame:
    """Build a row for each model, gallery and measure. A fine-tuned model also searches the gallery of its `before`."""
    identification = scores.identification
    if identification is None:
        return pd.DataFrame(columns=COLUMNS)
    comparisons_by_model = {seed.name: seed for comparison in comparisons for seed in comparison.seed_comparisons}
    rows = []
    for model_name in scores.scorers:
        comparison = comparisons_by_model.get(model_name)
        old_galleries = comparison.spec.get_model_names("before") if comparison else []
        for gallery_name in dict.fromkeys([model_name, *old_galleries]):
            for measure, samples in identification.compute_measures(model_name, gallery_name).items():
                change = None
                if comparison:
                    change = comparison.compute_identification_change(measure, gallery_name != model_name)
                row = [model_name, gallery_name, *measure, float(samples[0])]
                row += compute_gar_interval(samples, identification.probes_per_subject)
                row += get_contrast_values(change)
                rows.append([*row, identification.probe_count, identification.enrolled_count])
    return pd.DataFrame(rows, columns=COLUMNS)
