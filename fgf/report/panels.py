"""The report's panels, in order. Each builder returns its panel, or raises UnsupportedPanelError."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from fgf.data.face_set import UnreadableImageError
from fgf.evaluation.benchmark_audit import BenchmarkAudit
from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.inputs import ModelInput
from fgf.evaluation.label_issues import TrainingAudit
from fgf.evaluation.layers import describe_layers
from fgf.evaluation.results import Evaluation
from fgf.report.errors import UnsupportedPanelError
from fgf.report.figures.contrasts import plot_contrasts, plot_error_ratios, plot_remedies
from fgf.report.figures.forgetting_curve import plot_forgetting_curve
from fgf.report.figures.layers import plot_layers
from fgf.report.figures.protocols import plot_cmc_curves, plot_group_miss_rates, plot_sequences
from fgf.report.figures.style import Figures
from fgf.report.figures.sweep import plot_sweep
from fgf.report.figures.tsne import plot_tsne
from fgf.report.figures.verification import plot_det_curves, plot_roc_curves, plot_score_distributions
from fgf.report.hard_pairs import ImagePair, encode_data_url, encode_image_url, find_hard_pairs
from fgf.report.tables import contrasts, protocols, subjects, verification
from fgf.report.tables.layers import format_layers_table
from fgf.report.tables.sweep import format_sweep_table
from fgf.report.tables.table import ReportTable
from fgf.utils.formatting import format_far
from fgf.utils.tracking import OCCLUSION_SAMPLES_FILE

FACES_HIDDEN_REASON = "faces=false keeps faces and names out of this report."
NO_IMAGES_REASON = "The benchmark's pairs are not of single images."
LABEL_ISSUES_LEGEND = (
    "Each row shows the image in question, then the subject that it is filed under, and then the one that it resembles."
)
NO_FINE_TUNE_REASON = "It needs before and after."


@dataclass
class Panel:
    """The content under one heading of the report."""

    text: str = ""
    figures: Figures = field(default_factory=dict)
    tables: list[ReportTable] = field(default_factory=list)
    pairs: list[ImagePair] = field(default_factory=list)
    picture_urls: list[str] = field(default_factory=list)  # Data URLs of pictures of faces.
    figure_urls: dict[str, str] = field(default_factory=dict)  # The rendered figures' data URLs, by alt text.


type PanelBuilders = dict[str, Callable[[], Panel]]  # By heading.


def list_overview_panels(evaluation: Evaluation, show_faces: bool) -> PanelBuilders:
    """Return the builders of the panels that span all benchmarks."""
    builders: PanelBuilders = {
        "Benchmarks side by side": partial(_build_benchmarks_panel, evaluation),
        "Remedies": partial(_build_remedies_panel, evaluation),
    }
    if len(evaluation.sweep):
        builders["Sweep"] = partial(_build_sweep_panel, evaluation)
    if len(evaluation.layers):
        builders["Layers"] = partial(_build_layers_panel, evaluation)
    suite_table = verification.format_suite_table(evaluation)
    if suite_table.rows:
        builders["Ten-fold accuracy"] = partial(Panel, tables=[suite_table])
    if len(evaluation.continual):
        builders["Sets learnt in turn"] = partial(_build_sequence_panel, evaluation)
    for index, (name, audit) in enumerate(evaluation.training_audits.items()):
        builders[f"Label issues in the training set {name}"] = partial(
            _build_training_audit_panel, audit, index, show_faces
        )
    directories = [getattr(model_input, "stage_directory", None) for model_input in evaluation.inputs]
    sample_files = [file for directory in directories if directory for file in directory.glob(OCCLUSION_SAMPLES_FILE)]
    if sample_files:
        builders["Simulated occlusions"] = partial(_build_occlusions_panel, sample_files, show_faces)
    return builders


def list_benchmark_panels(evaluation: Evaluation, results: BenchmarkResults, show_faces: bool) -> PanelBuilders:
    """Return the builders of one benchmark's panels. `show_faces` allows subjects' images and names."""
    builders: PanelBuilders = {"Changes": partial(_build_contrasts_panel, results)}
    if results.scores.breakdowns:
        builders["Conditions and groups"] = partial(_build_groups_panel, results)
    if results.label_audit:
        builders["Label issues"] = partial(_build_benchmark_audit_panel, results.label_audit, show_faces)
    builders["Verification"] = partial(_build_verification_panel, results)
    if results.scores.identification:
        builders["Identification"] = partial(_build_identification_panel, results)
    builders["Overlap"] = partial(_build_overlap_panel, results, show_faces)
    builders["Embeddings under t-SNE"] = partial(_build_tsne_panel, results, evaluation.workspace)
    build_hard_pairs_panel = partial(_build_hard_pairs_panel, results, show_faces)
    builders["Genuine pairs that every model rejects"] = partial(build_hard_pairs_panel, genuine=True)
    if results.benchmark.faces.impersonator_mask.any():
        builders["Impersonators that every model accepts"] = partial(build_hard_pairs_panel, genuine=False)
    builders["People forgotten most"] = partial(_build_worst_subjects_panel, results, show_faces)
    builders["Forgetting curve"] = partial(_build_forgetting_curve_panel, results, evaluation.inputs)
    builders["Backward compatibility"] = partial(_build_compatibility_panel, results)
    if len(results.detections):
        builders["Photographs that gave the detector trouble"] = partial(_build_detections_panel, results, show_faces)
    return builders


def _require_condition(condition: object, reason: str) -> None:
    if not condition:
        raise UnsupportedPanelError(reason)


def _build_benchmarks_panel(evaluation: Evaluation) -> Panel:
    table = contrasts.format_benchmarks_table(evaluation)
    _require_condition(table.rows, NO_FINE_TUNE_REASON)
    return Panel(figures=plot_error_ratios(evaluation), tables=[table])


def _build_remedies_panel(evaluation: Evaluation) -> Panel:
    _require_condition(len(evaluation.remedies), "It needs two or more fine-tunes.")
    text = "Up and to the right is better."
    return Panel(text, plot_remedies(evaluation), [contrasts.format_remedies_table(evaluation)])


def _build_sweep_panel(evaluation: Evaluation) -> Panel:
    return Panel(figures=plot_sweep(evaluation.sweep), tables=[format_sweep_table(evaluation.sweep)])


def _build_layers_panel(evaluation: Evaluation) -> Panel:
    table = evaluation.layers
    return Panel(" ".join(describe_layers(table)), plot_layers(table), [format_layers_table(table)])


def _build_sequence_panel(evaluation: Evaluation) -> Panel:
    return Panel(figures=plot_sequences(evaluation), tables=[protocols.format_continual_table(evaluation)])


def _build_training_audit_panel(audit: TrainingAudit, index: int, show_faces: bool) -> Panel:
    _require_condition(show_faces, FACES_HIDDEN_REASON)
    table = subjects.format_label_issues_table(audit.table, f"training_label_issues_{index + 1}")
    picture_urls = [encode_data_url(audit.picture_file.read_bytes(), "jpeg")]
    return Panel(LABEL_ISSUES_LEGEND, tables=[table], picture_urls=picture_urls)


def _build_benchmark_audit_panel(audit: BenchmarkAudit, show_faces: bool) -> Panel:
    _require_condition(show_faces, FACES_HIDDEN_REASON)
    table = subjects.format_label_issues_table(audit.issues.table, "label_issues")
    try:
        picture_urls = [encode_image_url(audit.issues.draw_picture())]
    except UnreadableImageError:  # Only embeddings were given.
        return Panel(audit.note, tables=[table])
    return Panel(f"{audit.note} {LABEL_ISSUES_LEGEND}", tables=[table], picture_urls=picture_urls)


def _build_occlusions_panel(sample_files: list[Path], show_faces: bool) -> Panel:
    _require_condition(show_faces, FACES_HIDDEN_REASON)
    picture_urls = dict.fromkeys(encode_data_url(file.read_bytes(), "jpeg") for file in sample_files)
    text = "Samples of the training images. A gain on simulated occlusions is no evidence of a gain on real ones."
    return Panel(text, picture_urls=list(picture_urls))


def _build_contrasts_panel(results: BenchmarkResults) -> Panel:
    comparison = results.primary_comparison
    _require_condition(comparison and comparison.contrasts, "It needs two of before, after and control.")
    return Panel(figures=plot_contrasts(results), tables=[contrasts.format_contrasts_table(results)])


def _build_groups_panel(results: BenchmarkResults) -> Panel:
    tables = [*protocols.format_group_tables(results), protocols.format_disparity_table(results)]
    return Panel(figures=plot_group_miss_rates(results), tables=tables)


def _build_verification_panel(results: BenchmarkResults) -> Panel:
    figures = plot_det_curves(results) | plot_score_distributions(results) | plot_roc_curves(results)
    tables = [verification.format_protocol_table(results), verification.format_summary_table(results)]
    return Panel(figures=figures, tables=tables)


def _build_identification_panel(results: BenchmarkResults) -> Panel:
    return Panel(figures=plot_cmc_curves(results), tables=[protocols.format_identification_table(results)])


def _build_overlap_panel(results: BenchmarkResults, show_faces: bool) -> Panel:
    matched_mask = results.membership.get_matched_mask(results.membership.matches)
    _require_condition(matched_mask.any(), "No subject is known to be in a training set.")
    tables = [
        subjects.format_overlap_table(results),
        verification.format_subset_table(results),
        verification.format_raw_gains_table(results),
    ]
    if show_faces:
        tables.append(subjects.format_review_table(results))
    return Panel("Compare models within a column, because subsets differ in difficulty.", tables=tables)


def _build_tsne_panel(results: BenchmarkResults, workspace: Path) -> Panel:
    _require_condition(results.benchmark.rows_are_images, NO_IMAGES_REASON)
    text = "Lines join each subject's own images. Distances between clusters mean nothing."
    return Panel(text, plot_tsne(results, workspace))


def _build_hard_pairs_panel(results: BenchmarkResults, show_faces: bool, genuine: bool) -> Panel:
    _require_condition(show_faces, FACES_HIDDEN_REASON)
    _require_condition(results.benchmark.rows_are_images, NO_IMAGES_REASON)
    pair_count, pairs = find_hard_pairs(results.scores, genuine)
    far = format_far(results.scores.verdict_far)
    text = f"There are {pair_count:,} such pairs, with each model at its threshold for {far} FAR."
    if pairs:
        text += " These are the worst, one for each subject."
    return Panel(text, pairs=pairs)


def _build_worst_subjects_panel(results: BenchmarkResults, show_faces: bool) -> Panel:
    _require_condition(show_faces, FACES_HIDDEN_REASON)
    _require_condition(len(results.subjects), NO_FINE_TUNE_REASON)
    table = subjects.format_worst_subjects_table(results)
    _require_condition(table.rows, "No subject lost a genuine pair.")
    return Panel(tables=[table])


def _build_forgetting_curve_panel(results: BenchmarkResults, inputs: list[ModelInput]) -> Panel:
    return Panel(figures=plot_forgetting_curve(results, inputs))


def _build_compatibility_panel(results: BenchmarkResults) -> Panel:
    _require_condition(len(results.compatibility), "It needs before and after, with embeddings of one size.")
    text = "Would an old gallery have to be enrolled again?"
    return Panel(text, tables=[verification.format_compatibility_table(results)])


def _build_detections_panel(results: BenchmarkResults, show_faces: bool) -> Panel:
    _require_condition(show_faces, FACES_HIDDEN_REASON)
    return Panel(tables=[subjects.format_detections_table(results)])
