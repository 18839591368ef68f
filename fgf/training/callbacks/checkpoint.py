"""Checkpoints that are written on a timer and on a signal to stop."""

import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.plugins import TorchCheckpointIO

from fgf.training.distributed import DistributedContext
from fgf.utils.console import log_message
from fgf.utils.filesystem import write_atomically
from fgf.utils.system import is_submitit_job


class AtomicCheckpointIO(TorchCheckpointIO):
    """Writes beside the target and renames. Lightning writes to the temporary directory, whose move is not atomic."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        """Write `checkpoint` to `path`, or leave the previous file intact."""
        with write_atomically(Path(path)) as temporary_path, temporary_path.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # This is how torch reports a full disk.
                raise OSError(f"Cannot write the checkpoint {path}. Is the disk full?") from error


class TimedCheckpointCallback(Callback):
    """Saves to `file` every `interval_seconds`, and saves and exits on SIGTERM.

    The ranks agree between optimizer steps on whether to save or stop, so a signal can reach any of them at any time.
    """

    def __init__(self, file: Path, interval_seconds: float, context: DistributedContext) -> None:
        self.file = file
        self.interval_seconds = interval_seconds
        self.context = context
        self._last_save_time = time.monotonic()
        self._last_checked_step = 0
        self._received_signals: set[int] = set()
        self._previous_handlers: dict[int, Any] = {}

    def on_fit_start(self, trainer: Trainer, module: Any) -> None:
        """Install the signal handlers. Lightning's own broadcasts, and hangs if it interrupts another collective."""
        trainer._signal_connector.register_signal_handlers = lambda: None  # type: ignore[method-assign]
        for number in _get_stop_signals():
            self._previous_handlers[number] = signal.signal(number, self._record_signal)

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """Note the step at which the run starts or resumes."""
        self._last_checked_step = trainer.global_step

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Save or stop, unless gradients are being accumulated, which a checkpoint would lose."""
        if trainer.global_step == self._last_checked_step:
            return
        self._last_checked_step = trainer.global_step
        is_due = time.monotonic() - self._last_save_time >= self.interval_seconds
        self._save_or_stop(trainer, module, is_due and trainer.global_step != trainer.max_steps)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        """Handle a signal that arrived after the last step."""
        self._save_or_stop(trainer, module, is_due=False)

    def on_fit_end(self, *_: Any, **__: Any) -> None:
        """Restore the signal handlers."""
        for number, handler in self._previous_handlers.items():
            signal.signal(number, handler)

    on_exception = on_fit_end

    def save(self, trainer: Trainer, module: Any) -> None:
        """Write the checkpoint and the logs, unless the weights have diverged."""
        (has_diverged,) = self.context.reduce_any(not module.has_finite_state())
        if not has_diverged:
            for logger in trainer.loggers:
                getattr(logger, "write_file", logger.save)()
            trainer.save_checkpoint(self.file, weights_only=False)
        self._last_save_time = time.monotonic()

    def _record_signal(self, number: int, frame: object) -> None:
        self._received_signals.add(number)

    def _save_or_stop(self, trainer: Trainer, module: Any, is_due: bool) -> None:
        is_due, should_stop = self.context.reduce_any(is_due, bool(self._received_signals))
        if is_due or should_stop:
            self.save(trainer, module)
        if should_stop:
            log_message(f"Stopped at step {trainer.global_step:,}. The same command resumes.")
            for number in self._received_signals - {signal.SIGTERM}:
                self._previous_handlers[number](number, None)  # submitit's handler, which requeues the job.
            raise SystemExit(128 + signal.SIGTERM)


def _get_stop_signals() -> list[int]:
    if threading.current_thread() is not threading.main_thread():  # Only the main thread receives signals.
        return []
    if is_submitit_job() and callable(signal.getsignal(signal.SIGUSR2)):
        return [signal.SIGTERM, signal.SIGUSR2]  # SLURM's warning that the job's time limit is near.
    return [signal.SIGTERM]
