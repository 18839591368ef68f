"""report.html, with its figures as PDF files and its tables as LaTeX files."""

import json
import platform
import re
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from fgf import __version__
from fgf.evaluation.output import REPORT_FILE, REPORT_PARTS_DIRECTORY
from fgf.evaluation.results import Evaluation
from fgf.evaluation.score_benchmark import ScoreFileBenchmark
from fgf.evaluation.verdict_text import format_verdict
from fgf.evaluation.verdict_text.table import HEADER, NUMERIC_COLUMNS
from fgf.report.errors import UnsupportedPanelError
from fgf.report.figures.render import render_figures
from fgf.report.figures.style import assign_model_colors, use_report_style
from fgf.report.hard_pairs import encode_data_url
from fgf.report.panels import Panel, PanelBuilders, list_benchmark_panels, list_overview_panels
from fgf.utils.console import SYNTHETIC_DATA_NOTICE
from fgf.utils.formatting import replace_control_characters

LIBRARIES = ("torch", "pytorch-lightning", "timm", "numpy", "pillow")


@dataclass(frozen=True, eq=False)
class Section:
    """The overview's panels, or one benchmark's. Both dicts are keyed by panel heading."""

    title: str
    path_prefix: str  # Starts the relative path of each of its figures and tables.
    panels: dict[str, Panel] = field(default_factory=dict)
    omitted_panels: dict[str, str] = field(default_factory=dict)  # The values are the reasons.


def render_report(evaluation: Evaluation, title: str, config: dict[str, Any], show_faces: bool) -> dict[str, bytes]:
    """Return the report's files, by their paths relative to the output directory.

    Without `show_faces`, the report has no images or names of subjects, and no directory names from `config`.
    """
    with use_report_style():
        sections = [_build_section("", list_overview_panels(evaluation, show_faces), "")]
        for index, (name, results) in enumerate(evaluation.benchmark_results.items()):
            file_prefix = re.sub(r"[^\w-]", "_", name) + "_" if index else ""
            sections.append(_build_section(name, list_benchmark_panels(evaluation, results, show_faces), file_prefix))
        files = _render_figure_files(sections) | _render_table_files(sections)
    verdicts = [format_verdict(verdict) for verdict in evaluation.verdicts]
    colors = assign_model_colors(evaluation.first_results)
    configuration_names = evaluation.first_results.scores.configuration_names
    environment = Environment(loader=PackageLoader("fgf.report", "."), autoescape=True, undefined=StrictUndefined)
    page = environment.get_template("report.html").render(
        title=title,
        synthetic_notice=SYNTHETIC_DATA_NOTICE if evaluation.is_synthetic else "",
        verdict=verdicts[0] if verdicts else None,
        verdict_header=HEADER,
        numeric_columns=NUMERIC_COLUMNS,
        other_verdicts=verdicts[1:],
        notes=evaluation.collect_notes(anonymous=not show_faces),
        sections=sections,
        colors=colors | {configuration_names[name]: color for name, color in colors.items()},
        provenance=_collect_provenance(evaluation),
        config=json.dumps(config if show_faces else _strip_directories(config), indent=2, ensure_ascii=False),
    )
    return files | {REPORT_FILE: replace_control_characters(page).encode()}


def _build_section(title: str, builders: PanelBuilders, file_prefix: str) -> Section:
    section = Section(title, f"{REPORT_PARTS_DIRECTORY}/{file_prefix}")
    for heading, build_panel in builders.items():
        try:
            panel = build_panel()
        except UnsupportedPanelError as error:
            section.omitted_panels[heading] = str(error)
            continue
        panel.tables = [table for table in panel.tables if table.rows]
        section.panels[heading] = panel
    return section


def _render_figure_files(sections: list[Section]) -> dict[str, bytes]:
    """Return each figure's PDF file, and store its SVG in the `figure_urls` of its panel."""
    figures = []
    destinations = []
    for section in sections:
        for heading, panel in section.panels.items():
            for stem, figure in panel.figures.items():
                figures.append(figure)
                destinations.append((f"{section.path_prefix}{stem}.pdf", panel, f"{heading}: {stem}"))
    files = {}
    for (path, panel, alt_text), rendered in zip(destinations, render_figures(figures), strict=True):
        files[path] = rendered.pdf
        panel.figure_urls[alt_text] = encode_data_url(rendered.svg, "svg+xml")
    return files


def _render_table_files(sections: list[Section]) -> dict[str, bytes]:
    files = {}
    for section in sections:
        for panel in section.panels.values():
            for table in panel.tables:
                files[f"{section.path_prefix}{table.name}.tex"] = replace_control_characters(table.to_latex()).encode()
    return files


def _collect_provenance(evaluation: Evaluation) -> dict[str, str]:
    """Return the library versions, and the size and digest of each benchmark, training set and model."""
    versions = [f"fgf {__version__}", f"Python {platform.python_version()}"]
    versions += [f"{library} {version(library)}" for library in LIBRARIES]
    provenance = {"Versions": ", ".join(versions)}
    for name, results in evaluation.benchmark_results.items():
        benchmark = results.benchmark
        content = f"{len(benchmark.faces):,} images of {len(benchmark.subjects):,} subjects"
        if isinstance(benchmark, ScoreFileBenchmark):
            content = "scores"
        provenance[f"Benchmark {name}"] = f"{content}; {benchmark.digest}"
    for label, training_set in evaluation.first_results.lineages.training_sets.items():
        if training_set.ids is not None:
            content = f"{training_set.images:,} images of {len(training_set.ids):,} people"
            provenance[f"Set {label}"] = f"{content}; {training_set.fingerprint}"
    for model_input in evaluation.inputs:
        provenance[f"Model {model_input.name}"] = model_input.compute_fingerprint()
    return provenance


def _strip_directories(value: Any) -> Any:
    """Reduce every string in a nested config to its last path component, since a path can contain a user name."""
    if isinstance(value, dict):
        return {key: _strip_directories(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_strip_directories(item) for item in value]
    return Path(value).name if isinstance(value, str) else value
