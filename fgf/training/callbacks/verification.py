"""Verification during training, so that forgetting shows as a curve."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.utilities.seed import isolate_rng
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.data.benchmark_factory import create_benchmark
from fgf.data.datasets.factory import DEFAULT_WORKSPACE
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.inference.embed import Embedder, create_crops, embed_batches
from fgf.inference.image_cache import DECODE_BATCH_SIZE, InMemoryImageCache
from fgf.metrics.cosine import validate_embeddings
from fgf.metrics.operating_points import DEFAULT_FARS
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.metrics.precision import get_scoring_device
from fgf.models.card import Preprocessing
from fgf.overlap.membership import Membership
from fgf.overlap.subject_table import match_with_aliases
from fgf.training.lightning_module import FaceLightningModule
from fgf.utils.console import log_message
from fgf.utils.tracking import format_gar_key


class VerificationCallback(Callback):
    """Logs GAR for each protocol, subset and FAR: before the first step, every `every_n_steps`, and at the end.

    It works with any LightningModule, and leaves weights, modes and random state as they were. If EarlyStopping or
    ModelCheckpoint monitors one of its keys, it also verifies just before they read it.

    Args:
        benchmark: A path, a face set, or a dict of a benchmark's options.
        size: The side of the images in pixels, or a model's preprocessing.
        embed: Maps (module, uint8 RGB batch) to embeddings. By default the module is called on the batch.
        subsets: Maps a subset's name to its subjects' names, or to a mask of the benchmark's subjects.
        every_n_steps: Optimizer steps between verifications.
        fars: The false accept rates at which GAR is measured.
        workspace: The directory for cached detections and embeddings.
        prefix: Starts every key, to tell several benchmarks apart.
        cache_embeddings: Whether to keep a FaceLightningModule's first and last embeddings for an evaluation.
    """

    is_read_only = True

    def __init__(
        self,
        benchmark: str | Path | FaceSet | Benchmark | Mapping[str, Any],
        size: int | Preprocessing = 112,
        embed: Callable[[Any, Tensor], Tensor] | None = None,
        subsets: Mapping[str, Sequence[str] | Tensor] | None = None,
        every_n_steps: int = 1000,
        fars: Sequence[float] = DEFAULT_FARS,
        workspace: str | Path = DEFAULT_WORKSPACE,
        prefix: str = "",
        cache_embeddings: bool = False,
    ) -> None:
        if every_n_steps < 1:
            raise FgfError(f"every_n_steps must be at least 1, got {every_n_steps}.")
        if not fars or not all(0 < far < 1 for far in fars):
            raise FgfError(f"fars must be a non-empty sequence of values in (0, 1), got {fars}.")
        self.workspace = Path(workspace).expanduser()
        self.benchmark = create_benchmark(benchmark, self.workspace)
        self.preprocessing = Preprocessing(size=size, resize=size) if isinstance(size, int) else size
        self.embed = embed
        self.subset_masks: dict[str, Tensor | None] = {"all": None}
        for name, subjects in (subsets or {}).items():
            self.subset_masks[name] = _create_subject_mask(self.benchmark, subjects)
        self.every_n_steps = every_n_steps
        self.fars = list(fars)
        self.prefix = prefix
        self.cache_embeddings = cache_embeddings

        self.latest_metrics: dict[str, float] = {}
        self.last_verified_step: int | None = None
        self._crops = create_crops(self.benchmark.faces, self.preprocessing, self.workspace)
        self._shard_images: InMemoryImageCache | None = None
        self._embedder: Embedder | None = None

    @property
    def gar(self) -> float:
        """The latest GAR over all subjects, at the first of `fars`."""
        return self.latest_metrics.get(self.prefix + format_gar_key("all", OVERALL_PROTOCOL, self.fars[0]), math.nan)

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Verify the initial weights."""
        self.last_verified_step = None
        self._shard_images = None
        if trainer.global_step % self.every_n_steps == 0:
            self.verify(trainer, pl_module)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any) -> None:
        """Verify if it is due. The last step is left to `on_train_end`, before which a callback may change weights."""
        step = trainer.global_step
        monitors = self._find_monitors(trainer)
        intervals = [getattr(monitor, "_every_n_train_steps", 0) for monitor in monitors]
        if step != trainer.max_steps:
            intervals.append(self.every_n_steps)
        if any(interval and step % interval == 0 for interval in intervals):
            self.verify(trainer, pl_module)
        elif step != self.last_verified_step:  # The metrics are those of earlier weights.
            for key in self.latest_metrics:
                trainer.callback_metrics.pop(key, None)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Verify if another callback is about to read a GAR."""
        if self._find_monitors(trainer) and not trainer.sanity_checking:
            self.verify(trainer, pl_module)

    on_validation_epoch_end = on_train_epoch_end

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Verify the final weights."""
        self.verify(trainer, pl_module)

    def verify(self, trainer: Trainer, module: LightningModule) -> None:
        """Compute and log the GARs, unless that was done at this step."""
        if trainer.global_step != self.last_verified_step:
            self.last_verified_step = trainer.global_step
            with _preserve_state(module):
                embeddings = self._compute_embeddings(trainer, module)
            self.latest_metrics = self._compute_gars(embeddings.to(get_scoring_device(module.device)))
            for logger in trainer.loggers:
                logger.log_metrics(self.latest_metrics, trainer.global_step)
        trainer.callback_metrics.update({key: torch.tensor(value) for key, value in self.latest_metrics.items()})

    def _find_monitors(self, trainer: Trainer) -> list[Callback]:
        """Return the callbacks that monitor one of this callback's keys."""
        callbacks = trainer.callbacks  # type: ignore[attr-defined]
        return [other for other in callbacks if str(getattr(other, "monitor", "")).startswith(f"{self.prefix}gar/")]

    def _compute_gars(self, embeddings: Tensor) -> dict[str, float]:
        try:
            validate_embeddings(embeddings, f"Verification at step {self.last_verified_step} is skipped")
        except FgfError as error:
            log_message(str(error))
            return dict.fromkeys(self.latest_metrics, math.nan)
        scorer = self.benchmark.create_scorer(embeddings)
        metrics = {}
        for (subset, mask), protocol in product(self.subset_masks.items(), self.benchmark.pairing.protocols):
            for far, rate in zip(self.fars, scorer.compute_rates(protocol, self.fars, mask), strict=True):
                if not rate.empty_reason:
                    metrics[self.prefix + format_gar_key(subset, protocol, far)] = float(rate.gar[0])
        return metrics

    def _compute_embeddings(self, trainer: Trainer, module: LightningModule) -> Tensor:
        is_plain_face_module = isinstance(module, FaceLightningModule) and (
            type(module).forward is FaceLightningModule.forward and self.embed is None
        )
        if is_plain_face_module and trainer.world_size == 1:
            return self._embed_as_evaluation(trainer, module)
        with trainer.precision_plugin.forward_context():
            return self._embed_shards(trainer, module)

    def _embed_as_evaluation(self, trainer: Trainer, module: Any) -> Tensor:
        """Embed with the evaluation's optimized float32 copy of the model, and with its cache."""
        if self._embedder is None or self._embedder.device != module.device:
            benchmark = self.benchmark
            keep_norm = not benchmark.rows_are_images
            self._embedder = Embedder(benchmark.faces, self.workspace, module.device, benchmark.flip, keep_norm)
        # A layer that keeps its last output cannot be copied while that output has gradients, so run it without.
        module.model.get_embedding_size()
        use_cache = self.cache_embeddings and trainer.global_step in (0, trainer.max_steps)
        with torch.autocast(module.device.type, enabled=False):
            return self._embedder.embed(module.model, "the model", use_cache=use_cache)

    def _embed_shards(self, trainer: Trainer, module: LightningModule) -> Tensor:
        """Each rank embeds a contiguous shard of the images, with rank 0's BatchNorm statistics."""
        shards = np.array_split(np.arange(len(self._crops.faces)), trainer.world_size)
        if self._shard_images is None:
            shard_faces = self._crops.faces.take(shards[trainer.global_rank])
            self._shard_images = InMemoryImageCache(replace(self._crops, faces=shard_faces))
        if trainer.world_size > 1:
            for buffer in module.buffers():
                torch.distributed.broadcast(buffer, src=0)
        embeddings = embed_batches(
            lambda images: self.embed(module, images) if self.embed else module(images),
            self._shard_images.iterate_batches(DECODE_BATCH_SIZE),
            module.device,
            self.benchmark.flip,
        )
        if trainer.world_size == 1:
            return embeddings
        padded = torch.nn.functional.pad(embeddings, (0, 0, 0, len(shards[0]) - len(embeddings)))
        gathered = trainer.strategy.all_gather(padded)
        return torch.cat([part[: len(shard)] for part, shard in zip(gathered, shards, strict=True)])


def _create_subject_mask(benchmark: Benchmark, subjects: Sequence[str] | Tensor) -> Tensor:
    if isinstance(subjects, Tensor):
        return subjects
    matches = match_with_aliases(benchmark, list(set(subjects)))
    return Membership(len(benchmark.subjects), {"subset": matches}).get_accepted_mask(["subset"])


@contextmanager
def _preserve_state(module: LightningModule) -> Iterator[None]:
    """Put `module` in eval mode, and afterwards restore its modes and buffers, and every random generator."""
    modes = {layer: layer.training for layer in module.modules()}
    saved_buffers = [(buffer, buffer.clone()) for buffer in module.buffers()]
    try:
        with isolate_rng(include_cuda=False), torch.random.fork_rng(devices=[module.device] if module.on_gpu else []):
            module.eval()
            yield
    finally:
        for layer, is_training in modes.items():
            layer.training = is_training
        for buffer, saved_buffer in saved_buffers:
            buffer.copy_(saved_buffer)
