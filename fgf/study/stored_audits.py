"""The label audits of a study's training sets, as the workspace stores them for the report."""

from pathlib import Path

import pandas as pd

from fgf.evaluation.label_issues import TrainingAudit


def load_training_audits(workspace: Path, study_name: str) -> dict[str, TrainingAudit]:
    """Return the audits that have a finding, by the role of their set."""
    audits = {}
    for file in sorted(get_audit_directory(workspace, study_name).glob("[!.]*.csv")):
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        if len(table):
            audits[file.stem] = TrainingAudit(table, file.with_suffix(".jpg"))
    return audits


def get_audit_directory(workspace: Path, study_name: str) -> Path:
    """Return the directory that has a table, and a picture of any findings, for each audited set."""
    return workspace / "studies" / f"{study_name}.label_issues"
