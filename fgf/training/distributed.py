"""The processes that train a stage together."""

import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any

import torch
from torch import distributed

from fgf.errors import FgfError
from fgf.utils.system import get_cpu_count, is_cluster_launch, select_device

CONTROL_GROUP_TIMEOUT = timedelta(days=30)  # Rank 0 may wait for another job to finish a stage.


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank, and collectives for control decisions. The default is a single process."""

    environment: Any = None  # A LauncherEnvironment.
    control_group: Any = None  # A gloo group, so that a collective does not synchronize the GPU.

    @property
    def world_size(self) -> int:
        """The number of processes."""
        return self.environment.world_size() if self.environment else 1

    @property
    def is_global_zero(self) -> bool:
        """Whether this is rank 0."""
        return not self.environment or self.environment.global_rank() == 0

    def select_device(self, accelerator: str) -> torch.device:
        """Return this process's device for `accelerator`, which is auto, cpu or cuda."""
        device = select_device(accelerator)
        if device.type == "cpu":
            return device
        rank_on_host = self.environment.get_rank_on_host() if self.environment else 0
        # With --gpus-per-task=1, each process sees only its own GPU.
        return torch.device("cuda", rank_on_host % torch.cuda.device_count())

    def reduce_any(self, *flags: bool) -> list[bool]:
        """Return, for each of `flags`, whether it is set on any rank."""
        reduced = torch.tensor(flags, dtype=torch.uint8)
        if self.environment:
            distributed.all_reduce(reduced, distributed.ReduceOp.MAX, self.control_group)
        return reduced.bool().tolist()

    def gather[Value](self, value: Value) -> list[Value]:
        """Return every rank's `value`, in the order of the ranks."""
        values = [value] * self.world_size
        if self.environment:
            distributed.all_gather_object(values, value, self.control_group)
        return values

    def wait_for_all(self) -> None:
        """Return when every rank has called this."""
        self.gather(None)


SINGLE_PROCESS = DistributedContext()


@cache
def join_process_group(accelerator: str) -> DistributedContext:
    """Join the launcher's processes, once for all jobs of a sweep. Lightning then reuses the process group."""
    if not is_cluster_launch():
        return SINGLE_PROCESS
    from fgf.training.cluster import LauncherEnvironment

    environment = LauncherEnvironment()
    os.environ.update(MASTER_ADDR=environment.main_address, MASTER_PORT=str(environment.main_port))
    device = DistributedContext(environment).select_device(accelerator)
    if device.type == "cuda":
        torch.cuda.set_device(device)
    backend = "nccl" if device.type == "cuda" else "gloo"
    distributed.init_process_group(backend, rank=environment.global_rank(), world_size=environment.world_size())
    return DistributedContext(environment, distributed.new_group(backend="gloo", timeout=CONTROL_GROUP_TIMEOUT))


def launch_processes(function: Callable[..., None], process_count: int, device: torch.device, *arguments: Any) -> None:
    """Run `function(*arguments)` in a new process group on this host."""
    from torch.distributed.elastic.multiprocessing.api import SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    if device.type == "cuda" and process_count > torch.cuda.device_count():
        raise FgfError(
            f"trainer.devices={process_count} needs a GPU for each process, but torch sees "
            f"{torch.cuda.device_count()}. Lower it, or set trainer.accelerator=cpu."
        )
    os.environ.setdefault("OMP_NUM_THREADS", str(max(get_cpu_count() // process_count, 1)))
    config = LaunchConfig(
        min_nodes=1,
        max_nodes=1,
        nproc_per_node=process_count,
        rdzv_backend="c10d",
        rdzv_endpoint="localhost:0",
        local_addr="localhost",
        max_restarts=0,
    )
    try:
        elastic_launch(config, function)(*arguments)
    except SignalException as error:  # It has forwarded the signal, and waited for the ranks to save.
        raise SystemExit(128 + error.sigval) from None
    except ChildFailedError as error:
        failure = error.get_first_failure()[1]
        if failure.exitcode == 128 + signal.SIGTERM:
            raise SystemExit(failure.exitcode) from None
        message = failure.message["message"] if isinstance(failure.message, dict) else failure.message
        if message.startswith((FgfError.__name__, OSError.__name__)):
            raise FgfError(message.partition(": ")[2]) from error
        raise
