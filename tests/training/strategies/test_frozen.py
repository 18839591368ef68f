"""strategy=frozen, and frozen BatchNorm statistics."""

import pytest
import torch

import fgf
from testbed.programs import train_tiny_stage


@pytest.fixture
def initial_state(naive_stage):
    return fgf.load_model(next(naive_stage.parent.glob("pretrain-*"))).backbone.state_dict()


def test_frozen_keeps_every_weight_and_statistic(naive_stage, initial_state):
    state = fgf.load_model(train_tiny_stage(naive_stage.parent, "strategy=frozen")).backbone.state_dict()
    torch.testing.assert_close(state, initial_state, atol=0, rtol=0)


def test_frozen_batchnorm_keeps_only_the_statistics(naive_stage, initial_state):
    state = fgf.load_model(train_tiny_stage(naive_stage.parent, "finetune.batchnorm=frozen")).backbone.state_dict()
    unchanged_names = {name for name in initial_state if torch.equal(initial_state[name], state[name])}
    assert unchanged_names == {name for name in initial_state if "running" in name or "tracked" in name}
