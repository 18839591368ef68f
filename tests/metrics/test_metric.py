"""`gar_at_far` and `GarAtFar`. test_curves.py compares their values with scikit-learn."""

import math

import pandas as pd
import pytest

import fgf
from testbed.simulation import simulate_embeddings


def test_metric_accumulates_batches():
    embeddings, subjects = simulate_embeddings()
    metric = fgf.GarAtFar(far=0.01)
    for batch in zip(embeddings.split(77), subjects.split(77), strict=True):
        metric.update(*batch)
    assert metric.compute() == fgf.gar_at_far(embeddings, subjects)


@pytest.mark.parametrize(
    ("preds", "target", "far", "message"),
    [
        ([0.9, 0.1], [1, 0], 1, "far must lie between 0 and 1, not 1"),
        ([0.9, 0.1], [1, 0, 0], 0.5, r"preds has shape \(2,\), but target has \(3,\)"),
        ([0.9, math.nan], [1, 0], 0.5, "preds must not be NaN, got NaN for 1 of 2"),
        ([0.9, 0.1], [1, -1], 0.5, "target must be 1 .* or 0 .*, got -1"),
        ([0.9, 0.1], ["a", "b"], 0.5, "target must be 1 or 'genuine', .* got 'a'"),
        (["high", "low"], [1, 0], 0.5, r"preds must be a tensor .*, got \['high', 'low'\]"),
        ([[1.0, 0.0], [0.0, 0.0]], ["Al", "Bo"], 0.5, "preds: the embedding is zero for row 1"),
    ],
)
def test_invalid_input_error_names_the_parameter_and_value(preds, target, far, message):
    with pytest.raises(fgf.FgfError, match=message):
        fgf.gar_at_far(preds, target, far)


@pytest.mark.parametrize("container", [list, pd.Series])
@pytest.mark.parametrize(("genuine", "impostor"), [("genuine", "impostor"), ("Same", "different"), ("1", "-1")])
def test_text_labels_are_read_by_their_meaning(container, genuine, impostor):
    scores = [0.9, 0.6, 0.4, 0.7, 0.5, 0.1, -0.2]
    labels = container([genuine] * 3 + [impostor] * 4)
    assert fgf.gar_at_far(scores, labels, far=0.25) == pytest.approx(2 / 3)
    metric = fgf.GarAtFar(far=0.25)
    metric.update(scores[:3], labels[:3])
    metric.update(scores[3:], labels[3:])
    assert metric.compute() == pytest.approx(2 / 3)
