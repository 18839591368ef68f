"""Render figures to PDF and SVG. This takes most of a report's time, so it runs in parallel."""

import gc
import io
import sys
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from typing import NamedTuple

from matplotlib.figure import Figure

from fgf.utils.console import report_progress
from fgf.utils.system import get_cpu_count

MAX_PROCESSES = 8
_worker_figures: list[Figure] = []  # Filled only in a worker process.


class RenderedFigure(NamedTuple):
    """The content of one figure's two files."""

    pdf: bytes
    svg: bytes


def render_figures(figures: list[Figure]) -> list[RenderedFigure]:
    """Render `figures` in order, with forked worker processes on Linux."""
    process_count = min(get_cpu_count(), len(figures), MAX_PROCESSES)
    if process_count < 2 or sys.platform != "linux":
        return _collect_results(map(_render_figure, figures), len(figures))
    # A forked worker inherits the figures, the rcParams and the imported modules.
    with ProcessPoolExecutor(process_count, get_context("fork"), _initialize_worker, (figures,)) as pool:
        return _collect_results(pool.map(_render_worker_figure, range(len(figures))), len(figures))


def _collect_results(results: Iterator[RenderedFigure], figure_count: int) -> list[RenderedFigure]:
    rendered_figures = []
    with report_progress("Drawing the report", figure_count) as advance:
        for result in results:
            rendered_figures.append(result)
            advance(1)
    return rendered_figures


def _initialize_worker(figures: list[Figure]) -> None:
    _worker_figures.extend(figures)
    gc.disable()  # A worker runs for seconds, and embedding a font allocates many objects.


def _render_worker_figure(index: int) -> RenderedFigure:
    return _render_figure(_worker_figures[index])


def _render_figure(figure: Figure) -> RenderedFigure:
    # Run the layout once. Otherwise each savefig would run it, with an extra draw.
    if layout_engine := figure.get_layout_engine():
        layout_engine.execute(figure)
        figure.set_layout_engine(None)
    return RenderedFigure(pdf=_save_to_bytes(figure, "pdf"), svg=_save_to_bytes(figure, "svg"))


def _save_to_bytes(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format)
    return buffer.getvalue()
