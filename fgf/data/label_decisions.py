"""The user's decisions on the label audit's findings: an edited copy of label_issues.csv."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self
from unicodedata import normalize

import numpy as np

from fgf.data.face_set import FaceSet
from fgf.data.folders import normalize_path
from fgf.data.labels import relabel_faces
from fgf.data.parsing.text import read_named_columns
from fgf.errors import FgfError
from fgf.utils.console import log_message

COLUMNS = ("path", "subject", "other_subject", "status")
STATUS_BY_SPELLING = {
    **dict.fromkeys(["accepted", "accept", "yes"], "accepted"),
    **dict.fromkeys(["rejected", "reject", "no"], "rejected"),
    **dict.fromkeys(["dropped", "drop"], "dropped"),
    **dict.fromkeys(["review", ""], "review"),
}


class Decision(NamedTuple):
    """A row of the file. It is about a whole subject if `path` is empty."""

    path: str
    subject: str
    other_subject: str
    status: str
    line_number: int


@dataclass(frozen=True)
class LabelDecisions:
    """The rows of `file` that are not under review. A row applies to every set that has its image or subjects."""

    file: Path | None = None
    decisions: tuple[Decision, ...] = ()

    @classmethod
    def read(cls, file: Path | None) -> Self:
        """Read `file`. None gives no decisions."""
        decisions: dict[tuple[str, str], Decision] = {}
        for line_number, cells in read_named_columns(file, COLUMNS, "label_issues.csv") if file else ():
            path, subject, other_subject, spelling = (normalize("NFC", cell.removeprefix("'")) for cell in cells)
            status = STATUS_BY_SPELLING.get(spelling.lower())
            location = f"{file}, line {line_number}"
            if status is None:
                raise FgfError(f"{location}: status must be accepted, rejected, dropped or review, got {spelling!r}.")
            if status == "review":
                continue
            if not subject or (status == "accepted" and not other_subject):
                raise FgfError(f"{location}: a row that is {status} needs its subject and other_subject.")
            decision = Decision(normalize_path(path), subject, other_subject, status, line_number)
            earlier = decisions.setdefault((decision.path, subject), decision)
            if (earlier.status, earlier.other_subject) != (status, other_subject):
                raise FgfError(f"{location} contradicts line {earlier.line_number}, on {path or subject}.")
        return cls(file, tuple(decisions.values()))

    def is_rejected(self, path: str, subject: str) -> bool:
        """Return whether the user has rejected the finding on an image, or with an empty `path`, on a subject."""
        return any(decision[:2] == (path, subject) and decision.status == "rejected" for decision in self.decisions)

    def apply(self, faces: FaceSet) -> FaceSet:
        """Return `faces` with the accepted changes, and without the dropped images."""
        relabeled_faces, keep_mask = self.relabel(faces)
        return relabeled_faces if keep_mask.all() else relabeled_faces.take(keep_mask)

    def relabel(self, faces: FaceSet) -> tuple[FaceSet, np.ndarray]:
        """Return all of `faces` with the accepted changes, and a mask of the images that are not dropped."""
        keep_mask = np.ones(len(faces), bool)
        decisions = self._select_applicable(faces)
        if not decisions:
            return faces, keep_mask
        subjects = np.array(faces.ids, object)[faces.labels]
        index_by_path = {path: index for index, path in enumerate(faces.get_paths())}
        merged_subjects: dict[str, str] = {}  # Maps a subject to the one that has absorbed it.
        applied_count = 0
        for decision in sorted(decisions, key=lambda decision: not decision.path):  # Images, and then subjects.
            index = index_by_path.get(decision.path)
            if decision.path and (index is None or subjects[index] != decision.subject):
                continue
            applied_count += 1
            selection = subjects == decision.subject if index is None else index
            if decision.status == "dropped":
                keep_mask[selection] = False
                continue
            target = decision.other_subject
            while target in merged_subjects:
                target = merged_subjects[target]
            subjects[selection] = target
            if not decision.path and target != decision.subject:
                merged_subjects[decision.subject] = target
        log_message(f"{applied_count:,} of the decisions in {self.file} change {faces.source}.")
        return relabel_faces(faces, subjects.tolist()), keep_mask

    def _select_applicable(self, faces: FaceSet) -> list[Decision]:
        """A spreadsheet may have removed the leading zeros of a numeric id, so those are restored."""
        id_by_number = {identity_id.lstrip("0"): identity_id for identity_id in faces.ids if identity_id.isdecimal()}
        id_by_spelling = id_by_number | {identity_id: identity_id for identity_id in faces.ids}
        return [
            decision._replace(
                subject=id_by_spelling[decision.subject],
                other_subject=id_by_spelling.get(decision.other_subject, decision.other_subject),
            )
            for decision in self.decisions
            if decision.status != "rejected" and decision.subject in id_by_spelling
        ]
