import numpy as np
import torch
from sklearn.model_selection import KFold

from fgf.metrics.tenfold import compute_tenfold_accuracy, find_best_insightface_threshold


def test_insightface_accuracy_uses_its_grid_of_squared_distances():
    rng = np.random.default_rng(0)
    is_genuine = rng.random(605) < 0.5
    cosines = np.clip(0.4 * is_genuine + 0.2 * rng.normal(size=605), -1, 1)
    squared_distances = 2 - 2 * cosines
    is_correct = (squared_distances < np.arange(0, 4, 0.01)[:, None]) == is_genuine  # (thresholds, pairs)
    expected = []
    for train_indices, test_indices in KFold(10).split(is_genuine):
        threshold_index = is_correct[:, train_indices].mean(axis=1).argmax()
        expected.append(is_correct[threshold_index, test_indices].mean())
    actual = compute_tenfold_accuracy(torch.tensor(cosines), torch.tensor(is_genuine), find_best_insightface_threshold)
    assert actual.tolist() == expected
