"""Linear centred kernel alignment (Kornblith et al., 2019): the similarity of two sets of features."""

from torch import Tensor


def compute_centered_gram_matrix(features: Tensor) -> Tensor:
    """Return the float64 dot products of the rows of (images, features) `features`, which it centres in place."""
    features -= features.mean(dim=0)
    return (features @ features.T).double()


def compute_cka(first_gram: Tensor, second_gram: Tensor) -> float:
    """Return the cosine between two centred Gram matrices. It is 1 if the features are rotated or scaled."""
    return float((first_gram * second_gram).sum() / (first_gram.norm() * second_gram.norm()))
