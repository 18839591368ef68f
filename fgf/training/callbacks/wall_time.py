"""Measure a stage's wall time across interruptions."""

import time

from pytorch_lightning import Callback


class WallTimeCallback(Callback):
    """Counts the seconds since its creation, plus those of the processes that it resumes from."""

    def __init__(self) -> None:
        self._start_time = time.monotonic()

    @property
    def elapsed_seconds(self) -> float:
        """The wall time so far."""
        return time.monotonic() - self._start_time

    @property
    def state_key(self) -> str:
        """The key of this callback's state in stored checkpoints."""
        return "Stopwatch"

    def state_dict(self) -> dict[str, float]:
        """Return the wall time so far."""
        return {"seconds": self.elapsed_seconds}

    def load_state_dict(self, state_dict: dict[str, float]) -> None:
        """Continue from the stored wall time."""
        self._start_time = time.monotonic() - state_dict["seconds"]
