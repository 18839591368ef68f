"""FaceSet, the dataset type that every reader returns."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from functools import cached_property
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from fgf.data import images
from fgf.data.stores import ImageStore
from fgf.errors import FgfError
from fgf.utils.console import report_progress
from fgf.utils.filesystem import compute_digest

READER_THREAD_COUNT = 8  # Reading is I/O-bound, so this does not depend on the CPU count.
IMAGES_PER_TASK = 256
MAX_FULLY_HASHED_IMAGES = 20_000
FINGERPRINT_SAMPLE_SIZE = 1_000

# The per-image annotations, and the value of each for an image that lacks it.
_DETAIL_DEFAULTS = {
    "regions": np.full(4, np.nan, np.float32),  # The padded face box: x1, y1, x2, y2.
    "landmarks": np.full((5, 2), np.nan, np.float32),  # Eyes, nose and mouth corners: x, y.
    "aligned": np.array(False),  # Whether the image is already aligned to ArcFace's template.
    "roles": np.array(0, np.int8),  # A Role.
    "cropped": np.array(False),  # Whether the image is already cropped to the face.
    "detection": np.array(0, np.int8),  # A DetectionStatus.
    "quarter_turns": np.array(0, np.int8),  # Counterclockwise turns of 90 degrees that make the face upright.
}
_HASHED_DETAILS = ("aligned", "landmarks", "regions", "roles", "quarter_turns")


class Role(IntEnum):
    """The relation of an image to the subject that it is filed under. Only DFW has roles other than NORMAL."""

    NORMAL = 0
    VALIDATION = 1
    DISGUISED = 2
    IMPERSONATOR = 3


class DetectionStatus(IntEnum):
    """The face detector's result for an image."""

    NOT_NEEDED = 0
    ONE_FACE = 1
    SEVERAL_FACES = 2
    NO_FACE = 3
    ALREADY_ALIGNED = 4


class UnreadableImageError(FgfError):
    """An image is missing, corrupt or too large."""


@dataclass(frozen=True)
class FaceSet(Dataset[tuple[Tensor, int]]):
    """An immutable dataset of face images with identity labels. `faces[i]` is `(faces.image(i), label)`.

    It is backed by arrays, so that millions of images take little memory and DataLoader workers share it.

    Attributes:
        source: The file or directory that was opened.
        store: The encoded images.
        labels: (images,) indices into `ids` and `identities`.
        ids: The dataset's identifier of each identity: a directory name, an MID or a number.
        identities: The name of each identity, or its id if the dataset has no names.
        details: Per-image annotations. Read them with `get_detail`.
        rows: (images,) rows of `store`. None means all rows, in order.
    """

    source: Path
    store: ImageStore
    labels: np.ndarray
    ids: list[str]
    identities: list[str]
    details: dict[str, np.ndarray] = field(default_factory=dict)
    rows: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, int]:
        label = int(self.labels[index])  # Raises the IndexError that ends iteration.
        return self.image(index), label

    def __repr__(self) -> str:
        return f"FaceSet({len(self):,} images of {len(self.ids):,} identities, from {self.source})"

    def get_detail(self, name: str) -> np.ndarray:
        """Return one annotation for every image, or its default value if the set lacks it.

        `name` is "regions", "landmarks", "aligned", "cropped", "roles", "detection" or "quarter_turns".
        """
        if name in self.details:
            return self.details[name]
        default = _DETAIL_DEFAULTS[name]
        return np.broadcast_to(default, (len(self), *default.shape))

    @property
    def impersonator_mask(self) -> np.ndarray:
        """(images,) whether each image shows an impersonator of its subject."""
        return self.get_detail("roles") == Role.IMPERSONATOR

    def with_details(self, **details: np.ndarray) -> FaceSet:
        """Return a copy with the annotations in `details` added or replaced."""
        return replace(self, details=self.details | details)

    def mark_aligned(self) -> FaceSet:
        """Return a copy whose images count as already aligned."""
        return self.with_details(aligned=np.broadcast_to(True, len(self)))

    def mark_cropped(self) -> FaceSet:
        """Return a copy whose images count as already cropped."""
        return self.with_details(cropped=np.broadcast_to(True, len(self)))

    def apply_crop_flags(self, boxes: bool, aligned: bool) -> FaceSet:
        """Apply the user's options: `boxes=False` marks the images as cropped, and `aligned=True` as aligned."""
        faces = self if boxes else self.mark_cropped()
        return faces.mark_aligned() if aligned else faces

    def take(self, selection: np.ndarray) -> FaceSet:
        """Return the images in `selection`, a mask or indices. Identities with no image left are dropped."""
        remaining_labels, labels = np.unique(self.labels[selection], return_inverse=True)
        return replace(
            self,
            labels=labels.astype(np.int32),
            ids=[self.ids[label] for label in remaining_labels],
            identities=[self.identities[label] for label in remaining_labels],
            details={name: values[selection] for name, values in self.details.items()},
            rows=self.get_store_rows()[selection],
        )

    def rank_within_identity(self, seed: int) -> np.ndarray:
        """Return each image's index in a random permutation of its identity's images."""
        order = np.lexsort([np.random.default_rng(seed).random(len(self)), self.labels])
        sorted_labels = self.labels[order]
        ranks = np.empty(len(self), np.int64)
        ranks[order] = np.arange(len(self)) - np.searchsorted(sorted_labels, sorted_labels)
        return ranks

    def sample_indices(self, max_count: int) -> range:
        """Return up to `max_count` evenly spaced image indices."""
        return range(0, len(self), len(self) // max_count + 1)

    def get_store_rows(self) -> np.ndarray:
        """Return each image's row in `store`."""
        return np.arange(len(self)) if self.rows is None else self.rows

    def get_path(self, index: int) -> str:
        """Return the path of image `index`, relative to the dataset's root."""
        return self.store.get_path(self._get_store_row(index))

    def get_paths(self) -> list[str]:
        """Return the path of every image, relative to the dataset's root."""
        return self.store.get_paths(self.get_store_rows())

    def read_bytes(self, index: int) -> bytes:
        """Return the encoded bytes of image `index`."""
        with self.wrap_read_errors(index):
            return self.store.read_bytes(self._get_store_row(index))

    def image(self, index: int) -> Tensor:
        """Return image `index`, uncropped, as uint8 RGB of shape (3, height, width)."""
        with self.wrap_read_errors(index):
            pixels = np.array(images.decode_rgb(images.open_image(self.read_bytes(index))))
        return torch.from_numpy(pixels).permute(2, 0, 1)

    def load_face(self, index: int, side: int, zoom: float = 1.0, align: bool = False) -> np.ndarray:
        """Return the face in image `index` as a model's input: uint8 RGB of shape (side, side, 3).

        With `align`, an unaligned image is warped to ArcFace's template by its landmarks. Otherwise the result is a
        center crop that spans the fraction `zoom` of the face region.
        """
        with self.wrap_read_errors(index):
            image = images.open_image(self.read_bytes(index))
            if align and not self.get_detail("aligned")[index]:
                return np.asarray(images.warp_to_template(image, self.get_detail("landmarks")[index], side))
            region = _DETAIL_DEFAULTS["regions"] if align else self.get_detail("regions")[index]
            pixels = np.asarray(images.crop_center_square(image, region, side, zoom))
            if "quarter_turns" in self.details:
                pixels = np.rot90(pixels, self.details["quarter_turns"][index]).copy()
            return pixels

    @contextmanager
    def wrap_read_errors(self, index: int) -> Iterator[None]:
        """Convert any exception in the context to an UnreadableImageError that names image `index`."""
        self._get_store_row(index)  # An IndexError is not a read error.
        try:
            yield
        except UnreadableImageError:
            raise
        except Exception as error:  # Decoders raise many exception types for corrupt images.
            cause = getattr(error, "strerror", None) or str(error).rstrip(".")
            raise UnreadableImageError(f"Cannot read {self.get_path(index)} in {self.source}: {cause}.") from error

    def map_in_threads[Value](self, function: Callable[[int], Value], indices: range) -> list[Value]:
        """Return `function(index)` for each of the image `indices`, in order, and report the progress."""
        tasks = [indices[start : start + IMAGES_PER_TASK] for start in range(0, len(indices), IMAGES_PER_TASK)]
        values: list[Value] = []
        with (
            ThreadPoolExecutor(READER_THREAD_COUNT) as pool,
            report_progress(f"Reading {self.source.name}", len(indices)) as advance,
        ):
            for task_values in pool.map(lambda task: list(map(function, task)), tasks):
                values += task_values
                advance(len(task_values))
        return values

    def compute_image_digests(self, stride: int = 1) -> np.ndarray:
        """Return the SHA-256 of the bytes and crop of every `stride`-th image. Paths are not hashed."""
        digests = self.map_in_threads(self._compute_image_digest, range(0, len(self), stride))
        return np.frombuffer(b"".join(digests), "V32")

    def compute_content_digest(self, stride: int = 1) -> str:
        """Return one hash of `compute_image_digests(stride)`."""
        return hashlib.sha256(self.compute_image_digests(stride).tobytes()).hexdigest()

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the ids, labels and images, which identifies a training set. A large set's images are sampled."""
        stride = 1 if len(self) <= MAX_FULLY_HASHED_IMAGES else len(self) // FINGERPRINT_SAMPLE_SIZE
        layout_hasher = hashlib.sha256(self.labels.astype(np.int32).tobytes())
        if stride > 1 and self.rows is not None:
            layout_hasher.update(self.rows.tobytes())
        return compute_digest(self.ids, layout_hasher.hexdigest(), self.compute_content_digest(stride))

    def _compute_image_digest(self, index: int) -> bytes:
        hasher = hashlib.sha256()
        for name in _HASHED_DETAILS:
            if name in self.details:
                hasher.update(self.details[name][index].tobytes())
        with suppress(UnreadableImageError), self.wrap_read_errors(index):
            encoded = self.store.read_bytes(self._get_store_row(index))
            hasher.update(encoded)
            if images.has_revised_decoding(encoded):
                hasher.update(b"revised decoding")
        return hasher.digest()

    def _get_store_row(self, index: int) -> int:
        return range(len(self))[index] if self.rows is None else int(self.rows[index])
