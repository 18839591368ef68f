"""Timing, process and output helpers for the benchmarks."""

import os
import subprocess
import sys
import time
from pathlib import Path

from testbed import DATA, ROOT


def measure_time(function, repeats=3):
    """Call `function` `repeats` times. Return the shortest duration in seconds, and the last result."""
    durations = []
    for _ in range(repeats):
        start_time = time.perf_counter()
        result = function()
        durations.append(time.perf_counter() - start_time)
    return min(durations), result


def print_comparison(task, fgf_seconds, peer_name, peer_seconds):
    """Print a Markdown table row with fgf's and a peer's time for `task`, and their ratio."""
    speedup = peer_seconds / fgf_seconds
    print(f"| {task} | {fgf_seconds:.2f} s | {peer_name} | {peer_seconds:.2f} s | {speedup:.2f}x |", flush=True)


def run_python(*arguments):
    """Run a Python process in the repository's root directory, and return its standard output."""
    command = [sys.executable, *map(str, arguments)]
    environment = os.environ | {"WANDB_MODE": "offline"}
    process = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout


def time_python(*arguments):
    """Return the duration in seconds of one `run_python(*arguments)`."""
    seconds, _ = measure_time(lambda: run_python(*arguments), repeats=1)
    return seconds


def read_dfw_paths():
    """Return the image paths of DFW's test set."""
    return (DATA / "dfw" / "Testing_data_face_name.txt").read_text().split()


def get_peak_memory_gigabytes():
    """Return this process's peak resident set size. It works only on Linux."""
    status = Path("/proc/self/status").read_text()
    peak_kilobytes = int(status.partition("VmHWM:")[2].split()[0])
    return peak_kilobytes / 1e6
