"""Run train.py, in this process or in subprocesses, and read the files that it writes."""

import json
import os
import socket
import struct
import subprocess
import sys
import time

import torch
from safetensors.torch import load_file
from wandb.proto.wandb_internal_pb2 import Record

from fgf.cli import train
from fgf.study.workspace import MODEL_FILE, find_study
from testbed import ROOT

TINY_OPTIONS = [
    "data.people=60",
    "data.large_benchmark=false",
    "recipe.steps=12",
    "recipe.batch_size=16",
    "model.args.width=8",
]
QUIET_OPTIONS = ["logger=csv", "trainer.verifications=0", "verdict=false"]
TIMEOUT_SECONDS = 240

# W&B's transaction log has LevelDB's format: a file header, and then blocks of chunks.
WANDB_FILE_HEADER_BYTES = 7
WANDB_BLOCK_BYTES = 32768
WANDB_CHUNK_HEADER = struct.Struct("<IHB")  # Checksum, length and type.
WANDB_FINAL_CHUNK_TYPES = (1, 4)  # A complete record, or the last part of one.


def train_tiny_stage(workspace, *arguments):
    """Train a stage with TINY_OPTIONS and `arguments` in this process, and return its directory."""
    train.main([*TINY_OPTIONS, *QUIET_OPTIONS, f"workspace={workspace}", *arguments])
    return get_latest_stage(workspace)


def get_latest_stage(workspace):
    """Return the directory of the stage that was last requested in `workspace`."""
    return workspace / find_study(workspace, None).stages[-1]


def has_same_weights(first_stage, second_stage):
    """Return whether the model files in two stage directories have bit-identical tensors."""
    first = load_file(first_stage / MODEL_FILE)
    second = load_file(second_stage / MODEL_FILE)
    return first.keys() == second.keys() and all(torch.equal(first[name], second[name]) for name in first)


def start_training(*arguments, env=None):
    """Start train.py with the additional environment variables `env`. Its stdout and stderr share one pipe."""
    command = [sys.executable, str(ROOT / "train.py"), *map(str, arguments)]
    environment = os.environ | {"PYTHONPATH": str(ROOT)} | (env or {})
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment)


def start_slurm_ranks(task_count, *arguments, get_rank_arguments=lambda rank: []):
    """Start train.py on this host as `srun -n task_count` would, and return the processes in the order of the ranks."""
    shared_variables = {
        "SLURM_NTASKS": str(task_count),
        "SLURM_STEP_NUM_TASKS": str(task_count),
        "SLURM_NNODES": "1",
        "SLURM_JOB_NAME": "fgf",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(_find_free_port()),
    }
    processes = []
    for rank in range(task_count):
        variables = shared_variables | {"SLURM_PROCID": str(rank), "SLURM_LOCALID": str(rank)}
        rank_arguments = [*arguments, "trainer.accelerator=cpu", *get_rank_arguments(rank)]
        processes.append(start_training(*rank_arguments, env=variables))
    return processes


def wait_until(condition, process):
    """Poll `condition()` until it is true. Fail if `process` exits first, or after TIMEOUT_SECONDS."""
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            process.kill()
        assert process.poll() is None, process.communicate(timeout=TIMEOUT_SECONDS)[0]
        time.sleep(0.001)


def wait_for_exit(process, expected_code=0):
    """Wait for `process`, assert that it exits with `expected_code`, and return its output."""
    try:
        output, _ = process.communicate(timeout=TIMEOUT_SECONDS)
    finally:
        process.kill()  # After a timeout. It has no effect on a process that has exited.
    assert process.returncode == expected_code, output
    return output


def iterate_wandb_records(run_directory):
    """Yield the protobuf records of the offline W&B run in `run_directory`."""
    content = next(run_directory.glob("run-*.wandb")).read_bytes()
    offset = WANDB_FILE_HEADER_BYTES
    record = b""
    while offset + WANDB_CHUNK_HEADER.size <= len(content):
        remaining_block_bytes = WANDB_BLOCK_BYTES - offset % WANDB_BLOCK_BYTES
        if remaining_block_bytes < WANDB_CHUNK_HEADER.size:  # The rest of the block is padding.
            offset += remaining_block_bytes
            continue
        _, length, chunk_type = WANDB_CHUNK_HEADER.unpack_from(content, offset)
        offset += WANDB_CHUNK_HEADER.size
        record += content[offset : offset + length]
        offset += length
        if chunk_type in WANDB_FINAL_CHUNK_TYPES:
            yield Record.FromString(record)
            record = b""


def read_wandb_runs(workspace):
    """Return a dict for each offline W&B run in `workspace`, oldest first."""
    return [_read_wandb_run(directory) for directory in sorted(workspace.glob("wandb/offline-run-*"))]


def _read_wandb_run(directory):
    records = list(iterate_wandb_records(directory))
    run = next(record.run for record in records if record.HasField("run"))
    return {
        "folder": directory,
        "run": run,
        "config": _decode_items(run.config.update),
        "history": [_decode_items(record.history.item) for record in records if record.HasField("history")],
        "summary": _decode_items(item for record in records for item in record.summary.update),
        "exits": [record.exit.exit_code for record in records if record.HasField("exit")],
    }


def _decode_items(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def _find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]
