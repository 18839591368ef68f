from pathlib import Path
from unittest.mock import Mock

import torch
from torch import nn

import fgf
from fgf.inference import embed
from fgf.models.card import Preprocessing
from testbed.builders import make_jpeg, write_file, write_identity_directories
from testbed.embeddings import DFW_SUBJECTS


def test_embedding_cache_is_invalidated_by_flip_images_weights_and_preprocessing(study, monkeypatch):
    model = fgf.load_model(next(study.glob("pretrain-*")))
    root = write_identity_directories(Path("set"), DFW_SUBJECTS[:4])
    embed_batches = Mock(wraps=embed.embed_batches)
    monkeypatch.setattr(embed, "embed_batches", embed_batches)

    def is_cache_hit(**options):
        embed_batches.reset_mock()
        fgf.evaluate([model], root, bootstrap=0, **options)
        return not embed_batches.called

    assert not is_cache_hit()
    assert is_cache_hit()
    assert not is_cache_hit(flip=True)

    write_file(root / "Ada_Oak/0.jpg", make_jpeg(77))
    assert not is_cache_hit()
    assert is_cache_hit()

    next(model.parameters()).data[0] += 1
    assert not is_cache_hit()

    model.card = model.card.model_copy(update={"preprocessing": Preprocessing(size=48, resize=48)})
    assert not is_cache_hit()


class ScaledConvolution(nn.Conv2d):
    """Its `scales` are not in its state dict, so they are not in the model's digest."""

    def __init__(self, scales):
        torch.manual_seed(0)
        super().__init__(3, 4, 8)
        self.register_buffer("scales", torch.tensor(scales), persistent=False)

    def forward(self, pixels):
        return super().forward(pixels).flatten(1) * self.scales


def test_embedding_cache_distinguishes_behavior_but_not_rounding(tmp_path, monkeypatch):
    faces = fgf.open_faces(write_identity_directories(tmp_path / "faces", "ab", 2))
    embedder = embed.Embedder(faces, tmp_path, torch.device("cpu"))
    all_scales = ([1.0, 1, 1, 1], [1.0, 1, 0, 0], [1 + 1e-6, 1, 1, 1], [1 - 1e-6, 1, 0, 0])
    models = [fgf.wrap(ScaledConvolution(scales), size=8) for scales in all_scales]
    embed_batches = Mock(wraps=embed.embed_batches)
    monkeypatch.setattr(embed, "embed_batches", embed_batches)

    embeddings = [embedder.embed(model, "model") for model in models]

    assert len({model.compute_digest() for model in models}) == 1
    assert embed_batches.call_count == 2
    for model, actual in zip(models, embeddings, strict=True):
        torch.testing.assert_close(actual, embedder.embed(model, "model", use_cache=False))
