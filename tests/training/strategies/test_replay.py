"""Replay of stored old images."""

from collections import Counter

import pytest

from fgf.data.crops import Crops
from fgf.training.strategies.replay import Replay


@pytest.mark.parametrize("has_classifier", [True, False])
def test_batches_have_only_the_requested_images_per_identity(strategy_setup, has_classifier):
    old_set = strategy_setup.old_set
    if not has_classifier:
        strategy_setup.model.classifier = {}
    sampler = Replay(share=2, photos_per_person=2).rehearsal(strategy_setup)

    exemplars = set()
    for batch_index in range(12):
        batch = sampler.load_batch(batch_index)
        for label, image in zip(batch.labels.tolist(), batch.images, strict=True):
            exemplars.add((label, image.numpy().tobytes()))

    assert Counter(label for label, _ in exemplars) == dict.fromkeys(range(len(old_set.ids)), 2)
    first_identity_images = Crops(old_set.take(old_set.labels == 0), 56).load(range(sum(old_set.labels == 0)))
    assert sum((0, image.numpy().tobytes()) in exemplars for image in first_identity_images) == 2
