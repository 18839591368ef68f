"""The check that a CPU batch fits in memory."""

import pytest

import fgf
from fgf.training import memory
from fgf.training.memory import measure_activation_bytes


def test_batch_that_exceeds_the_memory_is_rejected_before_training(run_finetune, pretrain_stage, monkeypatch):
    image_bytes = measure_activation_bytes(fgf.load_model(pretrain_stage))
    assert image_bytes > 3 * 48 * 48 * 4  # The first convolution alone saves the float32 image.
    monkeypatch.setattr(memory, "get_memory_limit", lambda: 13 * image_bytes)
    run_finetune("naive", batch_size=8, steps=1)
    with pytest.raises(fgf.FgfError, match=r"A step of 16 images needs .* Lower batch_size below 6"):
        run_finetune("naive", batch_size=16, steps=1)
