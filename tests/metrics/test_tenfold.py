"""Ten-fold accuracy, against an exhaustive search for the threshold."""

import numpy as np
import torch

from fgf.metrics.tenfold import compute_tenfold_accuracy


def test_threshold_is_fitted_on_the_other_folds():
    rng = np.random.default_rng(0)
    is_genuine = np.tile([True, False], 100)
    scores = 0.2 * is_genuine + 0.15 * rng.normal(size=200)
    expected = []
    for test_indices in np.arange(200).reshape(10, 20):
        train_indices = np.setdiff1d(np.arange(200), test_indices)
        sorted_scores = np.sort(scores[train_indices])
        thresholds = (sorted_scores[1:] + sorted_scores[:-1]) / 2
        is_correct = (scores > thresholds[:, None]) == is_genuine
        best_index = is_correct[:, train_indices].sum(axis=1).argmax()
        expected.append(is_correct[best_index, test_indices].mean())
    np.testing.assert_allclose(compute_tenfold_accuracy(torch.tensor(scores), torch.tensor(is_genuine)), expected)
