"""sweep.csv: a row for each configuration of a study, with the mean and standard deviation over its seeds."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.continual import AccuracyMatrix
from fgf.evaluation.inputs import Configuration, ModelInput
from fgf.metrics.changes import compute_group_gar
from fgf.metrics.pairs import OVERALL_PROTOCOL

GAR_PREFIX = "gar/"


def build_sweep_table(
    inputs: list[ModelInput], benchmark_results: Mapping[str, BenchmarkResults], matrices: list[AccuracyMatrix]
) -> pd.DataFrame:
    """Build the table, which is empty unless a study has several seeds or several configurations of one stage."""
    configurations = {one.name: one.configuration for one in inputs if one.configuration}
    configurations = {name: one for name, one in configurations.items() if not one.is_intermediate}
    stage_names = [configuration.options["stage"] for configuration in configurations.values()]
    if len(set(stage_names)) == len(stage_names):
        return pd.DataFrame()
    values = pd.DataFrame(_measure_gars(list(configurations), benchmark_results) | _measure_sequences(matrices))
    groups = values.groupby([configurations[name].name for name in values.index], sort=False)
    statistics = groups.agg(["mean", "std"])
    statistics.columns = [f"{quantity}_{statistic}" for quantity, statistic in statistics.columns]
    options = pd.DataFrame.from_dict({one.name: one.options for one in configurations.values()}, orient="index")
    shown_options = dict.fromkeys(["stage", "strategy", *list_swept_options(list(configurations.values()))])
    table = pd.concat([groups.size().rename("seed_count"), options[list(shown_options)], statistics], axis=1)
    return table.rename_axis("model").reset_index()


def list_swept_options(configurations: list[Configuration]) -> list[str]:
    """Return the options that have different values among configurations of the same stage."""
    values: dict[tuple[str, str], set[str]] = defaultdict(set)
    for configuration in configurations:
        for option, value in configuration.options.items():
            values[configuration.options["stage"], option].add(str(value))
    return list(dict.fromkeys(option for (_, option), option_values in values.items() if len(option_values) > 1))


def _measure_gars(model_names: list[str], benchmark_results: Mapping[str, BenchmarkResults]) -> dict[str, Any]:
    """Return each model's GAR at the verdict FAR, on each benchmark and on each of its groups of subjects."""
    columns = {}
    for benchmark_name, results in benchmark_results.items():
        comparison = results.primary_comparison
        group_masks = comparison.subject_groups.masks if comparison else {}
        masks = {"all": None} | {group: mask for group, mask in group_masks.items() if mask.any() and not mask.all()}
        for group, mask in masks.items():
            point = OVERALL_PROTOCOL, results.scores.verdict_far
            gars = {name: compute_group_gar(results.scores.scorers[name], *point, mask)[0] for name in model_names}
            columns[f"{GAR_PREFIX}{benchmark_name}/{group}"] = {name: float(gar) for name, gar in gars.items()}
    return columns


def _measure_sequences(matrices: list[AccuracyMatrix]) -> dict[str, Any]:
    columns: dict[str, dict[str, float]] = defaultdict(dict)
    for matrix in matrices:
        for subset in matrix.task_columns:
            for seed_index, roles in enumerate(matrix.verdict.spec.seeds):
                for quantity, contrast in matrix.compute_contrasts(subset, seed_index).items():
                    columns[f"{quantity}/{subset}"][roles.evaluated_model] = contrast.estimate
    return columns
