"""The verdict on one screen, for verdict.txt, the terminal and the report: the outcome, a table and the next step."""

import textwrap
from dataclasses import dataclass

from fgf.evaluation.verdict import Verdict
from fgf.evaluation.verdict_text.advice import format_headline, format_missing_evidence, format_next_step
from fgf.evaluation.verdict_text.forgetting import format_forgetting
from fgf.evaluation.verdict_text.table import HEADER, NUMERIC_COLUMNS, VerdictRow, build_rows, format_new_threshold

MAX_TEXT_WIDTH = 110
COLUMN_SEPARATOR = "   "


@dataclass(frozen=True)
class VerdictText:
    """A verdict's formatted parts. Only `headline` is always there."""

    outcome: str
    headline: str
    rows: list[VerdictRow]
    details: list[str]  # A paragraph each: the new threshold, and forgetting.
    next_step: str

    def __str__(self) -> str:
        return "\n\n".join(block for block in (self.headline, self.format_body()) if block)

    def format_body(self, width: int = MAX_TEXT_WIDTH) -> str:
        """Return everything below the headline as plain text, with the sentences wrapped at `width`."""
        paragraphs = [*self.details, f"Next: {self.next_step}"] if self.next_step else self.details
        blocks = [textwrap.fill(paragraph, width, break_on_hyphens=False) for paragraph in paragraphs]
        return "\n\n".join([_align_columns(self.rows), *blocks] if self.rows else blocks)


def format_verdict(verdict: Verdict) -> VerdictText:
    """Format `verdict`, leaving out whatever does not apply to it."""
    forgetting = format_forgetting(verdict)
    if not verdict.spec.representative_seed.is_fine_tune:
        control = verdict.get_shared_name("control") or "its controls"
        return VerdictText(verdict.outcome, f"{verdict.name} against {control}.", [], forgetting, "")
    details = [*format_new_threshold(verdict), *forgetting, *format_missing_evidence(verdict)]
    return VerdictText(
        verdict.outcome, format_headline(verdict), build_rows(verdict), details, format_next_step(verdict)
    )


def _align_columns(rows: list[VerdictRow]) -> str:
    table = [HEADER, *(row.cells for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = []
    for cells in table:
        padded_cells = [
            cell.rjust(width) if index in NUMERIC_COLUMNS else cell.ljust(width)
            for index, (cell, width) in enumerate(zip(cells, widths, strict=True))
        ]
        lines.append(COLUMN_SEPARATOR.join(padded_cells).rstrip())
    return "\n".join(lines)
