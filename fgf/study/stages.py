"""A stage, and the key under which the workspace stores it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from fgf.data.alignment import localization
from fgf.data.face_set import FaceSet
from fgf.data.labels import label_each_image
from fgf.data.merge import merge_face_sets
from fgf.data.names import is_published_id
from fgf.errors import FgfError
from fgf.models.loss_settings import LossSettings
from fgf.study.initialization import PretrainedInit, RandomInit
from fgf.study.settings import Budget
from fgf.study.tasks import Task
from fgf.study.workspace import SEQUENCE_SET_KEY, StageRecord
from fgf.training import recipe
from fgf.training.provenance import Provenance
from fgf.training.recipe import Recipe
from fgf.training.strategies import Strategy
from fgf.training.strategies.registry import AUTO
from fgf.utils.config import Config, compute_code_digests, compute_component_digests
from fgf.utils.filesystem import compute_digest

MIN_VALIDATION_IDENTITIES = 4
VALIDATION_IDENTITY_DIVISOR = 5  # A fifth of the general set's identities are for validation.
# The search's part of a stage key. Raise the version when the search space changes.
SEARCH_CODE = ["fgf.study.auto.Auto", "version 2"]
SEQUENCE_SEARCH_VERSION = "most constrained trial"


@dataclass(frozen=True)
class Stage:
    """Everything that determines one trained model."""

    name: str
    init: PretrainedInit | RandomInit
    tasks: list[Task]
    recipe: Recipe
    loss: LossSettings
    seed: int
    lightning_options: Config  # The options of the Trainer, modules and callbacks that can change the weights.
    parent: "Stage | PretrainedInit | None" = None  # None starts from random weights.
    strategies: dict[str, Strategy] = field(default_factory=dict)
    search_budget: Budget | None = None  # With it, strategy=auto adds further strategies.
    rehearsed_task: Task | None = None  # The old task, if a strategy needs its images.
    reference: FaceSet | None = None  # General faces, if a strategy needs them.
    reference_is_old: bool = False  # Whether those are the old set's images.
    validation: FaceSet | None = None  # Other general identities, for the search.
    same_numbers: bool = False
    in_sequence: bool = False

    @property
    def strategy_names(self) -> list[str]:
        """The sorted names of its strategies, including auto."""
        return sorted([*self.strategies, AUTO] if self.search_budget else self.strategies)

    @property
    def title(self) -> str:
        """Its name in messages."""
        name = "-".join([self.name, *self.strategy_names])
        return f"{name} on {self.tasks[0].role}" if self.in_sequence else name

    @property
    def origin(self) -> "Stage | PretrainedInit | None":
        """Its parent, or in a sequence the first stage's parent."""
        return self.parent.origin if isinstance(self.parent, Stage) and self.parent.in_sequence else self.parent

    @cached_property
    def faces(self) -> FaceSet:
        """The training faces of all its tasks."""
        if self.tasks[0].is_from_reference:  # The target of each image is its own old embedding.
            return label_each_image(self.tasks[0].faces)
        faces = merge_face_sets({task.role: task.faces for task in self.tasks}, self.same_numbers)
        if self.loss.has_classifier and faces.impersonator_mask.any():  # An impersonator is in no class.
            return faces.take(~faces.impersonator_mask)
        return faces

    @property
    def unrevised_stage(self) -> "Stage | None":
        """The fine-tune from which this stage is computed without training, if a strategy acts only afterwards."""
        strategies = {name: strategy for name, strategy in self.strategies.items() if not strategy.after_training}
        return replace(self, strategies=strategies) if len(strategies) < len(self.strategies) else None

    @property
    def all_tasks(self) -> list[Task]:
        """The tasks whose images it trains on, including a rehearsed one."""
        return [*self.tasks, self.rehearsed_task] if self.rehearsed_task else self.tasks

    @property
    def provenance(self) -> Provenance:
        """What its model records about its data."""
        training_sets = [task.training_set.model_copy(update={"stage": self.name}) for task in self.tasks]
        return Provenance(training_sets, np.concatenate([task.image_hashes for task in self.all_tasks]))

    @cached_property
    def record(self) -> StageRecord:
        """The content of its stage.json."""
        settings: dict[str, Any] = self.recipe.model_dump(mode="json") | self.lightning_options
        settings |= {name: strategy.options for name, strategy in self.strategies.items()}
        if self.search_budget:
            settings[AUTO] = {"budget": self.search_budget.model_dump(mode="json")}
        if isinstance(self.origin, Stage):
            settings[self.origin.name] = self.origin.record.settings
        if self.in_sequence:
            settings[SEQUENCE_SET_KEY] = self.tasks[0].role
        return StageRecord(
            stage=self.name,
            strategies=self.strategy_names,
            seed=self.seed,
            settings=settings,
            parent=self.parent.key if self.parent else None,
            old_images=self.reference_is_old or any(task.role == "old" for task in self.all_tasks),
        )

    @cached_property
    def key(self) -> str:
        """The name of its directory. Any change to what is hashed here retrains users' finished stages."""
        datasets = {task.role: (task.training_set.fingerprint, task.training_set.set) for task in self.all_tasks}
        merged_names = [task.faces.identities for task in self.tasks] if len(self.tasks) > 1 else None
        loss = self.loss.model_dump()
        versions = []
        for name in self.strategy_names:
            versions += SEARCH_CODE if name == AUTO else _describe_code(self.strategies[name])
        if self.search_budget and self.in_sequence:
            versions.append(SEQUENCE_SEARCH_VERSION)
        versions += [faces.fingerprint for faces in (self.reference, self.validation) if faces is not None]
        if any(task.uses_detector for task in self.all_tasks):
            versions.append(f"alignment {localization.VERSION}")
        for task in self.all_tasks:
            versions += localization.list_crop_corrections(task.faces)
        if merged_names and (self.same_numbers or self._shares_published_ids()):
            versions.append("merged by id")
        versions += compute_component_digests([self.recipe.model_dump(), loss, self.lightning_options])
        record = self.record.model_dump()
        digest = compute_digest(recipe.VERSION, record, datasets, merged_names, versions, self.init.network_id, loss)
        return "-".join([self.name, *self.strategy_names, digest[:10]])

    def resolve_dependencies(self) -> "list[Stage | PretrainedInit]":
        """Return the stages that it needs, in order, and then itself."""
        dependency = self.unrevised_stage or self.parent
        if isinstance(dependency, Stage):
            return [*dependency.resolve_dependencies(), self]
        return [self.init, self] if isinstance(self.init, PretrainedInit) else [self]

    def check_requirements(self) -> None:
        """Raise if a strategy lacks what it needs, before any stage is trained."""
        if self.name != "finetune" and any(task.is_from_reference for task in self.tasks):
            raise FgfError(f"simulate without a new set is for stage=finetune, got stage={self.name}.")
        if self.search_budget and (self.validation is None or len(self.validation.ids) < MIN_VALIDATION_IDENTITIES):
            identity_count = VALIDATION_IDENTITY_DIVISOR * MIN_VALIDATION_IDENTITIES
            raise FgfError(
                f"strategy=auto measures its cost on general faces of {identity_count} or more people, with a "
                "directory for each. Add data.general.root=DIR, or data.general.download=true."
            )
        pretrained = self.origin.model if isinstance(self.origin, PretrainedInit) else None
        has_covariances = bool(pretrained and pretrained.covariances)
        has_classifier = "weight" in pretrained.classifier if pretrained else self.loss.has_classifier
        for name, strategy in self.strategies.items():
            has_reference = self.reference is not None or (strategy.remembers_reference and has_covariances)
            if strategy.needs_reference and not has_reference:
                raise FgfError(f"strategy={name} needs general faces. Add data.general.root=DIR.")
            if strategy.needs_classifier and not has_classifier:
                raise FgfError(
                    f"strategy={name} needs the old classifier, and {self.init.name} has none. "
                    "docs/strategies.md lists those that work without one."
                )

    def _shares_published_ids(self) -> bool:
        shared_ids = set.intersection(*(set(task.faces.ids) for task in self.tasks))
        return any(map(is_published_id, shared_ids))


def _describe_code(strategy: Strategy) -> list[str]:
    """Return the strategy's class name and version, and the hashes of any code of the user's that defines it."""
    strategy_class = type(strategy)
    versions = [f"version {strategy.version}"] if strategy.version > 1 else []
    return [f"{strategy_class.__module__}.{strategy_class.__name__}", *versions, *compute_code_digests(strategy_class)]
