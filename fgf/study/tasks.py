"""A study's data: a task for each training set, the general faces, and the benchmarks."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from fgf import legacy
from fgf.data import splits
from fgf.data.benchmark import Benchmark
from fgf.data.face_set import FaceSet
from fgf.data.hashes import UNREADABLE_HASH, compute_image_hashes
from fgf.data.labels import has_pseudo_labels
from fgf.data.merge import merge_face_sets
from fgf.data.subsets import filter_identities, sample_subset
from fgf.data.task_split import TaskSplit
from fgf.errors import FgfError
from fgf.models.card import TrainingSet
from fgf.overlap.exclusion import exclude_benchmark_subjects
from fgf.overlap.split_membership import match_across_datasets, match_within_dataset, reject_ambiguous_numbers
from fgf.study.data_sources import DataSource
from fgf.study.holdout import HoldoutRecord
from fgf.study.leakage import find_benchmark_duplicates
from fgf.study.settings import POOL_ROLE
from fgf.training.provenance import describe_training_set
from fgf.utils.filesystem import compute_digest

SUBSET_OPTIONS = {"people", "images_per_person", "include", "exclude", "without_benchmark", "clean_list"}
MAX_SIMULATION_IMAGES = 10_000
MAX_SIMULATION_IMAGES_PER_IDENTITY = 20


@dataclass(frozen=True)
class Task:
    """One dataset's training faces, and what a model that is trained on them records."""

    role: str
    faces: FaceSet
    full_dataset: FaceSet  # Before anything was held out or excluded.
    training_set: TrainingSet  # Its entry in the lineage.
    image_hashes: np.ndarray  # So that no evaluation scores these images.
    duplicate_reports: list[str]  # A line for each image that duplicates a benchmark's.

    @property
    def is_from_reference(self) -> bool:
        """Whether its faces are the general set's reference faces, on which training draws occlusions."""
        return bool(self.training_set.subset.get("from_reference"))

    @property
    def has_real_labels(self) -> bool:
        """Whether it trains on the user's labels, so that identities can be held out to measure a gain."""
        return not self.is_from_reference and self.training_set.subset.get("labels") != "cluster"

    @property
    def uses_detector(self) -> bool:
        """Whether the face detector determines any of its crops."""
        return bool(self.faces.get_detail("detection").any())


@dataclass(frozen=True)
class StudyData:
    """All of a study's faces, by their use."""

    tasks: dict[str, Task]  # The old one, if there is one, and then the new ones in order.
    reference: FaceSet | None  # General faces for the strategies. They are in no benchmark.
    validation: FaceSet | None  # Other general identities, on which a search scores its trials.
    benchmarks: dict[str, Benchmark]
    holdout_roles: dict[str, str]  # Maps each held-out benchmark to the role of its dataset.
    task_split: TaskSplit | None = None

    @property
    def new_tasks(self) -> list[Task]:
        """The tasks to fine-tune on, in order."""
        return [task for role, task in self.tasks.items() if role != "old"]

    @cached_property
    def holdout_records(self) -> dict[str, HoldoutRecord]:
        """The held-out benchmarks, as the study's record stores them."""
        roles = self.holdout_roles
        return {name: HoldoutRecord.from_benchmark(role, self.benchmarks[name]) for name, role in roles.items()}


def open_study_data(
    source: DataSource, init_saw_old_set: bool, assign_pseudo_labels: Callable[[FaceSet, str], FaceSet]
) -> StudyData:
    """Open and split the datasets. With `init_saw_old_set`, every identity of the old set counts as trained on.

    `assign_pseudo_labels(faces, role)` labels a set that has `labels=cluster`.
    """
    data = source.data
    source.check_paths()
    primary_benchmark = source.open_primary_benchmark()
    extra_benchmarks = source.open_extra_benchmarks()
    opened = {role: source.open_set(role) for role in source.roles}
    datasets = {role: faces for role, faces in opened.items() if faces is not None}
    for role, faces in datasets.items():
        if source.get_settings(role).labels == "cluster":
            datasets[role] = assign_pseudo_labels(faces, role)
    if data.same_numbers is None and (not primary_benchmark or "general" in datasets):
        reject_ambiguous_numbers(datasets)
    training, holdouts = source.split_sets(datasets, holds_out=primary_benchmark is None)

    reference = None
    validation = None
    if "general" in datasets:
        reference = sample_subset(filter_identities(datasets["general"], data.general), data.general, data.seed)
        if len(reference) > len(reference.ids):  # Unlabeled faces give no benchmark.
            reference, validation, holdouts["general"] = splits.split_general_set(reference, data.seed)
    for role in filter(source.uses_reference_faces, data.new_sets):
        training[role] = _sample_simulation_faces(reference)

    benchmarks = {primary_benchmark.name: primary_benchmark} if primary_benchmark else {}
    holdout_roles = {"held-out" if role == POOL_ROLE else role: role for role in holdouts}
    for name, role in holdout_roles.items():
        benchmarks[name] = Benchmark(name=name, faces=holdouts[role], synthetic=data.is_generated)
    for name in extra_benchmarks:
        if name in benchmarks:
            raise FgfError(f"The study already has a benchmark named {name}. Give benchmarks.{name} another name.")
    benchmarks |= extra_benchmarks

    tasks = {
        role: _create_task(role, training[role], datasets.get(role, training[role]), benchmarks, source)
        for role in ("old", *data.new_sets)
        if role in training
    }
    trained_sets = [(task.role, str(task.training_set.fingerprint), task.faces) for task in tasks.values()]
    if init_saw_old_set and "old" in datasets:
        trained_sets.append(("old", datasets["old"].fingerprint, datasets["old"]))
    for name, role in holdout_roles.items():
        members = {}
        for trained_role, fingerprint, faces in trained_sets:
            if role == trained_role or (role == POOL_ROLE and trained_role not in datasets):
                members[fingerprint] = match_within_dataset(holdouts[role], faces)
            else:
                members[fingerprint] = match_across_datasets(holdouts[role], faces, bool(data.same_numbers))
        benchmarks[name] = replace(benchmarks[name], members=members)
    task_split = source.split_tasks(datasets[POOL_ROLE]) if data.task_count else None
    return StudyData(tasks, reference, validation, benchmarks, holdout_roles, task_split)


def merge_tasks(tasks: list[Task]) -> Task:
    """Return one old task that has the images of all `tasks`, whose identities are disjoint."""
    faces = merge_face_sets({task.role: task.faces for task in tasks})
    fingerprint = compute_digest([task.training_set.fingerprint for task in tasks])
    image_hashes = np.concatenate([task.image_hashes for task in tasks])
    return Task("old", faces, faces, TrainingSet(set="old", fingerprint=fingerprint), image_hashes, [])


def _sample_simulation_faces(reference: FaceSet | None) -> FaceSet:
    """Return up to MAX_SIMULATION_IMAGES of `reference`, spread evenly over its identities."""
    if reference is None:
        raise FgfError("simulate without a new set draws on general faces. Add data.general.root=DIR.")
    ranks = reference.rank_within_identity(0)
    indices = np.lexsort([np.random.default_rng(0).random(len(ranks)), ranks])[:MAX_SIMULATION_IMAGES]
    is_within_limit = ranks.take(indices) < MAX_SIMULATION_IMAGES_PER_IDENTITY
    return reference.take(np.sort(indices.compress(is_within_limit)))


def _create_task(
    role: str, faces: FaceSet, full_dataset: FaceSet, benchmarks: dict[str, Benchmark], source: DataSource
) -> Task:
    data = source.data
    settings = source.get_settings(role)
    if settings.without_benchmark or settings.from_benchmark:
        for benchmark in benchmarks.values():
            faces = exclude_benchmark_subjects(faces, benchmark)
    faces = sample_subset(faces, settings, data.seed)

    hashes = compute_image_hashes(faces, source.workspace)
    is_duplicate = np.zeros(len(faces), bool)
    duplicate_reports = []
    for benchmark in benchmarks.values():
        for index, benchmark_index in find_benchmark_duplicates(faces, hashes, benchmark, source.workspace):
            is_duplicate[index] = True
            report = f"{settings.name}: {faces.get_path(index)} repeats {benchmark.paths[benchmark_index]}"
            duplicate_reports.append(report)
    keep_mask = ~is_duplicate | data.keep_repeats
    if not keep_mask.all():
        faces = faces.take(keep_mask)
    if len(faces.ids) < 2:
        raise FgfError(
            f"The {role} set, {faces.source}, has {len(faces.ids)} people left, and training takes two. "
            f"{is_duplicate.sum():,} of its photographs are also in a benchmark."
        )
    subset_options = settings.model_dump(mode="json", include=SUBSET_OPTIONS, exclude_defaults=True)
    label_options: dict[str, Any] = {"labels": "cluster"} if has_pseudo_labels(faces) else {}
    if source.uses_reference_faces(role):
        label_options = {"from_reference": True}
    changes = {
        "fingerprint": legacy.compute_fingerprint(faces, hashes[keep_mask], source.workspace),
        "subset": (subset_options | {"seed": data.seed} if subset_options else {}) | label_options,
    }
    training_set = describe_training_set(faces, settings.name).model_copy(update=changes)
    image_hashes = hashes[~is_duplicate & (hashes != UNREADABLE_HASH)]
    return Task(role, faces, full_dataset, training_set, image_hashes, duplicate_reports)
