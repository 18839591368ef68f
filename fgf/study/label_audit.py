"""The label audit of a study's training sets."""

import numpy as np

from fgf.data.face_set import FaceSet
from fgf.data.label_decisions import LabelDecisions
from fgf.evaluation.label_issues import describe_issues, find_label_issues
from fgf.evaluation.results import serialize_table
from fgf.inference.embed import Embedder
from fgf.study.stages import Stage
from fgf.study.stored_audits import get_audit_directory
from fgf.study.study import Study
from fgf.study.tasks import Task
from fgf.utils.console import log_message
from fgf.utils.filesystem import write_atomically, write_text
from fgf.utils.system import select_device

# Embedding an image costs about a quarter of training on it, so the audit adds at most 2.5% to a long run.
MAX_FRACTION_OF_TRAINED_IMAGES = 0.1
MIN_IMAGE_LIMIT = 3000
MAX_IMAGE_LIMIT = 500_000  # Their embeddings are in memory.


def audit_training_sets(study: Study, stage: Stage) -> None:
    """Audit each labelled set of the finished `stage` once, with the stage's origin or else with its own model."""
    directory = get_audit_directory(study.job.workspace, study.name)
    decisions = LabelDecisions.read(study.job.data.label_decisions)
    decisions_time = decisions.file.stat().st_mtime if decisions.file else 0
    for task in stage.tasks:
        file = directory / f"{task.role}.csv"
        if not task.has_real_labels or (file.exists() and file.stat().st_mtime > decisions_time):
            continue
        faces = _select_audited_faces(study, stage, task)
        device = select_device(study.job.trainer.accelerator)
        embedder = Embedder(faces, study.job.workspace, device, allows_unreadable=True)
        embeddings = embedder.embed(study.load_model(stage.origin or stage), "the label audit's model")
        is_readable = embeddings[:, 0].isfinite()
        issues = find_label_issues(faces.take(is_readable.numpy()), embeddings[is_readable], "training", decisions)
        if len(issues.table):
            with write_atomically(file.with_suffix(".jpg")) as temporary_path:
                issues.draw_picture().save(temporary_path, quality=90)
            log_message(f"In the training set {task.role}, {describe_issues(issues.table)}. See {file}")
        write_text(file, serialize_table(issues.table))


def _select_audited_faces(study: Study, stage: Stage, task: Task) -> FaceSet:
    """Return the images of as many random subjects as the length of the run allows."""
    faces = task.faces
    trained_image_count = stage.recipe.compute_step_count(len(stage.faces)) * stage.recipe.batch_size
    max_images = np.clip(MAX_FRACTION_OF_TRAINED_IMAGES * trained_image_count, MIN_IMAGE_LIMIT, MAX_IMAGE_LIMIT)
    subjects = np.random.default_rng(0).permutation(len(faces.ids))
    is_within_limit = np.bincount(faces.labels)[subjects].cumsum() <= max_images
    if not is_within_limit.all():
        subject_count = max(int(is_within_limit.sum()), 1)
        log_message(f"The label audit of {task.role} covers {subject_count:,} of its {len(subjects):,} subjects.")
        faces = faces.take(np.isin(faces.labels, subjects[:subject_count]))
    return faces
