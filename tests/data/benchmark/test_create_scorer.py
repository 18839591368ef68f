"""Benchmark.create_scorer takes one embedding for each image, also if pairs compare templates."""

import pytest
import torch
from torch.nn.functional import cosine_similarity

from fgf import FgfError
from fgf.data.benchmark_factory import create_benchmark
from testbed.builders import write_file


@pytest.fixture
def ijb(open_with_options, tmp_path):
    """Five images in three templates, of which the first two are a genuine pair. Images 0 and 1 are one video."""
    metadata = tmp_path / "ijb/meta"
    write_file(metadata / "ijbc_name_5pts_score.txt", "".join(f"{index}.jpg{' 1' * 10} 0.5\n" for index in range(5)))
    write_file(metadata / "ijbc_face_tid_mid.txt", "0.jpg 7 1\n1.jpg 7 1\n2.jpg 7 2\n3.jpg 8 3\n4.jpg 9 4\n")
    write_file(metadata / "ijbc_template_pair_label.txt", "7 8 1\n7 9 0\n")
    return open_with_options(root=tmp_path / "ijb")


def make_embeddings(seed):
    return torch.randn(5, 4, generator=torch.Generator().manual_seed(seed))


def compute_genuine_template_score(embeddings):
    return cosine_similarity(embeddings[:2].mean(dim=0) + embeddings[2], embeddings[3], dim=0).item()


def test_image_pairs_are_scored_by_cosine(tmp_path):
    embeddings = make_embeddings(0)
    scorer = create_benchmark(list("aabcd"), tmp_path).create_scorer(embeddings)
    expected = cosine_similarity(embeddings[0], embeddings[1], dim=0).item()
    assert scorer.listed.scores.tolist() == pytest.approx([expected], abs=1e-6)


def test_images_are_pooled_into_templates(ijb):
    embeddings = make_embeddings(0)
    expected = compute_genuine_template_score(embeddings)
    assert ijb.create_scorer(embeddings).listed.scores.tolist() == pytest.approx([expected], abs=1e-6)


def test_ensemble_averages_the_template_scores_of_its_members(ijb):
    members = [make_embeddings(0), 10 * make_embeddings(1)]
    expected = sum(map(compute_genuine_template_score, members)) / 2
    assert ijb.create_scorer(members).listed.scores.tolist() == pytest.approx([expected], abs=1e-6)


def test_already_pooled_embeddings_are_rejected(ijb):
    with pytest.raises(FgfError, match="3 embeddings for 5 images"):
        ijb.create_scorer(torch.ones(3, 4))
