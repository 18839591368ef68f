"""The training data loader: one endless stream of batches, presented to Lightning in epochs."""

import itertools
import os
import random
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from pytorch_lightning.utilities.seed import isolate_rng
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from fgf.errors import FgfError
from fgf.training.sampler import Batch, IdentityBalancedBatchSampler

type Transform = Callable[[Tensor], Tensor]

TRANSFORM_SEED_OFFSET = 6  # Separates the transform's random stream from the samplers' and dropout's.


@dataclass
class BatchDataset(Dataset):
    """Maps a batch index to one Batch from each sampler."""

    samplers: list[IdentityBalancedBatchSampler]
    transform: Transform | None
    seed: int
    rank: int
    world_size: int

    def __getitem__(self, batch_index: int) -> list[Batch]:
        parts = [sampler.load_batch(batch_index, self.rank, self.world_size) for sampler in self.samplers]
        if self.transform is None:
            return parts
        entropy = [self.seed, batch_index, self.rank, TRANSFORM_SEED_OFFSET]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        with seed_random_generators(seed):
            return [part._replace(images=transform_images(part.images, self.transform)) for part in parts]


@contextmanager
def seed_random_generators(seed: int) -> Iterator[None]:
    """Seed the global generators that a user's transform may use, and restore them afterwards."""
    with isolate_rng(include_cuda=False):
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        yield


def transform_images(images: Tensor, transform: Transform) -> Tensor:
    """Transform one image at a time, because torchvision would give a batch the same random parameters."""
    outputs = torch.empty_like(images)
    for index, image in enumerate(images):
        output = transform(image.contiguous())
        if not isinstance(output, Tensor) or output.shape != image.shape or output.dtype != image.dtype:
            actual = f"{output.dtype} {tuple(output.shape)}" if isinstance(output, Tensor) else type(output).__name__
            raise FgfError(
                f"transform must return torch.uint8 {tuple(image.shape)} like its input, got {actual}. "
                "fgf crops and normalizes the image afterwards."
            )
        outputs[index] = output
    return outputs


@dataclass
class EpochLoader:
    """Yields `epoch_length` batches at each iteration, continuing where the previous iteration stopped.

    One DataLoader serves all epochs, so its workers keep prefetching across their boundaries. It starts at
    `get_first_index()`, which is called at the first batch, after Lightning has restored any checkpoint.
    With `repeats_first_epoch`, every epoch has the same batches.
    """

    dataset: BatchDataset
    epoch_length: int
    get_first_index: Callable[[], int]
    num_workers: int
    pin_memory: bool
    repeats_first_epoch: bool = False
    _batches: Iterator[list[Batch]] | None = None

    def __len__(self) -> int:
        return self.epoch_length

    def __iter__(self) -> Iterator[list[Batch]]:
        if self._batches is None or self.repeats_first_epoch:
            loader = DataLoader(
                self.dataset,
                batch_size=None,
                sampler=itertools.count(0 if self.repeats_first_epoch else self.get_first_index()),
                num_workers=self.num_workers,
                pin_memory=self.pin_memory,
                worker_init_fn=_ignore_external_sigterm,
                # Forked workers share the dataset's index; spawned ones would each copy it.
                multiprocessing_context="fork" if self.num_workers and sys.platform == "linux" else None,
            )
            self._batches = iter(loader)
        yield from itertools.islice(self._batches, self.epoch_length)

    def close(self) -> None:
        """Stop the workers."""
        shutdown_workers = getattr(self._batches, "_shutdown_workers", None)
        self._batches = None
        if shutdown_workers:
            shutdown_workers()


def _ignore_external_sigterm(worker_id: int) -> None:
    """Make a worker exit on SIGTERM only if its parent sent it.

    A scheduler signals every process, and the trainer needs its workers until it has saved a checkpoint.
    """
    if sys.platform != "linux":
        return
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])

    def wait_for_parent_signal() -> None:
        while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
            pass
        os._exit(0)

    threading.Thread(target=wait_for_parent_signal, daemon=True).start()
