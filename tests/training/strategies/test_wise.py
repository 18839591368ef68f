"""WiSE-FT."""

import torch

import fgf
from testbed.programs import train_tiny_stage


def load_float_state(stage):
    state = fgf.load_model(stage).backbone.state_dict()
    return {name: tensor for name, tensor in state.items() if tensor.is_floating_point()}


def test_wise_interpolates_a_finished_finetune_without_training(naive_stage, capsys):
    workspace = naive_stage.parent
    before = load_float_state(next(workspace.glob("pretrain-*")))
    after = load_float_state(train_tiny_stage(workspace, "strategy=[distill,l2sp]"))
    assert "images of" in capsys.readouterr().out  # Each stage that trains prints its image count.

    actual = load_float_state(train_tiny_stage(workspace, "strategy=[wise,l2sp,distill]", "strategy.wise.share=0.25"))
    assert "images of" not in capsys.readouterr().out
    torch.testing.assert_close(actual, {name: 0.25 * before[name] + 0.75 * after[name] for name in before})
