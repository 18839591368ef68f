"""Reliability checks that take too long for the test suite. They need Linux.

python -m benchmarks.endurance [kills] [terminations] [many_classes]
"""

import os
import random
import resource
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

from fgf.cli.errors import ERROR_EXIT_CODE
from testbed import ROOT
from testbed.builders import encode_image, make_noise_image, write_identity_directories, write_recordio
from testbed.programs import (
    QUIET_OPTIONS,
    TINY_OPTIONS,
    get_latest_stage,
    has_same_weights,
    start_slurm_ranks,
    start_training,
    wait_for_exit,
    wait_until,
)

KILL_OPTIONS = [*TINY_OPTIONS, "recipe.steps=500", "strategy=[replay,distill]", "trainer.checkpoint_seconds=0.05"]
KILL_COUNT = 10
TERMINATION_COUNT = 20
FILE_SIZE_LIMIT_BYTES = 50_000  # Less than a checkpoint or a model file.
LARGE_CLASS_COUNT = 100_000


def wait_for_training_start(process):
    """Read the output of `process` up to its first verification or its resumption."""
    for line in process.stdout:
        if " step " in line:
            return


def has_partial_file(workspace):
    """Return whether an atomic write to a stage's directory is in progress, or was interrupted."""
    return any(workspace.glob("*/.partial-*"))


def kill_training(workspace, waits_for_write):
    """Start training, and send SIGKILL after a random delay and, with `waits_for_write`, during the next write."""
    process = start_training(*KILL_OPTIONS, f"workspace={workspace}")
    wait_for_training_start(process)
    time.sleep(random.uniform(0, 2))
    if waits_for_write:
        wait_until(lambda: has_partial_file(workspace), process)
    process.kill()
    wait_for_exit(process, -signal.SIGKILL)


def train_with_full_disk(workspace):
    """Train under a file size limit, which simulates a full disk. The run must fail, and change no stored weights."""

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (FILE_SIZE_LIMIT_BYTES, FILE_SIZE_LIMIT_BYTES))

    weight_files = [*workspace.glob("*/checkpoint.pt"), *workspace.glob("*/model.safetensors")]
    expected_contents = [file.read_bytes() for file in weight_files]
    command = [sys.executable, ROOT / "train.py", *KILL_OPTIONS, f"workspace={workspace}", "logger=csv"]
    process = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert process.returncode == ERROR_EXIT_CODE, process.stderr
    assert [file.read_bytes() for file in weight_files] == expected_contents


def check_kills(directory):
    """Check that a study ends on the same weights after KILL_COUNT kills and a full disk."""
    reference_workspace = directory / "uninterrupted"
    wait_for_exit(start_training(*KILL_OPTIONS, f"workspace={reference_workspace}"))

    workspace = directory / "killed"
    interrupted_write_count = 0
    for kill_index in range(KILL_COUNT):
        kill_training(workspace, waits_for_write=kill_index % 2 == 1)
        interrupted_write_count += has_partial_file(workspace)
    train_with_full_disk(workspace)

    wait_for_exit(start_training(*KILL_OPTIONS, f"workspace={workspace}"))
    assert has_same_weights(get_latest_stage(workspace), get_latest_stage(reference_workspace))
    print(
        f"{KILL_COUNT} kills, {interrupted_write_count} of them mid-write, and a full disk: the weights are identical."
    )


def terminate_training(workspace, uses_slurm):
    """Start two ranks, as srun does or with trainer.devices=2, and send SIGTERM at a random time."""
    options = [*TINY_OPTIONS, *QUIET_OPTIONS, "stage=scratch", "recipe.steps=1000000", f"workspace={workspace}"]
    options += ["trainer.checkpoint_seconds=0.2", "trainer.accelerator=cpu"]
    start_time = time.time()
    processes = start_slurm_ranks(2, *options) if uses_slurm else [start_training(*options, "trainer.devices=2")]

    def has_new_checkpoint():
        return any(file.stat().st_mtime > start_time for file in workspace.glob("*/checkpoint.pt"))

    wait_until(has_new_checkpoint, processes[0])
    time.sleep(random.uniform(0, 0.5))
    for process in processes:
        process.terminate()
    output = "".join(wait_for_exit(process, 128 + signal.SIGTERM) for process in processes)
    saved_step = torch.load(next(workspace.glob("*/checkpoint.pt")))["global_step"]
    assert f"Stopped at step {saved_step:,}." in output, output


def check_terminations(directory):
    """Check that two ranks save a checkpoint and exit on SIGTERM, which is how SLURM preempts a job."""
    for trial_index in range(TERMINATION_COUNT):
        terminate_training(directory / "terminated", uses_slurm=trial_index % 4 != 0)
    print(f"{TERMINATION_COUNT} of {TERMINATION_COUNT} two-rank runs checkpointed and exited on SIGTERM.")


def measure_memory_megabytes(process):
    """Return the total proportional set size of `process` and its children."""
    child_ids = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    kilobytes = 0
    for process_id in (process.pid, *child_ids):
        memory_summary = Path(f"/proc/{process_id}/smaps_rollup").read_text()
        kilobytes += int(memory_summary.partition("Pss:")[2].split()[0])
    return kilobytes // 1000


def check_many_classes(directory):
    """Print the memory use during a run with LARGE_CLASS_COUNT classes and two loader workers. It must not grow."""
    images = [encode_image(make_noise_image(16, 16, seed), "JPEG") for seed in range(7)]
    records = [([index // 2], images[index % len(images)]) for index in range(2 * LARGE_CLASS_COUNT)]
    dataset = write_recordio(directory / "recordio", records)
    benchmark = write_identity_directories(directory / "benchmark", "abcdefgh")
    options = ["data=custom", f"data.new.root={dataset}", f"benchmark.root={benchmark}", "stage=scratch"]
    options += ["model=small", "model.size=16", "model.args.embedding=16", "recipe.steps=3000", "recipe.batch_size=32"]
    options += ["trainer.workers=2", "trainer.decoded_cache_gb=0", "trainer.verifications=10", "logger=csv"]
    process = start_training(*options, f"workspace={directory / 'large'}")

    megabytes = []
    for line in process.stdout:
        # At the first verification the run has not warmed up, and at the last the process is about to exit.
        if "GAR" in line and line.split()[1] not in ("0", "3,000"):
            megabytes.append(measure_memory_megabytes(process))
    assert process.wait() == 0
    print(f"{LARGE_CLASS_COUNT:,} classes with two loader workers, MB every 300 steps: {megabytes}")


CHECKS = {"kills": check_kills, "terminations": check_terminations, "many_classes": check_many_classes}


def main(check_names):
    """Run the checks `check_names`, or all of them if that is empty."""
    for name in set(check_names) - CHECKS.keys():
        sys.exit(f"There is no check {name!r}. The choices are {', '.join(CHECKS)}.")
    os.environ["WANDB_MODE"] = "offline"
    with tempfile.TemporaryDirectory() as directory:
        for name in check_names or CHECKS:
            CHECKS[name](Path(directory))


if __name__ == "__main__":
    main(sys.argv[1:])
