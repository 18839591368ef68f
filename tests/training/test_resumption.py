"""A stage resumes exactly from every step, including the first and the last of an epoch."""

import pytest
import torch

import fgf
from fgf.training.callbacks.checkpoint import TimedCheckpointCallback
from testbed.builders import write_identity_directories

STEP_COUNT = 8


@pytest.mark.parametrize("accumulation", [1, 2])
def test_run_that_stops_after_every_step_ends_on_the_same_weights(tmp_path, monkeypatch, accumulation):
    names = [letter * 5 for letter in "abcdefghijkl"]
    dataset = {"root": write_identity_directories(tmp_path / "faces", names), "boxes": False}
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Dropout(), torch.nn.Linear(192, 8))
    model = fgf.wrap(network, size=8, aligned=False)
    trainer = {"verifications": 0, "checkpoint_seconds": 0, "accumulate_grad_batches": accumulation}
    recipe = {"steps": STEP_COUNT, "batch_size": 14 // accumulation, "lr": 0.01}  # An epoch has 2 steps.
    recipe["augment"] = {"transform": {"_target_": "torchvision.transforms.v2.RandomInvert"}}
    expected = fgf.finetune(model, dataset, trainer=trainer, workspace="uninterrupted", **recipe)

    save = TimedCheckpointCallback.save

    def save_and_exit(callback, trainer, module):
        save(callback, trainer, module)
        raise SystemExit(f"step {trainer.global_step}")

    monkeypatch.setattr(TimedCheckpointCallback, "save", save_and_exit)
    for step in range(1, STEP_COUNT):
        with pytest.raises(SystemExit, match=f"step {step}"):
            fgf.finetune(model, dataset, trainer=trainer, **recipe)
    actual = fgf.finetune(model, dataset, trainer=trainer, **recipe)
    assert actual.card.steps == STEP_COUNT
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=0, rtol=0)
