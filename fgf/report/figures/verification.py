"""ROC curves, DET curves and score distributions on one benchmark."""

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, NullFormatter, PercentFormatter
from torch import Tensor

from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.metrics.pairs import GENUINE_PAIR_TYPES, IMPOSTOR_PAIR_TYPES, OVERALL_PROTOCOL
from fgf.metrics.scorers import PairScorer
from fgf.report.errors import UnsupportedPanelError
from fgf.report.figures.style import (
    GRAY,
    MARKERS,
    Figures,
    LegendHandles,
    add_legend,
    assign_model_colors,
    create_figure,
)
from fgf.utils.formatting import format_far

HISTOGRAM_BIN_COUNT = 80
MIN_HISTOGRAM_RANGE = 0.01


def plot_roc_curves(results: BenchmarkResults) -> Figures:
    """Plot every model's GAR against the FAR, in one figure for each protocol."""
    figures = {}
    for protocol in results.scores.roc_protocols:
        protocol_name = results.benchmark.protocols[protocol]
        figure, axes = create_figure(f"Protocol {protocol}: {protocol_name}" if protocol_name else "ROC")
        add_legend(figure, _draw_curves(axes, results, protocol, as_miss_rate=False))
        axes.set(ylabel="Genuine accept rate", ylim=(0, 1.02))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
        figures[f"roc_p{protocol}"] = figure
    return figures


def plot_det_curves(results: BenchmarkResults) -> Figures:
    """Plot the miss rate against the FAR on logarithmic axes. There is no figure if no model has a miss."""
    scores = results.scores
    if OVERALL_PROTOCOL not in scores.roc_protocols:
        raise UnsupportedPanelError("The benchmark lacks genuine or impostor pairs.")
    sampled_curves = [curves[OVERALL_PROTOCOL].sample_log_grid() for curves in scores.roc_curves.values()]
    if all(gars.min() == 1 for _, gars in sampled_curves):
        return {}
    figure, axes = create_figure("DET curve: lower is better")
    handles = _draw_curves(axes, results, OVERALL_PROTOCOL, as_miss_rate=True)
    handles["the verdict's FAR"] = axes.axvline(scores.verdict_far, color=GRAY, lw=0.8, ls=":")
    axes.set(yscale="log", ylabel="Miss rate")
    bottom, top = axes.get_ylim()
    axes.set_ylim(bottom, min(top, 1.05))
    axes.yaxis.set_major_formatter(_create_rate_formatter())
    axes.yaxis.set_minor_formatter(NullFormatter())
    add_legend(figure, handles)
    return {"det": figure}


def plot_score_distributions(results: BenchmarkResults) -> Figures:
    """Plot the genuine and impostor scores of `before` and `after`, for one seed of the primary comparison."""
    seeds = results.primary_comparison.seed_comparisons if results.primary_comparison else ()
    comparison = next((seed for seed in seeds if seed.deployment), None)
    if comparison is None or comparison.deployment is None:
        return {}
    model_names = [*comparison.spec.get_model_names("before"), *comparison.spec.get_model_names("after")]
    scorers = results.scores.scorers
    samples_by_model = {name: _sample_scores(scorers[name]) for name in model_names}
    all_samples = [sample for samples in samples_by_model.values() for sample in samples]
    has_cosine_scores = scorers[model_names[0]].has_cosine_scores
    min_score = min(float(sample.min()) for sample in all_samples)
    max_score = 1 if has_cosine_scores else max(float(sample.max()) for sample in all_samples)
    bin_edges = np.linspace(min(min_score, max_score - MIN_HISTOGRAM_RANGE), max_score, HISTOGRAM_BIN_COUNT + 1)

    figure, axes = create_figure("Scores before and after")
    colors = assign_model_colors(results)
    for name, (genuine_scores, impostor_scores) in samples_by_model.items():
        for sample, line_style in ((genuine_scores, "-"), (impostor_scores, "--")):
            counts, _ = np.histogram(sample.cpu().numpy().clip(bin_edges[0], max_score), bin_edges)
            axes.stairs(counts / len(sample), bin_edges, color=colors[name], ls=line_style, lw=1.2)
    axes.set(yscale="log", xlabel="Cosine" if has_cosine_scores else "Score", ylabel="Share of pairs")
    axes.yaxis.set_major_formatter(_create_rate_formatter())
    handles = {name: Line2D([], [], color=colors[name], lw=5) for name in model_names}
    handles["same person"] = Line2D([], [], color=GRAY)
    handles["different people"] = Line2D([], [], color=GRAY, ls="--")
    handles["deployed threshold"] = axes.axvline(comparison.deployment.threshold, color="black", lw=1, ls=":")
    add_legend(figure, handles)
    return {"scores": figure}


def _draw_curves(axes: Axes, results: BenchmarkResults, protocol: int, as_miss_rate: bool) -> LegendHandles:
    """Draw each model's GAR, or its nonzero miss rate, against a logarithmic FAR axis."""
    handles = {}
    for marker, (name, color) in zip(MARKERS, assign_model_colors(results).items(), strict=False):
        fars, gars = results.scores.roc_curves[name][protocol].sample_log_grid()
        rates = (1 - gars).masked_fill(gars == 1, torch.nan) if as_miss_rate else gars
        (handles[name],) = axes.plot(fars, rates, color=color, lw=1.4, marker=marker, ms=4, markevery=(10, 20))
    axes.set(xscale="log", xlabel="False accept rate")
    preferred_min_far = min(1e-5, results.scores.verdict_far / 3)
    axes.set_xlim(max(float(fars[0]), preferred_min_far), 1)
    axes.xaxis.set_major_formatter(_create_rate_formatter())
    axes.xaxis.set_minor_formatter(NullFormatter())
    axes.grid()
    return handles


def _create_rate_formatter() -> FuncFormatter:
    return FuncFormatter(lambda rate, _: format_far(rate))


def _sample_scores(scorer: PairScorer) -> tuple[Tensor, Tensor]:
    """Return every genuine score, and a sample of the impostor scores."""
    genuine_scores = scorer.select_listed_pairs(GENUINE_PAIR_TYPES[OVERALL_PROTOCOL]).scores
    impostor_scores = scorer.select_listed_pairs(IMPOSTOR_PAIR_TYPES[OVERALL_PROTOCOL]).scores.float()
    if cross_pair_count := scorer.count_cross_pairs():
        cross_sample = scorer.get_cross_pairs(scorer.cross_dtype).sample_scores().float()
        # Subsample the listed impostors at the same rate as the cross pairs.
        stride = max(cross_pair_count // max(len(cross_sample), 1), 1)
        impostor_scores = torch.cat([impostor_scores[::stride], cross_sample])
    return genuine_scores, impostor_scores
