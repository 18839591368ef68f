"""Cluster embeddings by identity, with average linkage, in memory that is linear in their number."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgf.metrics.impostor_distribution import compute_chance_score, estimate_impostor_distribution
from fgf.metrics.neighbors import find_nearest

ROUND_COUNT = 4
# In standard deviations of the impostor scores.
MIN_LINKAGE_SCORE = 3.0
LINKAGE_MARGIN = 0.1  # Above the largest score that chance gives among the clusters.


def cluster_identities(embeddings: Tensor) -> Tensor:
    """Return a cluster index for each row of `embeddings`, with a threshold that follows from their own scores.

    A disguise splits a person's images into several clusters. So each round suppresses the directions in which the
    last round's clusters vary internally, and clusters again.
    """
    embeddings = normalize(embeddings - embeddings.mean(dim=0))  # The mean is the domain, and not an identity.
    clusters = torch.arange(len(embeddings))
    for _ in range(ROUND_COUNT):
        whitened = _whiten_within_clusters(embeddings, clusters)
        median, standard_deviation = estimate_impostor_distribution(whitened, clusters, whitened, clusters)
        score = max(MIN_LINKAGE_SCORE, compute_chance_score(int(clusters.max()) + 1) + LINKAGE_MARGIN)
        clusters = cluster_embeddings(whitened, median + score * standard_deviation)
    return clusters


def cluster_embeddings(embeddings: Tensor, threshold: float) -> Tensor:
    """Merge clusters of the unit-length `embeddings` while the mean cosine between two exceeds `threshold`.

    Return each row's cluster index. The mean cosine between two clusters is the dot product of their means. A merge
    never raises a cluster's highest score, so each round merges all mutual nearest neighbours, and retires the
    clusters whose highest score is too low.
    """
    means = embeddings.clone()
    sizes = torch.ones(len(means), 1)
    clusters = torch.arange(len(means))  # Each is named after one of its rows.
    active_clusters = clusters.clone()
    while len(active_clusters) > 1:
        positions = torch.arange(len(active_clusters))
        active_means = means[active_clusters]
        scores, neighbors = find_nearest(active_means, active_means, positions)
        is_active = scores > threshold
        is_absorbed = is_active & (neighbors[neighbors] == positions) & (neighbors < positions)
        if not is_absorbed.any():  # Rounding can make the scores asymmetric, and leave no mutual pair.
            is_absorbed = is_active & (positions == scores.argmax())
        sources = active_clusters[is_absorbed]
        targets = active_clusters[neighbors[is_absorbed]]
        sizes[targets] += sizes[sources]
        means[targets] = torch.lerp(means[targets], means[sources], sizes[sources] / sizes[targets])
        clusters = torch.arange(len(means)).index_put_((sources,), targets)[clusters]
        active_clusters = active_clusters[is_active & ~is_absorbed]
    return clusters.unique(return_inverse=True)[1]


def _whiten_within_clusters(embeddings: Tensor, clusters: Tensor) -> Tensor:
    """Apply the inverse square root of the within-cluster covariance, with a ridge of its typical large eigenvalue."""
    sizes = clusters.bincount()
    sums = embeddings.new_zeros(len(sizes), embeddings.shape[1]).index_add_(0, clusters, embeddings)
    residuals = embeddings - (sums / sizes[:, None])[clusters]
    if not residuals.any():
        return embeddings
    eigenvalues, eigenvectors = torch.linalg.eigh((residuals.T @ residuals).double())
    ridge = eigenvalues.square().sum() / eigenvalues.sum()
    return normalize(embeddings @ (eigenvectors * (ridge / (eigenvalues + ridge)).sqrt()).float())
