"""The terminal summary of an evaluation: tables, notes, and then the verdict."""

import textwrap
from collections.abc import Iterator

from rich import box
from rich.table import Table

from fgf.evaluation.layers import describe_layers
from fgf.evaluation.results import Evaluation
from fgf.evaluation.verdict import Verdict
from fgf.evaluation.verdict_text import MAX_TEXT_WIDTH, format_verdict
from fgf.report.tables import contrasts, protocols, verification
from fgf.report.tables.layers import format_layers_table
from fgf.report.tables.sweep import format_sweep_table
from fgf.report.tables.table import ReportTable
from fgf.utils.console import console
from fgf.utils.formatting import replace_control_characters

LOG_FILE_WIDTH = 200
HEADLINE_STYLES = {"fail": "bold red", "pass": "bold green"}


def print_summary(evaluation: Evaluation, output_location: str) -> None:
    """Print the summary. `output_location` is the line that says where the files were written."""
    for table in _generate_tables(evaluation):
        _print_table(table)
    for sentence in describe_layers(evaluation.layers) if len(evaluation.layers) else ():
        _print_wrapped(sentence)
    for note in evaluation.notes:
        _print_wrapped(f"Note: {note}")
    console.print(replace_control_characters(output_location))
    for verdict in evaluation.headline_verdicts:
        print_verdict(verdict)


def print_verdict(verdict: Verdict) -> None:
    """Print the outcome, the table and the next step."""
    text = format_verdict(verdict)
    console.print()
    _print_wrapped(text.headline, style=HEADLINE_STYLES.get(text.outcome, "bold"))
    body = text.format_body(min(console.width, MAX_TEXT_WIDTH))
    if body:
        console.print()
        console.print(replace_control_characters(body))


def _generate_tables(evaluation: Evaluation) -> Iterator[ReportTable]:
    """Yield the tables that add to the verdict. The report has all of them."""
    suite_table = verification.format_suite_table(evaluation)
    compared_names = {
        name
        for verdict in evaluation.verdicts
        for roles in verdict.spec.seeds
        if roles.is_fine_tune
        for name in (*roles.names_by_role.values(), *roles.intermediates)
    }
    for results in evaluation.benchmark_results.values():
        if not compared_names.issuperset(results.scores.scorers):
            yield verification.format_subset_table(results, brief=True)
            yield from protocols.format_group_tables(results)
        if "accuracy" in results.summary and not suite_table.rows:
            yield verification.format_summary_table(results)
        # A template benchmark defines a 1:N protocol of its own.
        if results.scores.identification and not results.benchmark.rows_are_images:
            yield protocols.format_identification_table(results)
    if suite_table.rows:
        yield suite_table
    if len(evaluation.remedies) > len(evaluation.headline_verdicts):
        yield contrasts.format_remedies_table(evaluation)
    if len(evaluation.continual):
        yield protocols.format_continual_table(evaluation)
    if len(evaluation.sweep) and evaluation.first_results.scores.has_several_seeds:
        yield format_sweep_table(evaluation.sweep)
    if len(evaluation.layers):
        yield format_layers_table(evaluation.layers)


def _print_table(table: ReportTable) -> None:
    rich_table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, header in enumerate(table.header):
        rich_table.add_column(replace_control_characters(header), justify="right" if index else "left", overflow="fold")
    for row in table.rows:
        rich_table.add_row(*map(replace_control_characters, row))
    console.print()
    _print_wrapped(table.caption)
    if not console.is_terminal:
        console.width = LOG_FILE_WIDTH
    console.print(rich_table, soft_wrap=False)


def _print_wrapped(text: str, style: str | None = None) -> None:
    wrapped_text = textwrap.fill(
        replace_control_characters(text),
        width=min(console.width, MAX_TEXT_WIDTH),
        break_on_hyphens=False,
    )
    console.print(wrapped_text, style=style)
