"""Properties that several strategies share: neutrality at zero strength, exact resumption, and requirement checks."""

import shutil
from contextlib import contextmanager

import pytest
import torch

import fgf
from fgf.cli import train
from fgf.models.io.model_file import save_model
from fgf.training.callbacks.checkpoint import TimedCheckpointCallback
from testbed.programs import has_same_weights, train_tiny_stage

STRENGTH_OPTION_BY_STRATEGY = {
    **dict.fromkeys(["distill", "lwf", "l2sp", "ewc", "anchor", "similarity", "prototypes"], "strength"),
    **dict.fromkeys(["frozen", "wise", "replay", "generative"], "share"),
}
FAST_OPTIONS = {"ewc": ["strategy.ewc.samples=10"], "generative": ["strategy.generative.iterations=2"]}
INTERRUPTED_STEP = 5


def create_options(name, strength):
    strength_option = f"strategy.{name}.{STRENGTH_OPTION_BY_STRATEGY[name]}={strength}"
    return [f"strategy={name}", strength_option, *FAST_OPTIONS.get(name, [])]


@contextmanager
def interrupt_after_checkpoint():
    """Expect a run with checkpoint_seconds=0, and interrupt it when it has saved INTERRUPTED_STEP."""
    save = TimedCheckpointCallback.save

    def save_and_interrupt(callback, trainer, module):
        if trainer.global_step == INTERRUPTED_STEP:
            save(callback, trainer, module)
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(TimedCheckpointCallback, "save", save_and_interrupt)
        yield


@pytest.mark.parametrize("name", STRENGTH_OPTION_BY_STRATEGY)
def test_zero_strength_gives_the_weights_of_a_naive_finetune(naive_stage, name):
    stage = train_tiny_stage(naive_stage.parent, *create_options(name, 0))
    assert stage != naive_stage
    assert has_same_weights(stage, naive_stage)


@pytest.mark.parametrize("name", STRENGTH_OPTION_BY_STRATEGY)
def test_strategy_changes_the_weights_and_resumes_exactly(naive_stage, tmp_path, capsys, name):
    workspace = naive_stage.parent
    options = create_options(name, 0.5)
    expected_stage = shutil.move(train_tiny_stage(workspace, *options), tmp_path / "uninterrupted")
    assert not has_same_weights(expected_stage, naive_stage)

    has_training_steps = name != "wise"
    if has_training_steps:
        with interrupt_after_checkpoint():
            train_tiny_stage(workspace, *options, "trainer.checkpoint_seconds=0")
    assert has_same_weights(train_tiny_stage(workspace, *options), expected_stage)
    assert (f"resuming at step {INTERRUPTED_STEP}" in capsys.readouterr().out) == has_training_steps


@pytest.mark.parametrize("names", [["nullspace"], ["anchor", "l2sp", "lora", "nullspace", "similarity"]], ids="-".join)
def test_finetune_resumes_exactly_with_its_covariances(run_finetune, capsys, names):
    expected = run_finetune(names, workspace="uninterrupted")
    with interrupt_after_checkpoint():
        run_finetune(names, trainer={"checkpoint_seconds": 0, "verifications": 0})
    actual = run_finetune(names)
    assert f"resuming at step {INTERRUPTED_STEP}" in capsys.readouterr().out
    torch.testing.assert_close(actual.state_dict(), expected.state_dict(), atol=0, rtol=0)
    torch.testing.assert_close(actual.covariances, expected.covariances, atol=0, rtol=0)


@pytest.mark.parametrize(
    ("name", "requirement"),
    [("lwf", "classifier"), ("generative", "classifier"), ("replay", "images"), ("ewc", "images")],
)
def test_missing_requirement_is_reported_before_any_stage(
    pretrain_stage, demo, tmp_path, run_expecting_error, name, requirement
):
    model = fgf.load_model(pretrain_stage)
    model.classifier = {}
    save_model(model, tmp_path / "backbone.safetensors")
    options = ["data=custom", f"data.new.root={demo / 'vggface2'}", "init=backbone.safetensors", f"strategy={name}"]
    message = run_expecting_error(train, *options)
    assert f"strategy={name} needs" in message
    assert requirement in message
    assert not list(tmp_path.glob("runs/*/model.safetensors"))
