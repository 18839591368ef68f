"""The result of an evaluation, over all of its benchmarks."""

import json
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from fgf.data.benchmark import Benchmark
from fgf.evaluation.benchmark_results import BenchmarkResults
from fgf.evaluation.continual import AccuracyMatrix, create_accuracy_matrix
from fgf.evaluation.inputs import ModelInput
from fgf.evaluation.label_issues import COLUMNS, TrainingAudit, describe_issues
from fgf.evaluation.output import write_output_files
from fgf.evaluation.tables.continual import build_continual_table, build_matrix_table
from fgf.evaluation.tables.remedies import build_remedies_table
from fgf.evaluation.tables.sweep import build_sweep_table
from fgf.evaluation.verdict import Verdict
from fgf.evaluation.verdict_text import format_verdict
from fgf.metrics.noninferiority import Outcome
from fgf.utils.console import SYNTHETIC_DATA_NOTICE
from fgf.utils.notes import anonymize_note

REQUIRED_TABLES = ("results", "contrasts", "overlap")  # Written even if they have no rows.
OPTIONAL_TABLES = (
    *("summary", "differences", "subjects", "compatibility", "groups", "disparity", "identification"),
    *("remedies", "matrix", "continual", "duplicates", "detections", "label_issues", "layers", "sweep"),
)
FORMULA_PREFIXES = ("=", "+", "-", "@")


class _ConcatenatedTable:
    """A descriptor that concatenates each benchmark's table of the same name, and adds the column `benchmark`."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, evaluation: "Evaluation", owner: type) -> pd.DataFrame:
        if evaluation is None:
            return self
        tables = [
            getattr(results, self.name).assign(benchmark=benchmark_name)
            for benchmark_name, results in evaluation.benchmark_results.items()
        ]
        nonempty_tables = [table for table in tables if len(table)]
        return pd.concat(nonempty_tables or tables[:1], ignore_index=True)


@dataclass(eq=False, repr=False)
class Evaluation:
    """The tables and verdicts of an evaluation. Each table is a DataFrame with the columns of its CSV file."""

    benchmark_results: dict[str, BenchmarkResults]  # By benchmark name.
    verdicts: list[Verdict]  # The primary verdict is first.
    inputs: list[ModelInput]
    workspace: Path
    training_audits: dict[str, TrainingAudit] = field(default_factory=dict)  # A study's, by the name of the set.

    results = _ConcatenatedTable()
    contrasts = _ConcatenatedTable()
    overlap = _ConcatenatedTable()
    summary = _ConcatenatedTable()
    differences = _ConcatenatedTable()
    subjects = _ConcatenatedTable()
    compatibility = _ConcatenatedTable()
    groups = _ConcatenatedTable()
    disparity = _ConcatenatedTable()
    identification = _ConcatenatedTable()
    duplicates = _ConcatenatedTable()
    detections = _ConcatenatedTable()
    layers = _ConcatenatedTable()

    def __repr__(self) -> str:
        return "\n".join([self.results.query("subset == 'all'").to_string(index=False), self.verdict]).strip()

    @property
    def first_results(self) -> BenchmarkResults:
        """The results on the first benchmark."""
        return next(iter(self.benchmark_results.values()))

    @property
    def benchmark(self) -> Benchmark:
        """The first benchmark."""
        return self.first_results.benchmark

    @property
    def is_synthetic(self) -> bool:
        """Whether any benchmark has generated faces."""
        return any(results.benchmark.synthetic for results in self.benchmark_results.values())

    @property
    def primary_verdict(self) -> Verdict | None:
        """The verdict that the gate tests: in a study, that on the last requested fine-tune. None without roles."""
        return self.verdicts[0] if self.verdicts else None

    @property
    def headline_verdicts(self) -> list[Verdict]:
        """The verdicts in the text: that on the latest plain fine-tune, if any, and then the primary verdict."""
        if self.primary_verdict is None:
            return []
        plain_verdicts = [verdict for verdict in self.verdicts if verdict.spec.is_plain_fine_tune]
        return list(dict.fromkeys([*plain_verdicts[:1], self.primary_verdict]))

    @cached_property
    def verdict(self) -> str:
        """The text of the headline verdicts."""
        return "\n\n".join(str(format_verdict(verdict)) for verdict in self.headline_verdicts)

    @property
    def outcome(self) -> Outcome:
        """The primary verdict's outcome: pass, fail or insufficient_data. Without a verdict, it is the last."""
        return self.primary_verdict.outcome if self.primary_verdict else "insufficient_data"

    @property
    def passed(self) -> bool:
        """Whether the outcome is pass, which is what gate=true tests."""
        return self.outcome == "pass"

    @cached_property
    def numbers(self) -> dict[str, Any]:
        """The content of verdict.json."""
        models = {verdict.name: verdict.to_dict() for verdict in self.verdicts}
        return {"model": next(iter(models), None), "outcome": self.outcome, "passed": self.passed, "models": models}

    @cached_property
    def remedies(self) -> pd.DataFrame:
        """The fine-tunes, best first."""
        return build_remedies_table(self.verdicts)

    @cached_property
    def accuracy_matrices(self) -> list[AccuracyMatrix]:
        """The matrix of each verdict that is on a sequence."""
        return list(filter(None, map(create_accuracy_matrix, self.verdicts)))

    @cached_property
    def matrix(self) -> pd.DataFrame:
        """The GAR of each stage of a sequence on each benchmark."""
        return build_matrix_table(self.accuracy_matrices)

    @cached_property
    def continual(self) -> pd.DataFrame:
        """The continual-learning measures of each sequence."""
        return build_continual_table(self.accuracy_matrices)

    @cached_property
    def sweep(self) -> pd.DataFrame:
        """Each configuration's results, as a mean and a standard deviation over its seeds."""
        return build_sweep_table(self.inputs, self.benchmark_results, self.accuracy_matrices)

    @cached_property
    def label_issues(self) -> pd.DataFrame:
        """The images and subjects that are probably mislabeled, in each benchmark and each audited training set."""
        audits = [(name, results.label_audit) for name, results in self.benchmark_results.items()]
        tables = [audit.issues.table.assign(benchmark=name) for name, audit in audits if audit]
        tables += [audit.table.assign(benchmark=name) for name, audit in self.training_audits.items()]
        return pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=[*COLUMNS, "benchmark"])

    @property
    def notes(self) -> list[str]:
        """What was omitted or left empty, and why. A note that applies only to some benchmarks names them."""
        return self.collect_notes(anonymous=False)

    def collect_notes(self, anonymous: bool) -> list[str]:
        """Return `notes`. With `anonymous`, they name no subject and no path."""
        benchmarks_by_note = defaultdict(list)
        for benchmark_name, results in self.benchmark_results.items():
            for note in results.notes:
                benchmarks_by_note[anonymize_note(note) if anonymous else note].append(benchmark_name)
        notes = [
            note if len(names) == len(self.benchmark_results) else f"{', '.join(names)}: {note}"
            for note, names in benchmarks_by_note.items()
        ]
        for name, audit in self.training_audits.items():
            notes.append(f"In the training set {name}, {describe_issues(audit.table)}. See label_issues.csv.")
        return notes

    def serialize_files(self) -> dict[str, bytes]:
        """Return the CSV files, verdict.txt and verdict.json, by file name."""
        texts = {}
        for name in (*REQUIRED_TABLES, *OPTIONAL_TABLES):
            table = getattr(self, name)
            if len(table) or name in REQUIRED_TABLES:
                texts[f"{name}.csv"] = serialize_table(table)
        notes = [SYNTHETIC_DATA_NOTICE, *self.notes] if self.is_synthetic else self.notes
        texts["verdict.txt"] = "\n\n".join(filter(None, [self.verdict, "\n".join(notes)])) + "\n"
        texts["verdict.json"] = json.dumps(self.numbers, indent=2) + "\n"
        return {name: text.encode(errors="replace") for name, text in texts.items()}

    def save(self, out: str | Path) -> None:
        """Write the tables and the verdict to the directory `out`. Only fgf's own files are replaced or removed."""
        write_output_files(Path(out).expanduser(), self.serialize_files())


def serialize_table(table: pd.DataFrame) -> str:
    """Return `table` as CSV text that is safe to open in a spreadsheet."""
    return table.map(_escape_formula).to_csv(index=False, lineterminator="\n")


def _escape_formula(value: Any) -> Any:
    """Prefix an apostrophe to a string that a spreadsheet would run as a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(FORMULA_PREFIXES) else value
