"""Tensor code from embeddings to rates, confidence intervals and contrasts. docs/method.md states each formula.

Two conventions hold throughout the package:

- "Bootstrap samples" of a statistic are a tensor of shape (1 + replicates,). Element 0 is the point estimate, and the
  other elements are its bootstrap replicates. `bootstrap.py` defines the weights behind them.
- A pair is accepted if its score is strictly greater than the threshold.
"""
