"""Find images that are probably under the wrong subject, and subjects that are probably one person.

A score is a cosine with a subject's centroid, in standard deviations of the set's own impostor scores above their
median. So the constants hold for any model and domain.
"""

from statistics import NormalDist
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgf.metrics.impostor_distribution import compute_chance_score, estimate_impostor_distribution
from fgf.metrics.neighbors import find_nearest

MIN_SUBJECTS = 10  # Fewer give too few impostor scores for their distribution.
IMAGE_MARGIN = 2.0  # By which another subject's score must exceed that of the image's own subject.
SUBJECT_MARGIN = 1.75  # By which two centroids' score must exceed the largest expected impostor score.
MIN_GENUINE_FRACTION = 0.6  # Of the median genuine cosine. Relatives and look-alikes exceed chance, but not this.
MAX_FALSE_FLAG_RATE = 0.002
MIN_STANDARD_DEVIATION = 1e-6


class Suspects(NamedTuple):
    """Images or subjects, each with the other subject that it resembles, from the highest score to the lowest."""

    indices: Tensor
    other_subjects: Tensor
    scores: Tensor


def audit_labels(embeddings: Tensor, subjects: Tensor) -> tuple[Suspects, Suspects]:
    """Return the suspect images and the suspect subjects. Each pair of subjects is listed once.

    `embeddings` is (images, dimensions), and `subjects` has each image's subject index. Memory is linear in both.
    """
    image_counts = subjects.bincount()
    if len(image_counts) < MIN_SUBJECTS:
        no_suspects = Suspects(subjects[:0], subjects[:0], torch.empty(0))
        return no_suspects, no_suspects
    embeddings = normalize(embeddings.float())
    embeddings = normalize(embeddings.sub_(embeddings.mean(dim=0)))  # The mean is the domain, and not an identity.
    sums = embeddings.new_zeros(len(image_counts), embeddings.shape[1]).index_add_(0, subjects, embeddings)
    centroids = normalize(sums)
    chance_score = compute_chance_score(len(centroids))

    own_cosines = _compute_leave_one_out_cosines(embeddings, subjects, sums)
    has_other_images = image_counts[subjects] > 1
    genuine_cosine = own_cosines[has_other_images].median().nan_to_num()

    all_subjects = torch.arange(len(centroids))
    cosines, nearest_subjects = find_nearest(centroids, centroids, all_subjects)
    distribution = estimate_impostor_distribution(centroids, all_subjects, centroids, all_subjects)
    subject_scores = _standardize(cosines, *distribution)
    is_duplicate = (subject_scores > chance_score + SUBJECT_MARGIN) & (cosines > MIN_GENUINE_FRACTION * genuine_cosine)
    is_listed = (nearest_subjects[nearest_subjects] != all_subjects) | (all_subjects > nearest_subjects)
    suspect_subjects = _select_suspects(all_subjects, nearest_subjects, subject_scores, is_duplicate & is_listed)

    distribution = estimate_impostor_distribution(embeddings, subjects, centroids, all_subjects)
    own_scores = _standardize(own_cosines, *distribution)
    # An image that clearly matches its own subject needs no search.
    images = torch.where((own_scores < chance_score + IMAGE_MARGIN) & has_other_images)[0]
    own_subjects = subjects[images]
    cosines, other_subjects = find_nearest(embeddings[images], centroids, own_subjects)
    scores = _standardize(cosines, *distribution)
    is_same_person = is_duplicate[own_subjects] & (nearest_subjects[own_subjects] == other_subjects)
    min_score = max(chance_score, _compute_min_score(own_scores < chance_score, len(centroids)))
    is_mislabeled = (scores > min_score) & (scores > own_scores[images] + IMAGE_MARGIN) & ~is_same_person
    return _select_suspects(images, other_subjects, scores, is_mislabeled), suspect_subjects


def _compute_min_score(is_unmatched: Tensor, subject_count: int) -> float:
    """Return the score that limits chance flags to MAX_FALSE_FLAG_RATE. A weak model leaves many images unmatched."""
    comparisons_per_image = float(is_unmatched.float().mean()) * subject_count
    return -NormalDist().inv_cdf(MAX_FALSE_FLAG_RATE / max(comparisons_per_image, 2 * MAX_FALSE_FLAG_RATE))


def _compute_leave_one_out_cosines(embeddings: Tensor, subjects: Tensor, sums: Tensor) -> Tensor:
    """Return each unit embedding's cosine with the sum of its subject's other embeddings."""
    dot_products = torch.linalg.vecdot(embeddings, sums[subjects])
    squared_norms = sums.square().sum(dim=1)[subjects] - 2 * dot_products + 1
    return (dot_products - 1) / squared_norms.clamp(min=1e-6).sqrt()


def _standardize(cosines: Tensor, median: float, standard_deviation: float) -> Tensor:
    if standard_deviation < MIN_STANDARD_DEVIATION:  # The model has collapsed, and is no evidence.
        return torch.zeros_like(cosines)
    return (cosines - median) / standard_deviation


def _select_suspects(indices: Tensor, other_subjects: Tensor, scores: Tensor, mask: Tensor) -> Suspects:
    order = scores[mask].argsort(descending=True, stable=True)
    return Suspects(indices[mask][order], other_subjects[mask][order], scores[mask][order])
