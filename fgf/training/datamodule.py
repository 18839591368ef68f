"""The LightningDataModule."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningDataModule

from fgf.data import splits
from fgf.data.alignment.localization import detect_missing_faces
from fgf.data.benchmark import Benchmark
from fgf.data.datasets.factory import DEFAULT_WORKSPACE
from fgf.data.face_set import FaceSet
from fgf.data.hashes import UNREADABLE_HASH, compute_image_hashes
from fgf.data.subsets import DatasetSettings, filter_identities, open_dataset, sample_subset
from fgf.errors import FgfError
from fgf.models.card import Preprocessing
from fgf.models.losses import IMPERSONATOR_LABEL
from fgf.overlap.split_membership import match_across_datasets, match_within_dataset
from fgf.training.augment import UNIFORM_SAMPLES_PER_IMAGE, augment_batch
from fgf.training.loader import BatchDataset, EpochLoader, Transform
from fgf.training.provenance import Provenance, describe_training_set
from fgf.training.recipe import CONTRASTIVE_IMAGES_PER_IDENTITY, Augmentation
from fgf.training.sampler import Batch, IdentityBalancedBatchSampler, open_training_images
from fgf.training.simulation import SIMULATION_SAMPLES_PER_IMAGE, Simulator
from fgf.utils.config import create_component, load_preset
from fgf.utils.settings import validate_config
from fgf.utils.system import get_cpu_count

MAX_WORKERS = 16
FINETUNE_RECIPE = load_preset("gentle_recipe")

type DatasetArgument = str | Path | FaceSet | Mapping[str, Any]


class FaceDataModule(LightningDataModule):
    """Identity-balanced, augmented batches from any dataset that fgf reads.

    A batch is a list of `Batch`: the training images first, then those that each strategy rehearses. An epoch has as
    many images as the training set.

    Args:
        faces: The training set: a path, a face set, or a dict of its options with a `root`.
        preprocessing: The model's, as in `model.preprocessing`.
        batch_size: Images in a batch, over all devices.
        general: Reference faces, for `anchor` and `nullspace`. They need no labels.
        old: The model's own training set, for `replay` and `ewc`.
        holdout: Whether to hold out `benchmarks` from `faces` and `general`, as train.py does.
        photos_per_person: Images of one identity in a batch. The default is 1, or 4 for a loss with no classifier.
        augment: The recipe's `grey`, `colour`, `degrees`, `zoom`, `transform` and `simulation`.
        transform: A function of one uint8 (3, H, W) image, applied before the random crop and flip.
        num_workers: Loader processes for each device. By default a GPU gets the spare cores, and a CPU none.
        decoded_cache_gb: A dataset that fits in this size is decoded once, into memory.
        seed: Determines the batches, augmentation and dropout. The default is that of `seed_everything`, or 0.
        split_seed: Determines the holdout and the subsets.
        workspace: The directory for cached indexes and detections.
        provenance: What the trained model's lineage records. By default it is derived from `faces`.
        dataset_options: Options of `faces`, such as `aligned`, `people` or `exclude`.
    """

    train_faces: FaceSet  # Available after `setup`.

    def __init__(
        self,
        faces: DatasetArgument,
        preprocessing: Preprocessing,
        batch_size: int = FINETUNE_RECIPE["batch_size"],
        *,
        general: DatasetArgument | None = None,
        old: DatasetArgument | None = None,
        holdout: bool = False,
        photos_per_person: int | None = None,
        augment: Augmentation | Mapping[str, Any] | None = None,
        transform: Transform | None = None,
        num_workers: int | None = None,
        decoded_cache_gb: float = load_preset("trainer/default")["decoded_cache_gb"],
        seed: int | None = None,
        split_seed: int = 0,
        workspace: str | Path = DEFAULT_WORKSPACE,
        provenance: Provenance | None = None,
        **dataset_options: Any,
    ) -> None:
        super().__init__()
        if not isinstance(preprocessing, Preprocessing):
            raise FgfError(f"preprocessing must be a model's, as in model.preprocessing, got {preprocessing!r}.")
        if batch_size < 2:
            raise FgfError(f"batch_size must be at least 2, got {batch_size}.")
        if photos_per_person is not None and photos_per_person < 1:
            raise FgfError(f"photos_per_person must be at least 1, got {photos_per_person}.")
        if not isinstance(augment, Augmentation):
            augment = Augmentation.create(**FINETUNE_RECIPE["augment"] | dict(augment or {}))
        if transform and augment.transform:
            raise FgfError(f"Give transform or augment.transform, not both: got {transform} and {augment.transform}.")
        self.preprocessing = preprocessing
        self.batch_size = batch_size
        self.holdout = holdout
        self.photos_per_person = photos_per_person
        self.augment = augment
        self.transform = create_component(augment.transform, "transform") if augment.transform else transform
        self.num_workers = num_workers
        self.decoded_cache_gb = decoded_cache_gb
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", "0")) if seed is None else seed
        self.split_seed = split_seed
        self.workspace = Path(workspace).expanduser()
        self.provenance = provenance

        self.reference_faces: FaceSet | None = None
        self.old_faces: FaceSet | None = None
        self.benchmarks: dict[str, Benchmark] = {}
        self.rehearsal_samplers: list[IdentityBalancedBatchSampler] = []
        self._sources = {"new": _parse_dataset(faces, dataset_options)}
        for role, dataset in {"general": general, "old": old}.items():
            if dataset is not None:
                self._sources[role] = _parse_dataset(dataset, {})
        self._datasets: dict[str, FaceSet] = {}
        self._loader: EpochLoader | None = None
        self._simulator = Simulator(augment.simulation, preprocessing) if augment.simulation else None

    @property
    def num_classes(self) -> int:
        """The number of training identities. It is available after `setup`."""
        return len(self.train_faces.ids)

    def prepare_data(self) -> None:
        """Index the datasets and detect the training faces. Both are cached in the workspace, for the other ranks."""
        for role, (faces, settings) in self._sources.items():
            if role not in self._datasets:
                if faces is None:
                    assert settings.root is not None
                    faces = open_dataset(settings.root, settings, self.workspace, allow_unlabeled=role == "general")
                self._datasets[role] = filter_identities(faces, settings)
        self._detect_faces(self._split_training_set()[0])

    def setup(self, stage: str = "fit") -> None:
        """Split the datasets into training faces, reference faces and, with `holdout`, benchmarks."""
        if not self._datasets:
            self.prepare_data()
        train_faces, holdouts = self._split_training_set()
        if len(train_faces.ids) < 2:
            raise FgfError(f"Training needs 2 or more identities, but {train_faces.source} has {len(train_faces.ids)}.")
        self.train_faces = self._detect_faces(train_faces)
        subsets = {role: self._sample_subset(faces, role) for role, faces in self._datasets.items() if role != "new"}
        self.old_faces = subsets.get("old")
        self.reference_faces = subsets.get("general")
        general = self.reference_faces
        if self.holdout and general is not None and len(general) > len(general.ids):  # Unlabeled faces give none.
            self.reference_faces, _, holdouts["general"] = splits.split_general_set(general, self.split_seed)
        self.benchmarks = {role: self._create_benchmark(role, faces) for role, faces in holdouts.items()}

    def adapt_to_loss(self, has_classifier: bool) -> None:
        """Drop impersonators, who are in no class, or else make each batch contain genuine pairs."""
        if has_classifier and self.train_faces.impersonator_mask.any():
            self.train_faces = self.train_faces.take(~self.train_faces.impersonator_mask)
        if not has_classifier and self.photos_per_person is None:
            self.photos_per_person = CONTRASTIVE_IMAGES_PER_IDENTITY

    def get_provenance(self) -> Provenance:
        """Return what a model that was trained on this data must record."""
        if self.provenance:
            return self.provenance
        training_set = describe_training_set(self.train_faces, "new").model_copy(update={"stage": "finetune"})
        hashes = compute_image_hashes(self.train_faces, self.workspace)
        return Provenance([training_set], hashes[hashes != UNREADABLE_HASH])

    def train_dataloader(self) -> EpochLoader:
        """Return this rank's shard of each batch. The images are uint8 until `on_after_batch_transfer`."""
        trainer = self.trainer
        world_size = trainer.world_size if trainer else 1
        accumulation = trainer.accumulate_grad_batches if trainer else 1
        is_on_gpu = trainer is not None and trainer.strategy.root_device.type == "cuda"
        if self.batch_size % world_size:
            raise FgfError(f"batch_size={self.batch_size} cannot be shared evenly by {world_size} devices.")
        samplers = [self._create_sampler(trainer.max_steps * accumulation if trainer else -1), *self.rehearsal_samplers]
        num_workers = self.num_workers
        if num_workers is None:
            # On a CPU, training needs every core, and decoding in turn costs less than competing with it.
            needs_workers = is_on_gpu and not all(sampler.images.is_filled for sampler in samplers)
            num_workers = min(get_cpu_count() // trainer.num_devices, MAX_WORKERS) if trainer and needs_workers else 0
        self._loader = EpochLoader(
            BatchDataset(samplers, self.transform, self.seed, trainer.global_rank if trainer else 0, world_size),
            epoch_length=compute_epoch_steps(len(self.train_faces), self.batch_size, accumulation) * accumulation,
            get_first_index=lambda: trainer.global_step * accumulation if trainer else 0,
            num_workers=num_workers,
            pin_memory=is_on_gpu,
            repeats_first_epoch=bool(getattr(trainer, "overfit_batches", 0)),
        )
        return self._loader

    def on_after_batch_transfer(self, batch: list[Batch], dataloader_idx: int) -> list[Batch]:
        """Augment the batch on its device. The images become float RGB from 0 to 255, at the model's size."""
        with torch.autocast(batch[0].images.device.type, enabled=False):
            return [self._augment_part(part, None if index else self._simulator) for index, part in enumerate(batch)]

    def teardown(self, stage: str) -> None:
        """Stop the loader's workers."""
        if self._loader is not None:
            self._loader.close()
            self._loader = None

    def on_exception(self, exception: BaseException) -> None:
        """Stop the loader's workers."""
        self.teardown("fit")

    def _augment_part(self, part: Batch, simulator: Simulator | None) -> Batch:
        images = part.images
        settings = self.augment
        if simulator:
            images = simulator(images, part.uniform_samples[:, UNIFORM_SAMPLES_PER_IMAGE:])
            limits = simulator.settings.model_dump(include={"grey", "degrees", "zoom"})
            settings = settings.model_copy(update={name: max(limits[name], getattr(settings, name)) for name in limits})
        uniform_samples = part.uniform_samples[:, :UNIFORM_SAMPLES_PER_IMAGE]
        return part._replace(images=augment_batch(images, uniform_samples, self.preprocessing.side, settings))

    def _split_training_set(self) -> tuple[FaceSet, dict[str, FaceSet]]:
        faces = self._datasets["new"]
        holdouts = {}
        if self.holdout:
            faces, holdouts["new"] = splits.split_holdout(faces, self.split_seed)
        return self._sample_subset(faces, "new"), holdouts

    def _sample_subset(self, faces: FaceSet, role: str) -> FaceSet:
        return sample_subset(faces, self._sources[role][1], self.split_seed)

    def _detect_faces(self, faces: FaceSet) -> FaceSet:
        return detect_missing_faces(faces, self.preprocessing.aligned, self.workspace)

    def _create_benchmark(self, role: str, faces: FaceSet) -> Benchmark:
        if role == "new":
            matches = match_within_dataset(faces, self.train_faces)
        else:
            matches = match_across_datasets(faces, self.train_faces, same_numbers=False)
        return Benchmark(name=role, faces=faces, members={self.train_faces.fingerprint: matches})

    def _create_sampler(self, batch_count: int) -> IdentityBalancedBatchSampler:
        """`batch_count` is the length of the run, and is negative if that is given in epochs."""
        faces = self.train_faces
        repeats_images = batch_count < 0 or batch_count * self.batch_size > len(faces)
        cache_gb = self.decoded_cache_gb if repeats_images else 0
        return IdentityBalancedBatchSampler(
            open_training_images(faces, self.preprocessing, self.workspace, cache_gb),
            faces.labels,
            self.batch_size,
            seed=(self.seed, 0),
            images_per_identity=self.photos_per_person or 1,
            labels=np.where(faces.impersonator_mask, IMPERSONATOR_LABEL, faces.labels),
            extra_sample_count=SIMULATION_SAMPLES_PER_IMAGE if self._simulator else 0,
        )


def compute_epoch_steps(image_count: int, batch_size: int, accumulate_grad_batches: int) -> int:
    """Return the number of optimizer steps in an epoch."""
    return math.ceil(image_count / (batch_size * accumulate_grad_batches))


def _parse_dataset(dataset: DatasetArgument, options: dict[str, Any]) -> tuple[FaceSet | None, DatasetSettings]:
    """Return the face set, if it is open already, and the dataset's options."""
    if isinstance(dataset, FaceSet):
        settings = validate_config(DatasetSettings, options)
        return dataset.apply_crop_flags(settings.boxes, settings.aligned), settings
    location = dict(dataset) if isinstance(dataset, Mapping) else {"root": dataset}
    settings = validate_config(DatasetSettings, location | options)
    if settings.root is None:
        raise FgfError(f"A dataset must be a path, a face set or a dict with a root, got {dataset!r}.")
    return None, settings
