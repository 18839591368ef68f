"""Loader workers."""

import shutil

from fgf.cli.errors import ERROR_EXIT_CODE
from testbed.builders import write_file
from testbed.programs import QUIET_OPTIONS, has_same_weights, start_training, train_tiny_stage, wait_for_exit

STREAMING_OPTIONS = ["trainer.workers=2", "trainer.decoded_cache_gb=0"]


def test_workers_image_cache_and_verification_change_no_weight(workspace, tmp_path):
    options = ["stage=scratch", "recipe.steps=30"]
    streaming_workspace = shutil.copytree(workspace, tmp_path / "streaming")
    streamed_stage = train_tiny_stage(streaming_workspace, *options, *STREAMING_OPTIONS, "trainer.verifications=3")
    assert has_same_weights(streamed_stage, train_tiny_stage(workspace, *options))


def test_error_in_a_worker_exits_the_process(tmp_path, demo):
    for identity in "ab":
        for image_index in range(8):
            write_file(tmp_path / "faces" / identity / f"{image_index}.jpg", b"<html>")
    options = ["data=custom", "model=small", "stage=scratch", "data.new.root=faces", f"benchmark.root={demo / 'dfw'}"]
    process = start_training(*options, *QUIET_OPTIONS, *STREAMING_OPTIONS)
    assert "No image of a whole batch" in wait_for_exit(process, ERROR_EXIT_CODE)
