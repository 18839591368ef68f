"""Distillation of the similarities within a batch."""

import torch

import fgf
from fgf.data.crops import Crops
from fgf.training.strategies import Setup, Step
from fgf.training.strategies.similarity import Similarity


def test_old_similarities_are_the_target_only_where_they_agree_with_the_labels(pretrain_stage, custom_datasets):
    setup = Setup(fgf.load_model(pretrain_stage))
    pixels = Crops(fgf.open_faces(custom_datasets / "first"), 48).load([0, 0, 6, 12]).float()  # One image twice.
    features = setup.teacher.features(pixels)

    def compute_loss(labels):
        return Similarity(strength=1).loss(Step(pixels, features, setup, torch.tensor(labels)))

    assert compute_loss([0, 0, 1, 2]) < 1e-6
    assert compute_loss([0, 1, 0, 2]) > 0.01
