"""The GAR during training, from the metrics that a study's stages logged."""

import json
from pathlib import Path

import pandas as pd
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from fgf.data.benchmark import Benchmark
from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.inputs import ModelInput, WeightsFileInput
from fgf.evaluation.spec import ModelRoles
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.report.errors import UnsupportedPanelError
from fgf.report.figures.style import GRAY, Figures, add_legend, assign_model_colors, create_figure
from fgf.utils.formatting import format_far
from fgf.utils.tracking import CURVES_FILE, METRICS_FILE, STEP_KEY, format_gar_key

# The (legend label, line style) of each subset, by which training sets' members are known.
CURVES_WITH_OLD_SET = {
    "old_only": ("old people", "-"),
    "new_only": ("new people", "--"),
    "unseen": ("unseen people", ":"),
}
CURVES_WITH_NEW_SET = {"not_new": ("other people", "-"), "new": ("new people", "--"), "all": ("everyone", ":")}
CURVES_WITHOUT_SETS = {"all": ("everyone", "-")}


def plot_forgetting_curve(results: BenchmarkResults, inputs: list[ModelInput]) -> Figures:
    """Plot each subset's GAR by training step, for `before` and `after` of the primary comparison's first seed."""
    far = results.scores.verdict_far
    roles = results.primary_comparison.spec.first_seed if results.primary_comparison else ModelRoles()
    logs = _read_stage_logs([roles.before, roles.after], inputs, results.benchmark)
    after_log = logs.get(roles.after or "")
    if after_log is None or format_gar_key("all", OVERALL_PROTOCOL, far) not in after_log:
        raise UnsupportedPanelError("It needs a fine-tune that was verified on this benchmark while it trained.")
    curves = CURVES_WITHOUT_SETS
    if format_gar_key("old_only", OVERALL_PROTOCOL, far) in after_log:
        curves = CURVES_WITH_OLD_SET
    elif format_gar_key("new", OVERALL_PROTOCOL, far) in after_log:
        curves = CURVES_WITH_NEW_SET

    figure, axes = create_figure("GAR during training")
    colors = assign_model_colors(results)
    handles = {}
    for subset, (label, line_style) in curves.items():
        key = format_gar_key(subset, OVERALL_PROTOCOL, far)
        for name, log in logs.items():
            if key in log:
                axes.plot(log[key].dropna(), line_style, color=colors[name], marker=".")
                handles[label] = Line2D([], [], ls=line_style, color=GRAY)
    axes.axvline(after_log.index[0], color=GRAY, lw=0.8)  # The start of the fine-tune.
    axes.set(xlabel="Training step", ylabel=f"GAR at {format_far(far)} FAR")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.grid(axis="y")
    add_legend(figure, handles | {name: Line2D([], [], color=colors[name], lw=5) for name in logs})
    return {"forgetting_curve": figure}


def _read_stage_logs(
    model_names: list[str | None], inputs: list[ModelInput], benchmark: Benchmark
) -> dict[str, pd.DataFrame]:
    """Return the GAR log of each named model that is a stage and was verified on `benchmark`."""
    stage_directories = {
        model_input.name: model_input.stage_directory
        for model_input in inputs
        if isinstance(model_input, WeightsFileInput) and model_input.stage_directory
    }
    logs = {
        name: _read_gar_log(stage_directories[name], benchmark) for name in model_names if name in stage_directories
    }
    return {name: log for name, log in logs.items() if len(log.columns)}


def _read_gar_log(stage_directory: Path, benchmark: Benchmark) -> pd.DataFrame:
    """Return the stage's GARs on `benchmark` by step, without the benchmark's key prefix. It may have no columns."""
    curves_path = stage_directory / CURVES_FILE
    metrics_path = stage_directory / METRICS_FILE
    if not curves_path.exists() or not metrics_path.exists():
        return pd.DataFrame()
    prefix = json.loads(curves_path.read_bytes()).get(benchmark.digest)
    if prefix is None:
        return pd.DataFrame()
    log = pd.read_csv(metrics_path, index_col=STEP_KEY)
    gar_keys = [key for key in log if key.startswith(f"{prefix}gar/")]
    return log[gar_keys].rename(columns=lambda key: key.removeprefix(prefix))
