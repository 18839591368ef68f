"""The model, data and recipe that a strategy can use."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgf.data.crops import Crops
from fgf.data.datasets.factory import DEFAULT_WORKSPACE
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.inference.embed import create_crops, embed_batches
from fgf.inference.image_cache import InMemoryImageCache
from fgf.models.face_model import FaceModel
from fgf.models.losses import ClassificationLoss, create_classifier
from fgf.models.optimization import optimize_for_inference
from fgf.training.recipe import Recipe
from fgf.training.sampler import open_training_images
from fgf.utils.config import load_preset
from fgf.utils.console import report_progress

if TYPE_CHECKING:
    from fgf.training.strategies.base import Strategy

IMAGES_PER_CENTROID = 8
CENTROID_BATCH_SIZE = 64


@dataclass
class Setup:
    """What a strategy gets in `prepare`. Create it while `model` still has its initial weights, which it copies."""

    model: FaceModel  # The model that will be trained.
    old_set: FaceSet | None = None
    recipe: Recipe = field(default_factory=Recipe.create)
    seed: int = 0
    workspace: Path = DEFAULT_WORKSPACE
    decoded_cache_gb: float = load_preset("trainer/default")["decoded_cache_gb"]
    reference: FaceSet | None = None  # General faces, which are in no benchmark. Their labels may be meaningless.
    faces: FaceSet | None = None  # The training set.

    def __post_init__(self) -> None:
        self.initial_model = self.model.clone()

    @property
    def device(self) -> torch.device:
        """The model's device."""
        return self.model.mean.device

    @cached_property
    def teacher(self) -> FaceModel:
        """The model with its initial weights, frozen and optimized for inference."""
        return optimize_for_inference(self.initial_model, self.device).requires_grad_(False)

    @cached_property
    def classifier(self) -> ClassificationLoss:
        """The old classifier, frozen."""
        return create_classifier(self.model.card.loss, self.model.classifier).to(self.device)

    def check_requirements(self, name: str, strategy: "Strategy") -> None:
        """Raise if `strategy` needs data or a classifier that is missing."""
        has_stored_reference = strategy.remembers_reference and bool(self.model.covariances)
        if strategy.needs_reference and self.reference is None and not has_stored_reference:
            raise FgfError(f"strategy={name} needs general faces. Give the DataModule general=DIR.")
        if strategy.needs_old_images and self.old_set is None:
            raise FgfError(f"strategy={name} needs the old identities' images. Give the DataModule old=DIR.")
        if strategy.needs_classifier and "weight" not in self.model.classifier:
            raise FgfError(
                f"strategy={name} needs the old classifier, and the model has none. "
                "docs/strategies.md lists those that work without one."
            )

    def get_reference_faces(self) -> FaceSet:
        """Return `reference`, which must be there."""
        if self.reference is None:
            raise FgfError("This strategy needs general faces as Setup's reference, got None.")
        return self.reference

    def get_classifier(self, faces: FaceSet) -> tuple[ClassificationLoss, np.ndarray]:
        """Return a frozen classifier of the identities of `faces`, and each image's class in it.

        If the old classifier lacks any of them, their centroids serve as the classifier.
        """
        class_by_id = {identity_id: index for index, identity_id in enumerate(self.model.card.classes or ())}
        if "weight" in self.model.classifier and all(identity_id in class_by_id for identity_id in faces.ids):
            classes = np.array([class_by_id[identity_id] for identity_id in faces.ids])
            return self.classifier, classes[faces.labels]
        return create_classifier(None, {"weight": self.compute_centroids(faces)}).to(self.device), faces.labels

    def compute_centroids(self, faces: FaceSet) -> Tensor:
        """Return the teacher's unit-length mean embedding of each identity, as (identities, embedding_size)."""
        sample = faces.take(faces.rank_within_identity(self.seed) < IMAGES_PER_CENTROID)
        crops = create_crops(sample, self.model.preprocessing, self.workspace)
        batches = crops.iterate_batches(CENTROID_BATCH_SIZE, errors={})
        labels = torch.tensor(sample.labels, dtype=torch.long, device=self.device)
        sums = torch.zeros(len(faces.ids), self.model.get_embedding_size(), device=self.device)
        with report_progress("Computing class centroids", len(sample)) as advance:
            for batch, batch_labels in zip(batches, labels.split(CENTROID_BATCH_SIZE), strict=True):
                sums.index_add_(0, batch_labels, embed_batches(self.teacher.features, [batch], self.device))
                advance(len(batch))
        return normalize(sums)

    def sample_balanced_crops(self, faces: FaceSet, max_images: int) -> Crops:
        """Sample up to `max_images` of `faces`. Every identity gives one image before any gives a second."""
        tie_breaker = np.random.default_rng([self.seed, 5]).random(len(faces))
        indices = np.lexsort([tie_breaker, faces.rank_within_identity(self.seed)])[:max_images]
        return create_crops(faces.take(np.sort(indices)), self.model.preprocessing, self.workspace)

    def freeze_all_except(self, weights: Sequence[Tensor]) -> None:
        """Freeze every parameter of the model that is not in `weights`."""
        trainable_ids = set(map(id, weights))
        for weight in self.model.parameters():
            weight.requires_grad_(weight.requires_grad and id(weight) in trainable_ids)

    def open_images(self, faces: FaceSet) -> InMemoryImageCache:
        """Return `faces` as a sampler takes them."""
        return open_training_images(faces, self.model.preprocessing, self.workspace, self.decoded_cache_gb)
