"""A table of formatted cells, which the terminal, the HTML report and LaTeX all render."""

from dataclasses import dataclass, field

_LATEX_ESCAPES = str.maketrans(
    {
        **{character: f"\\{character}" for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "|": r"\textbar{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "[": "{[}",
        "]": "{]}",
        "*": "{*}",
        "\n": " ",
    }
)


@dataclass(frozen=True)
class ReportTable:
    """A captioned table of strings. `name` is the stem of its .tex file."""

    name: str
    caption: str
    header: list[str]
    rows: list[list[str]]
    bold_cells: set[tuple[int, int]] = field(default_factory=set)  # (row index, column index)

    def to_latex(self) -> str:
        """Return a booktabs table whose first column is left-aligned."""
        alignments = "l" + "r" * (len(self.header) - 1)
        lines = [
            r"% Needs \usepackage{booktabs}",
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{self.caption.translate(_LATEX_ESCAPES)}}}",
            rf"\begin{{tabular}}{{{alignments}}}",
            r"\toprule",
            self._format_latex_row(self.header, row_index=None),
            r"\midrule",
            *(self._format_latex_row(row, row_index) for row_index, row in enumerate(self.rows)),
            r"\bottomrule",
            r"\end{tabular}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def _format_latex_row(self, cells: list[str], row_index: int | None) -> str:
        texts = []
        for column_index, cell in enumerate(cells):
            text = cell.translate(_LATEX_ESCAPES)
            texts.append(rf"\textbf{{{text}}}" if (row_index, column_index) in self.bold_cells else text)
        return " & ".join(texts) + r" \\"
