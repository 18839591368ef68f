"""The label audit on embeddings whose true labels are known."""

import numpy as np
import pytest
import torch

from fgf.metrics.label_audit import audit_labels
from testbed.label_noise import AuditCounts, audit_corrupted_labels


def generate_embeddings(image_counts, seed):
    generator = torch.Generator().manual_seed(seed)
    subjects = torch.arange(len(image_counts)).repeat_interleave(torch.tensor(image_counts))
    centers = torch.randn(len(image_counts), 256, generator=generator)
    return centers[subjects] + 0.8 * torch.randn(len(subjects), 256, generator=generator), subjects


@pytest.mark.parametrize("image_counts", [[8] * 60, [60] * 3 + [5] * 50])
def test_moved_images_and_split_subjects_are_found(image_counts):
    seed_counts = []
    for seed in range(20):
        embeddings, subjects = generate_embeddings(image_counts, seed)
        seed_counts.append(audit_corrupted_labels(embeddings, subjects.numpy(), seed))
    counts = AuditCounts(*np.sum(seed_counts, axis=0))
    assert counts.found_images >= 0.9 * counts.moved_images > 0
    assert counts.found_subjects >= 0.9 * counts.split_subjects
    assert counts.flagged_clean_images <= 0.005 * counts.clean_images


@pytest.mark.parametrize("image_counts", [[6] * 40, [1] * 40, [30] * 2])
def test_clean_labels_have_no_finding(image_counts):
    images, subjects = audit_labels(*generate_embeddings(image_counts, seed=0))
    assert len(images.indices) == len(subjects.indices) == 0


@pytest.mark.parametrize("create_embeddings", [torch.randn, torch.ones])
def test_random_or_collapsed_embeddings_flag_almost_nothing(create_embeddings):
    torch.manual_seed(0)
    images, subjects = audit_labels(create_embeddings(1000, 64), torch.from_numpy(np.arange(1000) % 100))
    assert len(images.indices) <= 5
    assert len(subjects.indices) == 0
