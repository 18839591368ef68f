"""Report the training images that cannot be read."""

from pathlib import Path
from typing import Any

from pytorch_lightning import Callback, Trainer

from fgf.errors import FgfError
from fgf.training.distributed import SINGLE_PROCESS, DistributedContext
from fgf.training.sampler import Batch
from fgf.utils.console import log_message
from fgf.utils.filesystem import write_text

REPORT_FILE = "unreadable.txt"
CHECK_INTERVAL_BATCHES = 20  # Each check synchronizes the ranks.
MAX_UNREADABLE_FRACTION = 0.01
ALWAYS_TOLERATED_COUNT = 3


class UnreadableImagesCallback(Callback):
    """Lists skipped images in unreadable.txt, in the trainer's root directory, and raises if they exceed 1%."""

    def __init__(self, context: DistributedContext = SINGLE_PROCESS) -> None:
        self.context = context
        self._errors: set[str] = set()

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """Check the errors that are known from decoding, or from before the run was interrupted."""
        sampler = trainer.train_dataloader.dataset.samplers[0]  # type: ignore[union-attr]
        self._errors = set(sampler.images.errors.values())
        if trainer.global_step and _get_report_file(trainer).exists():
            self._errors.update(_get_report_file(trainer).read_text(encoding="utf-8").splitlines())
        self._check_errors(trainer)

    def on_train_batch_end(
        self, trainer: Trainer, module: Any, outputs: Any, batch: list[Batch], batch_idx: int
    ) -> None:
        """Record the batch's errors, and check at intervals."""
        self._errors.update(error for part in batch for error in part.errors.values())
        if (batch[0].batch_index + 1) % CHECK_INTERVAL_BATCHES == 0:
            self._check_errors(trainer)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        """Check once more, and say how many images were skipped."""
        self._check_errors(trainer)
        if self._errors:
            log_message(f"  Skipped {len(self._errors):,} unreadable images; {_get_report_file(trainer)} lists them.")

    def _check_errors(self, trainer: Trainer) -> None:
        self._errors = set().union(*self.context.gather(self._errors))
        file = _get_report_file(trainer)
        if self._errors and trainer.is_global_zero:
            write_text(file, "".join(f"{error}\n" for error in sorted(self._errors)))
        image_count = len(trainer.datamodule.train_faces)  # type: ignore[attr-defined]
        if len(self._errors) > max(MAX_UNREADABLE_FRACTION * image_count, ALWAYS_TOLERATED_COUNT):
            raise FgfError(
                f"{len(self._errors):,} of {image_count:,} training images are unreadable, and the limit is "
                f"{MAX_UNREADABLE_FRACTION:.0%}. {file} lists them; repair or remove them."
            )


def _get_report_file(trainer: Trainer) -> Path:
    return Path(trainer.default_root_dir) / REPORT_FILE
