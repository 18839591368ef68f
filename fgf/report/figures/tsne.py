"""t-SNE plots of the embeddings of subjects that are in a training set."""

from functools import partial
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from torch.nn.functional import normalize

from fgf.data.cache import Arrays, load_or_build_arrays
from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.metrics.scorers import EmbeddingScorer
from fgf.overlap.membership import Membership
from fgf.report.errors import UnsupportedPanelError
from fgf.report.figures.style import (
    GRAY,
    MAX_TITLE_LENGTH,
    Figures,
    add_legend,
    assign_model_colors,
    create_figure,
    truncate_label,
)
from fgf.utils.filesystem import compute_array_digest

MIN_SUBJECTS = 3
MAX_SUBJECTS = 16
MAX_IMAGES_PER_SUBJECT = 20
MAX_PERPLEXITY = 15


def plot_tsne(results: BenchmarkResults, workspace: Path) -> Figures:
    """Plot the same sample of images for each model. The coordinates are cached in `workspace`."""
    faces = results.benchmark.faces
    set_label, subjects = _sample_subjects(results.membership)
    rows = np.flatnonzero(np.isin(faces.labels, subjects) & (faces.rank_within_identity(0) < MAX_IMAGES_PER_SUBJECT))
    is_impersonator = faces.impersonator_mask[rows]
    subject_labels = faces.labels[rows][~is_impersonator]

    figures = {}
    for index, (name, color) in enumerate(assign_model_colors(results).items(), 1):
        scorer = results.scores.scorers[name]
        assert isinstance(scorer, EmbeddingScorer)
        embeddings = normalize(scorer.embeddings[rows.tolist()].float()).cpu().numpy()
        cache_key = compute_array_digest(embeddings)
        arrays = load_or_build_arrays(workspace, "tsne", cache_key, partial(_fit_tsne, embeddings), always=True)
        subject_points = arrays["points"][~is_impersonator]
        impersonator_points = arrays["points"][is_impersonator]

        figure, axes = create_figure(truncate_label(name, MAX_TITLE_LENGTH), height=3.3)
        for subject in np.unique(subject_labels):
            _draw_lines_to_median(axes, subject_points[subject_labels == subject], color)
        handles = {f"subjects in {set_label}": axes.plot(*subject_points.T, "o", ms=3.5, color=color)[0]}
        if len(impersonator_points):
            handles["their impersonators"] = axes.plot(*impersonator_points.T, "x", ms=4, color=GRAY)[0]
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set(visible=True, color="#cccccc")
        add_legend(figure, handles, min_columns=2)
        figures[f"tsne_{index}"] = figure
    return figures


def _sample_subjects(membership: Membership) -> tuple[str, np.ndarray]:
    """Return the label of the first training set with MIN_SUBJECTS members, and up to MAX_SUBJECTS of them."""
    for label in membership.matches:
        members = membership.get_accepted_mask([label]).nonzero()[:, 0].numpy()
        if len(members) >= MIN_SUBJECTS:
            return label, np.random.default_rng(0).permutation(members)[:MAX_SUBJECTS]
    raise UnsupportedPanelError("It needs three or more subjects who are known to be in a training set.")


def _fit_tsne(embeddings: np.ndarray) -> Arrays:
    from sklearn.manifold import TSNE

    tsne = TSNE(perplexity=min(MAX_PERPLEXITY, len(embeddings) / 4), init="random", random_state=0)
    return {"points": tsne.fit_transform(embeddings)}


def _draw_lines_to_median(axes: Axes, points: np.ndarray, color: str) -> None:
    medians = np.broadcast_to(np.median(points, axis=0), points.shape)
    segments = np.stack([points, medians])  # (2 ends, points, 2 coordinates)
    axes.plot(segments[..., 0], segments[..., 1], color=color, lw=0.5, alpha=0.4)
