"""train.py and fgf.finetune resolve the same presets."""

from pathlib import Path

import pytest
import torch

import fgf
from fgf.cli import train
from fgf.utils.config import list_group_choices
from testbed.programs import QUIET_OPTIONS, get_latest_stage


@pytest.mark.parametrize("loss", list_group_choices("loss"))
def test_train_py_and_finetune_give_the_same_weights(study, demo, loss):
    pretrained = next(study.glob("pretrain-*"))
    options = [f"init={pretrained}", f"data.new.root={demo / 'vggface2'}", f"loss={loss}", "strategy=[l2sp,lora]"]
    recipe = ["finetune.steps=3", "finetune.augment.colour=0.1"]
    train.main(["data=custom", "seed=3", "workspace=command", *options, *recipe, *QUIET_OPTIONS])
    expected = fgf.load_model(get_latest_stage(Path("command")))

    arguments = {"loss": {"name": loss}, "strategy": ["lora", "l2sp"], "trainer": {"verifications": 0}, "seed": 3}
    actual = fgf.finetune(pretrained, demo / "vggface2", steps=3, augment={"colour": 0.1}, **arguments)
    assert actual.card == expected.card
    assert actual.compute_digest() != fgf.load_model(pretrained).compute_digest()
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=0, rtol=0)
