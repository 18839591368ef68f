"""Fixtures for the tests of the strategies."""

import shutil

import pytest
import torch

import fgf
from fgf.data.crops import Crops
from fgf.training.recipe import Recipe
from fgf.training.strategies import Setup, Step
from testbed.programs import train_tiny_stage


@pytest.fixture(scope="session")
def naive_stage(tmp_path_factory, demo):
    """The directory of a fine-tune with no strategy. Tests add stages to its workspace, to share the pretraining."""
    workspace = tmp_path_factory.mktemp("strategies")
    shutil.copytree(demo, workspace / "cache" / demo.name)
    return train_tiny_stage(workspace)


@pytest.fixture
def strategy_setup(pretrain_stage, demo, tmp_path):
    """The Setup of a fine-tune of `pretrain_stage`, with its old set."""
    recipe = Recipe.create(lr=0.01, batch_size=16)
    return Setup(fgf.load_model(pretrain_stage), fgf.open_faces(demo / "msceleb"), recipe, workspace=tmp_path)


@pytest.fixture
def step(strategy_setup):
    """A Step with 6 old images and random features."""
    pixels = Crops(strategy_setup.old_set, 48).load(range(0, 96, 16)).float()
    features = torch.randn(6, 128, generator=torch.Generator().manual_seed(0))
    return Step(pixels, features, strategy_setup)
