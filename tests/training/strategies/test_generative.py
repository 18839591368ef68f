"""Generative replay."""

from torch.nn.functional import normalize

from fgf.training.augment import augment_batch
from fgf.training.strategies import generative
from fgf.training.strategies.generative import Generative


def test_images_are_synthesized_for_their_classes_without_the_old_set(strategy_setup):
    model = strategy_setup.model
    strategy_setup.old_set = None
    batch = Generative(share=1.5, photos_per_person=1, iterations=40).rehearsal(strategy_setup).load_batch(0)
    center_crops = batch.images[..., 4:52, 4:52]
    cosines = model(center_crops) @ normalize(model.classifier["weight"]).T
    assert (cosines.argmax(dim=1) == batch.labels).float().mean() > 0.8


def test_images_are_synthesized_in_small_batches(strategy_setup, monkeypatch):
    batch_sizes = []

    def record_batch_size(images, *arguments):
        batch_sizes.append(len(images))
        return augment_batch(images, *arguments)

    monkeypatch.setattr(generative, "augment_batch", record_batch_size)
    Generative(share=1, photos_per_person=10, iterations=1).rehearsal(strategy_setup)
    assert sum(batch_sizes) == 10 * len(strategy_setup.old_set.ids)
    assert max(batch_sizes) <= 64
