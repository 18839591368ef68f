"""The hardware, the job launcher, and process-wide performance settings."""

import atexit
import ctypes
import gc
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from fgf.errors import FgfError

if TYPE_CHECKING:
    import torch

# Parameters of mallopt, from glibc's malloc.h.
M_TRIM_THRESHOLD = -1
M_MMAP_THRESHOLD = -3


def get_cpu_count() -> int:
    """Return the number of CPUs that this process may run on."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def select_device(name: str) -> "torch.device":
    """Return the device for `name`, which is "cpu", "cuda", or "auto" for CUDA if it is available."""
    import torch

    if name == "cuda" and not torch.cuda.is_available():
        raise FgfError("The device cuda was requested, but torch sees no GPU. Use cpu or auto.")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")


def is_cluster_launch() -> bool:
    """Return whether torchrun or srun started this process as one of several."""
    variable = "WORLD_SIZE" if "TORCHELASTIC_RUN_ID" in os.environ else "SLURM_STEP_NUM_TASKS"
    return int(os.environ.get(variable, "1")) > 1


def is_submitit_job() -> bool:
    """Return whether this process is a job of Hydra's submitit launcher."""
    return "SUBMITIT_EXECUTOR" in os.environ


@contextmanager
def flush_denormals() -> Iterator[None]:
    """Treat denormal floats as zero on the CPU. Threads that start inside the context inherit the setting.

    The denormal gradients of a network's inactive channels can slow a training step by half.
    """
    import torch

    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@contextmanager
def suspend_garbage_collection() -> Iterator[None]:
    """Disable the garbage collector, and exclude all objects that exist on exit from later collections.

    Use it around the imports of large libraries, which create about a million permanent objects.
    """
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
        atexit.register(_skip_final_collection)


def _skip_final_collection() -> None:
    """Skip the collection at exit, which takes a second, unless Triton would then print leak warnings."""
    if "triton" in sys.modules:
        gc.unfreeze()
    else:
        gc.freeze()


def retain_freed_memory(max_bytes: int = 2**30) -> None:
    """Make glibc reuse freed blocks of up to `max_bytes`.

    By default it returns each large tensor's memory to the kernel, and the next tensor causes page faults.
    """
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(M_MMAP_THRESHOLD, max_bytes)
        libc.mallopt(M_TRIM_THRESHOLD, 2**31 - 1)
