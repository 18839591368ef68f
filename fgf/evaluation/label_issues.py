"""The label audit of one face set, as the rows of label_issues.csv and as pictures."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from PIL import Image
from torch import Tensor

from fgf.data.face_set import FaceSet
from fgf.data.label_decisions import LabelDecisions
from fgf.metrics.label_audit import audit_labels

COLUMNS = ["issue", "path", "subject", "other_subject", "score", "status", "split"]
WRONG_SUBJECT = "wrong_subject"
SAME_PERSON = "same_person"

MAX_PICTURED_ISSUES = 12
THUMBNAIL_SIDE = 96
EXAMPLES_PER_SUBJECT = 2
GAP_WIDTH = 12
ROW_WIDTH = (1 + 2 * EXAMPLES_PER_SUBJECT) * THUMBNAIL_SIDE + 2 * GAP_WIDTH


@dataclass(frozen=True, eq=False)
class LabelIssues:
    """The findings on `faces`: subjects first, and then images, each from the most certain to the least."""

    faces: FaceSet
    table: pd.DataFrame
    image_indices: list[int]  # For each row, the suspect image, or the first image of the suspect subject.

    @property
    def suspect_mask(self) -> np.ndarray:
        """(images,) whether each image is a suspect, or belongs to a suspect subject."""
        indices = np.array(self.image_indices, int)
        is_subject = (self.table.issue == SAME_PERSON).to_numpy()
        suspect_labels = self.faces.labels.take(indices[is_subject])
        mask = np.isin(self.faces.labels, suspect_labels)
        mask[indices] = True
        return mask

    def draw_picture(self) -> Image.Image:
        """Return a row for each of the first issues: the image, others of its subject, and the other subject's."""
        faces = self.faces
        rows = list(zip(self.image_indices, self.table.other_subject, strict=True))[:MAX_PICTURED_ISSUES]
        picture = Image.new("RGB", (ROW_WIDTH, len(rows) * THUMBNAIL_SIDE), "white")
        for row, (image_index, other_subject) in enumerate(rows):
            own_indices = np.setdiff1d(np.flatnonzero(faces.labels == faces.labels[image_index]), [image_index])
            other_indices = np.flatnonzero(faces.labels == faces.ids.index(other_subject))
            subject_width = EXAMPLES_PER_SUBJECT * THUMBNAIL_SIDE + GAP_WIDTH
            groups = {0: np.array([image_index]), THUMBNAIL_SIDE + GAP_WIDTH: own_indices}
            groups[THUMBNAIL_SIDE + GAP_WIDTH + subject_width] = other_indices
            for left, indices in groups.items():
                for column, index in enumerate(indices[:EXAMPLES_PER_SUBJECT]):
                    thumbnail = Image.fromarray(faces.load_face(int(index), THUMBNAIL_SIDE))
                    picture.paste(thumbnail, (left + column * THUMBNAIL_SIDE, row * THUMBNAIL_SIDE))
        return picture


class TrainingAudit(NamedTuple):
    """A training set's findings as the workspace stores them, so that a report does not need the set."""

    table: pd.DataFrame
    picture_file: Path


def describe_issues(table: pd.DataFrame) -> str:
    """Return a clause with the number of findings of each kind."""
    counts = table.issue.value_counts()
    clauses = []
    if image_count := counts.get(WRONG_SUBJECT):
        images = "1 image is" if image_count == 1 else f"{image_count:,} images are"
        clauses.append(f"{images} probably under the wrong subject")
    if pair_count := counts.get(SAME_PERSON):
        pairs = "1 subject is" if pair_count == 1 else f"{pair_count:,} subjects are"
        clauses.append(f"{pairs} probably the same person as another")
    return ", and ".join(clauses)


def find_label_issues(faces: FaceSet, embeddings: Tensor, split: str, decisions: LabelDecisions) -> LabelIssues:
    """Audit `faces`, which has a row of `embeddings` for each image. `split` is "training" or "benchmark"."""
    rows = np.flatnonzero(~faces.impersonator_mask)  # An impersonator is known to be another person.
    labels, first_rows, subjects = np.unique(faces.labels[rows], return_index=True, return_inverse=True)
    own_embeddings = embeddings if len(rows) == len(faces) else embeddings[torch.from_numpy(rows)]
    suspect_images, suspect_subjects = audit_labels(own_embeddings.cpu(), torch.from_numpy(subjects))

    records = []
    image_indices = []
    findings = {SAME_PERSON: (suspect_subjects, rows[first_rows]), WRONG_SUBJECT: (suspect_images, rows)}
    for issue, (suspects, images) in findings.items():
        for index, other_subject, score in zip(*suspects, strict=True):
            image_index = int(images[int(index)])
            path = faces.get_path(image_index) if issue == WRONG_SUBJECT else ""
            subject_id = faces.ids[faces.labels[image_index]]
            if not decisions.is_rejected(path, subject_id):
                other_id = faces.ids[labels[int(other_subject)]]
                records.append((issue, path, subject_id, other_id, round(float(score), 1), "review", split))
                image_indices.append(image_index)
    return LabelIssues(faces, pd.DataFrame(records, columns=COLUMNS), image_indices)
