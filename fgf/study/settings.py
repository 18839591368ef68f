"""The options of a study's data, as train.py takes them and a study's record stores them."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, NonNegativeInt, ValidationInfo, field_validator, model_validator

from fgf.data.subsets import DatasetSettings
from fgf.data.task_split import list_task_fractions
from fgf.errors import FgfError
from fgf.utils.config import Config, PresetSettings
from fgf.utils.settings import Settings, UserPath

POOL_ROLE = "pool"  # The one dataset that data=lfw splits.
SIMULATED_BENCHMARK = "simulated"
MAX_TASK_COUNT = 50
RESERVED_NAMES = ("old", "general", POOL_ROLE)


class SetSettings(DatasetSettings):
    """A dataset with its part in a study."""

    name: str
    from_benchmark: bool = False  # DFW's training split, in place of `root`.
    download: bool = False  # LFW, in place of `root`.
    without_benchmark: bool = False  # Whether to exclude the benchmarks' subjects.
    labels: Literal["cluster"] | UserPath | None = Field(default=None, union_mode="left_to_right")
    simulate: list[str | Config] = Field(default_factory=list)  # Occlusions' names, or transforms with a `_target_`.

    @field_validator("simulate", mode="before")
    @classmethod
    def _wrap_single_occlusion(cls, simulate: Any) -> Any:
        return [simulate] if isinstance(simulate, str | dict) else simulate or []


class DataSettings(Settings):
    """The `data` config group. `name` selects a class of data_sources.py."""

    name: Literal["demo", "sketches", "paper", "lfw", "custom"]
    root: UserPath | None = None
    seed: NonNegativeInt = 0
    people: Annotated[int, Field(ge=20, le=400)] = 320  # The number of generated identities.
    large_benchmark: bool = False  # Whether the generated benchmark has all of them, and not half.
    keep_repeats: bool = False  # Whether to train on images that duplicate a benchmark's.
    same_numbers: bool | None = None  # Whether a bare number is the same identity in every set. None refuses to guess.
    label_decisions: UserPath | None = None  # An edited copy of label_issues.csv.
    task_count: Annotated[int, Field(ge=1, le=MAX_TASK_COUNT)] | None = None  # Split one dataset into these tasks.
    base_fraction: Annotated[float, Field(ge=0, lt=1)] | None = None  # Of the training identities, for a base task.
    task_split: UserPath | None = None  # A split that an earlier study wrote, in place of a random one.
    pretrains_on_first_task: bool = False  # presets.py sets it if nothing else gives the first model.
    old: SetSettings
    new: SetSettings
    general: SetSettings = SetSettings(name="general")
    sequence: list[SetSettings] = Field(default_factory=list)  # Learnt in turn, in place of `new`.

    @model_validator(mode="before")
    @classmethod
    def _expand_sequence(cls, values: Any) -> Any:
        """Each entry is a directory or a set's options. Its defaults are `new`'s options and its directory's name."""
        if not isinstance(values, dict) or not isinstance(values.get("sequence"), list):
            return values
        sequence = []
        for entry in values["sequence"]:
            options = entry if isinstance(entry, dict) else {"root": entry}
            if options.get("simulate") and not options.get("root"):
                options = {"name": "occlusions", "root": None} | options
            elif not isinstance(options.get("root"), str | Path):
                raise FgfError(
                    f"Each set of data.sequence is a path, or options like {{root:DIR,aligned:true}}, got {entry}."
                )
            name = options.get("name") or Path(options["root"]).absolute().name
            sequence.append(dict(values["new"]) | options | {"name": name})
        return values | {"sequence": sequence}

    @model_validator(mode="after")
    def _validate_tasks(self) -> Self:
        if not self.task_count:
            return self
        if self.name not in ("lfw", "custom") or self.sequence:
            raise FgfError("data.task_count splits one dataset: data=lfw's data.root, or data=custom's data.new.root.")
        if self.new.labels == "cluster" or self.new.from_benchmark or (self.name == "custom" and not self.new.root):
            raise FgfError(f"data.task_count={self.task_count} needs a labelled dataset at data.new.root.")
        if not self.new_sets:
            raise FgfError("data.task_count=1 with data.base_fraction=0 leaves no task after the first model's.")
        return self

    @model_validator(mode="after")
    def _validate_labels(self) -> Self:
        for role, settings in {"old": self.old, "general": self.general}.items():
            if settings.labels == "cluster":
                raise FgfError(f"data.{role}.labels=cluster is refused, because only a new set takes pseudo-labels.")
        return self

    @model_validator(mode="after")
    def _validate_sequence(self) -> Self:
        names = [*RESERVED_NAMES, *(entry.name for entry in self.sequence)]
        for name in names:
            if names.count(name) > 1:
                raise FgfError(
                    f"The name {name} is taken, so a set of data.sequence needs another: {{root:DIR,name:NAME}}."
                )
        if self.sequence and (self.name != "custom" or self.new.root):
            raise FgfError("data.sequence is for data=custom, and takes the place of data.new.root.")
        return self

    @property
    def new_sets(self) -> dict[str, SetSettings]:
        """The new sets by role, in the order in which they are learnt."""
        if self.task_count:
            task_names = list(self.task_fractions)[int(self.pretrains_on_first_task) :]
            return {name: self.new.model_copy(update={"name": name}) for name in task_names}
        return {entry.name: entry for entry in self.sequence} or {"new": self.new}

    @property
    def sequence_names(self) -> tuple[str, ...]:
        """The roles of the new sets, if they are learnt in turn."""
        return tuple(self.new_sets) if self.sequence or self.task_count else ()

    @property
    def task_fractions(self) -> dict[str, float]:
        """Each task's fraction of the training identities, including a first task that is the old set."""
        return list_task_fractions(self.task_count, self.base_fraction or 0) if self.task_count else {}

    @property
    def is_generated(self) -> bool:
        """Whether the faces are synthetic."""
        return self.name in ("demo", "sketches")


class Budget(PresetSettings):
    """The errors that a fine-tune may add on general faces. A bare number is `misses`."""

    preset = ("train/config", "budget")

    misses: float  # More misses, as a fraction of the old model's.
    false_accepts: Annotated[float, Field(ge=1)]  # False accepts at the old threshold, as a multiple.
    gallery: float  # More misses against the old gallery, as a fraction.

    @field_validator("misses", "gallery")
    @classmethod
    def _validate_fraction(cls, value: float, info: ValidationInfo) -> float:
        if not 0 <= value < 1:
            raise FgfError(
                f"budget.{info.field_name}={value:g} is not a fraction from 0 to below 1. For 5%, write 0.05."
            )
        return value

    def scale(self, factor: float) -> Self:
        """Return a budget that allows `factor` times each of these increases."""
        false_accepts = 1 + factor * (self.false_accepts - 1)
        limits = {"misses": factor * self.misses, "false_accepts": false_accepts, "gallery": factor * self.gallery}
        return self.model_copy(update=limits)

    @model_validator(mode="wrap")
    @classmethod
    def _expand_number(cls, values: Any, handler: Any) -> Any:
        return handler({"misses": values} if isinstance(values, int | float) else values)
