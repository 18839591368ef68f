"""Matching by face, on simulated embeddings."""

import pytest
import torch

from fgf import FgfError
from fgf.overlap.by_face import LabeledEmbeddings, match_faces


def sample_embeddings(centers, generator):
    """Return five noisy embeddings of each of `centers`."""
    labels = torch.arange(len(centers)).repeat(5)
    noise = torch.randn(len(labels), centers.shape[1], generator=generator)
    return LabeledEmbeddings(centers[labels] + noise, labels, len(centers))


def test_exactly_the_shared_identities_are_accepted():
    generator = torch.Generator().manual_seed(0)
    centers = torch.randn(500, 64, generator=generator)
    benchmark = sample_embeddings(centers[:100], generator)
    training = sample_embeddings(centers[70:], generator)
    matches = match_faces(benchmark, training, [str(index) for index in range(70, 500)])
    accepted = {subject: match.match for subject, match in matches.items() if match.status == "accepted"}
    assert accepted == {index: str(index) for index in range(70, 100)}


def test_too_few_identities_are_rejected():
    generator = torch.Generator().manual_seed(0)
    centers = torch.randn(20, 8, generator=generator)
    with pytest.raises(FgfError, match=r"20 or more identities .* the training set has 19"):
        match_faces(sample_embeddings(centers, generator), sample_embeddings(centers[1:], generator), ["Al"] * 19)
