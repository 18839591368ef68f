"""Clustering by identity, against SciPy's average linkage."""

import pytest
import torch
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.metrics import adjusted_rand_score
from torch.nn.functional import normalize

from fgf.metrics.clustering import cluster_embeddings, cluster_identities


@pytest.mark.parametrize("seed", range(6))
def test_clusters_equal_scipy_average_linkage(seed):
    generator = torch.Generator().manual_seed(seed)
    subjects = torch.randint(12, (150,), generator=generator).square() // 11  # Unbalanced.
    centers = torch.randn(12, 16, generator=generator)
    embeddings = normalize(centers[subjects] + torch.randn(150, 16, generator=generator))
    threshold = 0.1 * seed
    expected = fcluster(linkage(embeddings.double(), "average", "cosine"), 1 - threshold, "distance")
    assert adjusted_rand_score(expected, cluster_embeddings(embeddings, threshold)) == 1


@pytest.mark.parametrize("image_count", [1, 2, 9])
def test_identical_embeddings_form_one_cluster(image_count):
    assert cluster_embeddings(normalize(torch.ones(image_count, 4)), 0.5).tolist() == [0] * image_count


def test_identities_are_recovered_despite_a_common_domain_offset():
    generator = torch.Generator().manual_seed(0)
    subjects = torch.arange(60).repeat_interleave(torch.randint(3, 20, (60,), generator=generator))
    noise = 0.7 * torch.randn(len(subjects), 128, generator=generator)
    embeddings = normalize(torch.randn(60, 128, generator=generator)[subjects] + noise + 1)
    assert adjusted_rand_score(subjects, cluster_identities(embeddings)) > 0.95
