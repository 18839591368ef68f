"""Nearest neighbours by dot product, in blocks, so that memory does not grow with the number of pairs."""

import torch
from torch import Tensor

from fgf.metrics.cosine import compute_dot_products

MAX_BLOCK_CELLS = 2**24


def find_nearest(queries: Tensor, keys: Tensor, excluded_keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return each query's largest dot product with a row of `keys`, and that row's index.

    `excluded_keys` has one row index for each query, such as its own, which is not a candidate.
    """
    scores = queries.new_empty(len(queries))
    indices = excluded_keys.new_empty(len(queries))
    block_size = max(MAX_BLOCK_CELLS // len(keys), 1)
    for start in range(0, len(queries), block_size):
        block = slice(start, start + block_size)
        products = compute_dot_products(queries[block], keys)
        products.scatter_(1, excluded_keys[block, None], -torch.inf)
        scores[block], indices[block] = products.max(dim=1)
    return scores, indices
