"""Embed face sets, with caches of the decoded images and of the embeddings."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgf.data.alignment import localization
from fgf.data.alignment.localization import detect_missing_faces, list_detection_problems
from fgf.data.cache import Arrays, load_or_build_arrays
from fgf.data.crops import Crops
from fgf.data.face_set import FaceSet
from fgf.inference.behavior import compute_behavior_key
from fgf.inference.image_cache import DECODE_BATCH_SIZE, InMemoryImageCache
from fgf.models.card import Preprocessing
from fgf.models.face_model import FaceModel
from fgf.models.optimization import estimate_batch_size, get_default_batch_size, optimize_for_inference
from fgf.utils.console import report_progress


def create_crops(faces: FaceSet, preprocessing: Preprocessing, workspace: Path) -> Crops:
    """Return `faces` cropped for evaluation with `preprocessing`. Face detections are cached in `workspace`."""
    faces = detect_missing_faces(faces, preprocessing.aligned, workspace)
    return Crops(faces, preprocessing.side, preprocessing.zoom, preprocessing.aligned)


@torch.no_grad()
def embed_batches(
    model: Callable[[Tensor], Tensor],
    batches: Iterable[Tensor],
    device: torch.device,
    flip: bool = False,
    keep_norm: bool = False,
    batch_size: int | None = None,
) -> Tensor:
    """Embed every image in `batches`, and return float32 (images, dimensions) on `device`.

    Args:
        model: Maps a batch of images to their embeddings.
        batches: Tensors of shape (N, 3, side, side).
        device: The device of `model`.
        flip: Whether to add the mirror image's embedding before L2 normalisation, as InsightFace does.
        keep_norm: Whether to skip L2 normalisation.
        batch_size: The maximum number of images in one call of `model`. By default, it depends on their side.
    """
    outputs = []
    for batch in batches:
        split_size = batch_size or get_default_batch_size(batch.shape[-1], device)
        for images in batch.to(device).split(split_size):
            embeddings = model(images).float()
            if flip:
                embeddings = embeddings + model(images.flip(3))
            outputs.append(embeddings if keep_norm else normalize(embeddings))
    return torch.cat(outputs)


@dataclass(frozen=True)
class _UniqueImages:
    """A face set without repeated images, which pair lists have many of, cropped for one preprocessing."""

    preprocessing: Preprocessing
    cache: InMemoryImageCache
    inverse_indices: np.ndarray  # For each image of the face set, its index among the unique images.
    content_digest: str


@dataclass
class Embedder:
    """Embeds one face set with any number of models, which share the hashing and decoding of its images.

    `flip` and `keep_norm` are as for `embed_batches`. `detection_problems` collects the face detector's
    (path, problem) pairs. With `allows_unreadable`, an unreadable image gets a row of NaN, and does not raise.
    """

    faces: FaceSet
    workspace: Path
    device: torch.device
    flip: bool = False
    keep_norm: bool = False
    allows_unreadable: bool = False

    def __post_init__(self) -> None:
        self.detection_problems: set[tuple[str, str]] = set()
        self._images: _UniqueImages | None = None

    def embed(self, model: FaceModel, name: str, use_cache: bool = True) -> Tensor:
        """Return each face's embedding, (faces, dimensions) on the CPU. `name` labels the model in the progress bar.

        With `use_cache`, embeddings are cached in the workspace. Their key covers the weights, the preprocessing, the
        network's output on a probe image, and every image's bytes.
        """
        if self._images is None or self._images.preprocessing != model.preprocessing:
            self._images = self._find_unique_images(model.preprocessing)
        images = self._images

        def compute_arrays() -> Arrays:
            return {"embeddings": self._compute_embeddings(model, name, images.cache).cpu().numpy()}

        if use_cache:
            key = (
                localization.VERSION,
                compute_behavior_key(model, self.workspace),
                images.content_digest,
                self.flip,
                self.keep_norm,
                self.device.type,
                *(["allows unreadable"] if self.allows_unreadable else []),
            )
            arrays = load_or_build_arrays(self.workspace, "embeddings", key, compute_arrays, always=True)
        else:
            arrays = compute_arrays()
        return torch.from_numpy(arrays["embeddings"][images.inverse_indices])

    def _find_unique_images(self, preprocessing: Preprocessing) -> _UniqueImages:
        crops = create_crops(self.faces, preprocessing, self.workspace)
        self.detection_problems.update(list_detection_problems(crops.faces))
        digests, first_indices, inverse_indices = np.unique(
            crops.faces.compute_image_digests(), return_index=True, return_inverse=True
        )
        cache = InMemoryImageCache(replace(crops, faces=crops.faces.take(first_indices)))
        return _UniqueImages(preprocessing, cache, inverse_indices, hashlib.sha256(digests.tobytes()).hexdigest())

    def _compute_embeddings(self, model: FaceModel, name: str, cache: InMemoryImageCache) -> Tensor:
        optimized = optimize_for_inference(model, self.device)
        batch_size = estimate_batch_size(optimized, self.device)
        errors: dict[int, str] | None = {} if self.allows_unreadable else None
        batches = self._iterate_batches(cache, f"Embedding with {name}", errors)
        embeddings = embed_batches(optimized.features, batches, self.device, self.flip, self.keep_norm, batch_size)
        optimized.to("meta")  # Free the weights now: a traced network is a reference cycle.
        embeddings[list(errors or ())] = torch.nan
        return embeddings

    def _iterate_batches(
        self, cache: InMemoryImageCache, description: str, errors: dict[int, str] | None
    ) -> Iterator[Tensor]:
        batch_size = max(get_default_batch_size(cache.crops.side, self.device), DECODE_BATCH_SIZE)
        with report_progress(description, len(cache.crops.faces)) as advance:
            for batch in cache.iterate_batches(batch_size, errors):
                yield batch
                advance(len(batch))
