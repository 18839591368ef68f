"""Match benchmark subjects to training identities by their mean embeddings.

The thresholds are calibrated on the training set: each identity's best match among the others is a sample of the score
that a subject outside the set would get. docs/method.md describes the method and its measured accuracy.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgf.data.names import Match
from fgf.errors import FgfError
from fgf.overlap.matches import Matches

MIN_IDENTITIES = 20
NEIGHBOR_COUNT = 5
QUERIES_PER_BATCH = 512
MAX_NULL_SAMPLES = 1000
REVIEW_RATE = 0.05  # The expected fraction of the subjects outside the set that go to review.
EXPECTED_FALSE_MATCHES = 0.02  # The expected number of wrongly accepted matches in a whole benchmark.
MIN_SELF_MATCH_RATE = 0.8  # A model that matches fewer subjects to themselves cannot establish that any is unseen.


@dataclass(frozen=True)
class LabeledEmbeddings:
    """The embeddings of a set's images, with their identity labels."""

    embeddings: Tensor  # (images, dimensions)
    labels: Tensor  # (images,) in range(identity_count)
    identity_count: int

    def compute_centroids(self, rows: Tensor | slice = slice(None)) -> Tensor:
        """Return each identity's mean unit embedding over `rows`, with shape (identities, dimensions).

        The mean of all `rows` is subtracted, because it mostly encodes the source of the images.
        """
        unit_embeddings = normalize(self.embeddings[rows].float())
        labels = self.labels[rows]
        sums = unit_embeddings.new_zeros(self.identity_count, unit_embeddings.shape[1])
        sums.index_add_(0, labels, unit_embeddings)
        counts = labels.bincount(minlength=self.identity_count)[:, None]
        return (sums - counts * unit_embeddings.mean(dim=0)) / counts.clamp(min=1)

    def compute_split_centroids(self) -> tuple[Tensor, Tensor]:
        """Return the centroids of two disjoint halves of each identity's images."""
        rows = self.labels.argsort(stable=True)
        return self.compute_centroids(rows[::2]), self.compute_centroids(rows[1::2])


class _Neighbors(NamedTuple):
    cosines: Tensor  # (queries, 1 + NEIGHBOR_COUNT) in descending order
    indices: Tensor  # (queries, 1 + NEIGHBOR_COUNT)
    density: Tensor  # (queries,) the mean of the cosines after the first


def match_faces(benchmark: LabeledEmbeddings, training: LabeledEmbeddings, identity_names: Sequence[str]) -> Matches:
    """Match the subjects of `benchmark` to the identities of `training`, which `identity_names` names by label.

    A mutual best match with a high score is accepted. A weaker match goes to review, as does a subject whom the model
    could not have found.
    """
    for description, labeled_embeddings in {"benchmark": benchmark, "training set": training}.items():
        if labeled_embeddings.identity_count < MIN_IDENTITIES:
            raise FgfError(
                f"Matching by face needs {MIN_IDENTITIES} or more identities in each set to calibrate its threshold, "
                f"but the {description} has {labeled_embeddings.identity_count}. Match by name instead."
            )
    subject_centroids = benchmark.compute_centroids()
    identity_centroids = training.compute_centroids()
    whitening = _fit_whitening(torch.cat([subject_centroids, identity_centroids]))
    subjects = normalize(subject_centroids @ whitening)
    identities = normalize(identity_centroids @ whitening)

    null_queries = identities[:: math.ceil(len(identities) / MAX_NULL_SAMPLES)]
    null_scores, _ = _find_best_matches(null_queries, identities, exclude_self=True)
    accept_threshold = _estimate_null_quantile(null_scores, EXPECTED_FALSE_MATCHES / max(len(subjects), 100))
    review_threshold = _estimate_null_quantile(null_scores, REVIEW_RATE)

    unreliable_mask = _find_unreliable_subjects(benchmark, identities, whitening, review_threshold)
    matches = {index: Match("", "face unclear", "review") for index in unreliable_mask.nonzero().flatten().tolist()}

    scores, best_identities = _find_best_matches(subjects, identities, exclude_self=False)
    is_mutual = (identities[best_identities] @ subjects.T).argmax(dim=1) == torch.arange(len(subjects))
    for index in (scores > review_threshold).nonzero().flatten().tolist():
        is_accepted = scores[index] > accept_threshold and is_mutual[index]
        identity_name = identity_names[int(best_identities[index])]
        matches[index] = Match(identity_name, "face", "accepted" if is_accepted else "review")
    return matches


def _fit_whitening(centroids: Tensor) -> Tensor:
    """Return a regularized whitening matrix. It shrinks the directions, such as sex and age, that many faces share."""
    variances, axes = torch.linalg.eigh((centroids.T @ centroids).double())
    return (axes / (variances + variances.mean()).clamp(min=1e-30).sqrt()).float()


def _find_unreliable_subjects(
    benchmark: LabeledEmbeddings, identities: Tensor, whitening: Tensor, review_threshold: float
) -> Tensor:
    """Return a mask of the subjects that would go unmatched even if half of their images were in the training set.

    If the model matches less than MIN_SELF_MATCH_RATE of the subjects to themselves, the mask includes all subjects.
    """
    first_half, second_half = (normalize(centroids @ whitening) for centroids in benchmark.compute_split_centroids())
    first_density = _find_neighbors(first_half, identities, exclude_self=False).density
    second_density = _find_neighbors(second_half, identities, exclude_self=False).density
    self_match_scores = torch.linalg.vecdot(first_half, second_half) - (first_density + second_density) / 2
    is_testable = benchmark.labels.bincount(minlength=benchmark.identity_count) > 1
    is_missed = is_testable & (self_match_scores <= review_threshold)
    is_model_too_weak = is_missed.sum() > (1 - MIN_SELF_MATCH_RATE) * is_testable.sum()
    return is_missed | is_model_too_weak


def _find_best_matches(queries: Tensor, identities: Tensor, exclude_self: bool) -> tuple[Tensor, Tensor]:
    """Return the score and the index of each query's best match among `identities`.

    A score is the cosine minus the mean of both faces' neighborhood densities, so that a face that resembles many
    others needs a higher cosine.
    """
    neighbors = _find_neighbors(queries, identities, exclude_self)
    candidates, candidate_indices = neighbors.indices.unique(return_inverse=True)
    candidate_density = _find_neighbors(identities[candidates], identities, exclude_self=True).density
    mean_density = (neighbors.density[:, None] + candidate_density[candidate_indices]) / 2
    scores, best_columns = (neighbors.cosines - mean_density).max(dim=1)
    return scores, neighbors.indices.gather(1, best_columns[:, None])[:, 0]


def _find_neighbors(queries: Tensor, identities: Tensor, exclude_self: bool) -> _Neighbors:
    """Return each query's nearest identities. Use `exclude_self` if the queries are themselves among `identities`."""
    start = 1 if exclude_self else 0
    batches = [(batch @ identities.T).topk(start + 1 + NEIGHBOR_COUNT) for batch in queries.split(QUERIES_PER_BATCH)]
    cosines = torch.cat([batch.values for batch in batches])[:, start:]
    indices = torch.cat([batch.indices for batch in batches])[:, start:]
    return _Neighbors(cosines, indices, density=cosines[:, 1:].mean(dim=1))


def _estimate_null_quantile(null_scores: Tensor, tail_probability: float) -> float:
    """Return the score that a subject outside the training set exceeds with `tail_probability`.

    Best-match scores are maxima, so they follow a Gumbel distribution. It is fitted to the 50% and 90% quantiles, which
    is robust to identities that occur twice in the set.
    """
    median_score, upper_score = null_scores.quantile(null_scores.new_tensor([0.5, 0.9])).tolist()
    standard_median = _compute_gumbel_quantile(0.5)
    standard_upper = _compute_gumbel_quantile(0.9)
    standard_target = _compute_gumbel_quantile(1 - tail_probability)
    score_range = upper_score - median_score
    return median_score + score_range * (standard_target - standard_median) / (standard_upper - standard_median)


def _compute_gumbel_quantile(probability: float) -> float:
    return -math.log(-math.log(probability))
