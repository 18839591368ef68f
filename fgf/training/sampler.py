"""Identity-balanced batches. Each depends only on the seed and its index, so a run can resume at any step."""

import math
from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from fgf.data.alignment.localization import detect_missing_faces
from fgf.data.crops import Crops
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.inference.image_cache import InMemoryImageCache
from fgf.models.card import Preprocessing
from fgf.training.augment import UNIFORM_SAMPLES_PER_IMAGE


class Batch(NamedTuple):
    """One sampler's part of a training batch."""

    images: Tensor  # uint8 (N, 3, side, side) from the loader; float (N, 3, size, size) after augmentation.
    labels: Tensor
    uniform_samples: Tensor  # They determine the augmentation.
    errors: dict[int, str]  # Why an image could not be read, by image index.
    batch_index: int  # Counted from the start of the run, over all epochs.


class ImageSource(Protocol):
    """Random access to training images."""

    errors: dict[int, str]  # The unreadable images that are known in advance.

    @property
    def is_filled(self) -> bool:
        """Whether the images are in memory, and so need no loader workers."""

    def load(self, indices: np.ndarray, errors: dict[int, str]) -> Tensor:
        """Return uint8 (N, 3, side, side), and add the unreadable images to `errors`."""


def open_training_images(
    faces: FaceSet, preprocessing: Preprocessing, workspace: Path, cache_gb: float
) -> InMemoryImageCache:
    """Return `faces` with a margin for the random crop. They are decoded now if they fit in `cache_gb`."""
    faces = detect_missing_faces(faces, preprocessing.aligned, workspace)
    side = preprocessing.side if preprocessing.aligned else max(preprocessing.resize, preprocessing.side)
    return InMemoryImageCache(Crops(faces, side, align=preprocessing.aligned), cache_gb * 1e9).fill()


class IdentityBalancedBatchSampler:
    """Draws identities uniformly, and then `images_per_identity` consecutive images of each.

    `identities` has each image's identity index. `labels` has its class for the loss, if that differs.
    `batch_size` is over all ranks: every rank draws the same batch, and loads its own shard.
    Each image gets `extra_sample_count` uniform samples after those of its augmentation.
    """

    def __init__(
        self,
        images: ImageSource,
        identities: np.ndarray,
        batch_size: int,
        seed: tuple[int, ...],
        images_per_identity: int = 1,
        labels: np.ndarray | None = None,
        extra_sample_count: int = 0,
    ) -> None:
        self.extra_sample_count = extra_sample_count
        self.images = images
        self.batch_size = batch_size
        self.seed = seed
        self.images_per_identity = images_per_identity
        self.labels = identities if labels is None else labels
        self._sorted_indices = identities.argsort(kind="stable")
        self._image_counts = np.bincount(identities)
        self._offsets = self._image_counts.cumsum() - self._image_counts

    def sample_indices(self, batch_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the batch's image indices, and the uniform samples for its augmentation."""
        generator = np.random.default_rng([*self.seed, batch_index])
        identity_count = math.ceil(self.batch_size / self.images_per_identity)
        needs_replacement = identity_count > len(self._image_counts)
        identities = generator.choice(len(self._image_counts), identity_count, replace=needs_replacement)[:, None]
        image_counts = self._image_counts[identities]
        positions = (generator.integers(image_counts) + np.arange(self.images_per_identity)) % image_counts
        indices = self._sorted_indices[self._offsets[identities] + positions].ravel()[: self.batch_size]
        sample_counts = (UNIFORM_SAMPLES_PER_IMAGE, self.extra_sample_count)
        return indices, np.hstack([generator.random((self.batch_size, count), np.float32) for count in sample_counts])

    def load_batch(self, batch_index: int, rank: int = 0, world_size: int = 1) -> Batch:
        """Load the shard of `rank`. Readable images of the shard replace its unreadable ones."""
        indices, uniform_samples = self.sample_indices(batch_index)
        indices = np.array_split(indices, world_size)[rank]
        uniform_samples = np.array_split(uniform_samples, world_size)[rank]
        errors: dict[int, str] = {}
        images = self.images.load(indices, errors)
        if errors:
            is_unreadable = np.isin(indices, list(errors))
            if is_unreadable.all():
                raise FgfError(f"No image of a whole batch can be read. {next(iter(errors.values()))}")
            rows = np.arange(len(indices))
            rows[is_unreadable] = np.resize(rows[~is_unreadable], is_unreadable.sum())
            images = images[torch.from_numpy(rows)]
            indices = indices[rows]
        labels = torch.from_numpy(self.labels[indices]).long()
        return Batch(images, labels, torch.from_numpy(uniform_samples), errors, batch_index)
