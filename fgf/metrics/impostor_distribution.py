"""Robust estimates of the distribution of impostor scores, which need no reliable labels."""

import math

import torch
from torch import Tensor

SAMPLE_SIZE = 500
MAD_TO_STANDARD_DEVIATION = 1.4826  # For a normal distribution.


def estimate_location_and_scale(scores: Tensor) -> tuple[Tensor, Tensor]:
    """Return the median of the last dimension of `scores`, and a standard deviation that ignores outliers."""
    median = scores.median(dim=-1, keepdim=True).values
    return median, MAD_TO_STANDARD_DEVIATION * (scores - median).abs().median(dim=-1, keepdim=True).values


def estimate_impostor_distribution(
    queries: Tensor, query_labels: Tensor, keys: Tensor, key_labels: Tensor
) -> tuple[float, float]:
    """Return the median and the standard deviation of a sample of the cosines between rows whose labels differ."""
    rows = torch.linspace(0, len(queries) - 1, min(SAMPLE_SIZE, len(queries))).long()
    columns = torch.linspace(0, len(keys) - 1, min(SAMPLE_SIZE, len(keys))).long()
    cosines = (queries[rows] @ keys[columns].T)[query_labels[rows, None] != key_labels[columns]]
    if not len(cosines):
        return 0.0, 0.0
    median, standard_deviation = estimate_location_and_scale(cosines)
    return float(median), float(standard_deviation)


def compute_chance_score(comparison_count: int) -> float:
    """Return about the largest of `comparison_count` impostor scores, in standard deviations above their median."""
    return math.sqrt(2 * math.log(comparison_count))
