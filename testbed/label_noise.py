"""Corrupt the labels of a face set, and score the label audit on the result."""

from typing import NamedTuple

import numpy as np
import torch

from fgf.metrics.label_audit import audit_labels

MOVED_FRACTION = 0.03
SPLIT_SUBJECT_COUNT = 3
MIN_IMAGES_TO_SPLIT = 4


class AuditCounts(NamedTuple):
    """What was corrupted, and what the audit flagged."""

    moved_images: int
    found_images: int
    split_subjects: int
    found_subjects: int
    clean_images: int
    flagged_clean_images: int  # Including every image of a subject that is wrongly flagged.


def audit_corrupted_labels(embeddings, true_labels, seed):
    """Split SPLIT_SUBJECT_COUNT subjects in two, move MOVED_FRACTION of the images, and audit the result."""
    generator = np.random.default_rng(seed)
    subject_count = true_labels.max() + 1
    labels = true_labels.astype(np.int64)
    candidates = np.flatnonzero(np.bincount(true_labels) >= MIN_IMAGES_TO_SPLIT)
    split_subjects = generator.choice(candidates, SPLIT_SUBJECT_COUNT, replace=False)
    for new_subject, subject in enumerate(split_subjects, subject_count):
        labels[generator.permutation(np.flatnonzero(true_labels == subject))[::2]] = new_subject
    person_of_subject = np.concatenate([np.arange(subject_count), split_subjects])

    is_moved = np.zeros(len(labels), bool)
    for index in generator.permutation(len(labels)):
        if is_moved.sum() < round(MOVED_FRACTION * len(labels)) and (labels == labels[index]).sum() > 1:
            labels[index] = (true_labels[index] + generator.integers(1, subject_count)) % subject_count
            is_moved[index] = True

    images, subjects = audit_labels(embeddings, torch.from_numpy(labels))
    flagged_subjects = subjects.indices.numpy()
    is_right = person_of_subject[flagged_subjects] == person_of_subject[subjects.other_subjects.numpy()]
    is_flagged = np.isin(np.arange(len(labels)), images.indices.numpy())
    is_wrongly_flagged = (is_flagged | np.isin(labels, flagged_subjects[~is_right])) & ~is_moved
    counts = [is_moved, is_flagged & is_moved, np.ones(SPLIT_SUBJECT_COUNT), is_right, ~is_moved, is_wrongly_flagged]
    return AuditCounts(*(int(mask.sum()) for mask in counts))
