"""This process's rank among those that torchrun or srun started."""

import os

from pytorch_lightning.plugins.environments import ClusterEnvironment, SLURMEnvironment

FIRST_SLURM_PORT = 15000
SLURM_PORT_COUNT = 10000


class LauncherEnvironment(ClusterEnvironment):
    """Presents each process to Lightning as a node with one device.

    Lightning's SLURMEnvironment refuses `srun -n 2`, and assumes that every task sees all of its node's GPUs.
    """

    @staticmethod
    def detect() -> bool:
        """Return True, because it is used only under a launcher."""
        return True

    @property
    def creates_processes_externally(self) -> bool:
        """True, so that Lightning starts no process."""
        return True

    @property
    def main_address(self) -> str:
        """The host of rank 0."""
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ.get("SLURM_NODELIST", "127.0.0.1")
        return os.environ.get("MASTER_ADDR") or SLURMEnvironment.resolve_root_node_address(nodes)

    @property
    def main_port(self) -> int:
        """The port of rank 0. By default it is derived from SLURM's job id."""
        job_id = int(os.environ.get("SLURM_JOB_ID", "0"))
        return int(os.environ.get("MASTER_PORT") or FIRST_SLURM_PORT + job_id % SLURM_PORT_COUNT)

    def world_size(self) -> int:
        """Return the number of processes."""
        return _read_launcher_variable("WORLD_SIZE", "SLURM_STEP_NUM_TASKS")

    def global_rank(self) -> int:
        """Return this process's rank."""
        return _read_launcher_variable("RANK", "SLURM_PROCID")

    def get_rank_on_host(self) -> int:
        """Return this process's index among those on its host."""
        return _read_launcher_variable("LOCAL_RANK", "SLURM_LOCALID")

    def local_rank(self) -> int:
        """Return 0, because each process is a node of its own to Lightning."""
        return 0

    def node_rank(self) -> int:
        """Return the global rank, because each process is a node of its own to Lightning."""
        return self.global_rank()

    def set_world_size(self, size: int) -> None:
        """Do nothing, because the launcher sets it."""

    def set_global_rank(self, rank: int) -> None:
        """Do nothing, because the launcher sets it."""


def _read_launcher_variable(torchrun_name: str, slurm_name: str) -> int:
    return int(os.environ[torchrun_name if "TORCHELASTIC_RUN_ID" in os.environ else slurm_name])
