"""Which models a comparison has, independently of any benchmark."""

from dataclasses import dataclass, replace
from typing import Literal, Self

type Role = Literal["before", "after", "control"]


@dataclass(frozen=True, kw_only=True)
class ModelRoles:
    """The names of one seed's models. A comparison needs at least two of the three roles."""

    before: str | None = None  # The model that the fine-tune started from.
    after: str | None = None  # The fine-tuned model.
    control: str | None = None  # A model that was never trained on the old set.
    intermediates: tuple[str, ...] = ()  # The model after each set of a sequence but the last; joint training has none.

    @property
    def evaluated_model(self) -> str:
        """The name of the model that the verdict is about."""
        return self.after or self.before or ""

    @property
    def is_fine_tune(self) -> bool:
        """Whether there is both a `before` and an `after` model."""
        return bool(self.before and self.after)

    @property
    def names_by_role(self) -> dict[str, str]:
        """The name of the model in each role that is set."""
        names = {"before": self.before, "after": self.after, "control": self.control}
        return {role: name for role, name in names.items() if name is not None}


@dataclass(frozen=True)
class ComparisonSpec:
    """The models of one training recipe, for one or more seeds, and the facts that all of its seeds share."""

    seeds: tuple[ModelRoles, ...]
    recipe_name: str = ""
    strategies: list[str] | None = None  # None unless the models were trained in the workspace.
    is_upper_bound: bool = False  # Whether training used the old and the new set jointly.
    uses_old_images: bool = False
    training_seconds: float = 0  # The mean over seeds.
    sequence: tuple[str, ...] = ()  # The benchmark of each set that was learned in sequence, in order.
    has_auto_alternative: bool = False  # Whether its study also has a finished fine-tune with strategy=auto.
    is_superseded: bool = False  # Whether a fine-tune that was requested after it has not finished.

    @property
    def name(self) -> str:
        """The name in the tables and the verdict."""
        return f"{self.recipe_name}-pooled" if self.is_pooled else self.first_seed.evaluated_model

    @property
    def is_pooled(self) -> bool:
        """Whether there are several seeds."""
        return len(self.seeds) > 1

    @property
    def is_plain_fine_tune(self) -> bool:
        """Whether this is a study's fine-tune without a strategy."""
        return self.strategies == [] and not self.is_upper_bound

    @property
    def first_seed(self) -> ModelRoles:
        """The seed that is shown where a result cannot be averaged over seeds."""
        return self.seeds[0]

    @property
    def representative_seed(self) -> ModelRoles:
        """The first seed with the most roles: one that has a control, if any has."""
        return max(self.seeds, key=lambda seed: len(seed.names_by_role))

    def get_model_names(self, role: Role) -> list[str]:
        """Return the name of the model in `role` for each seed that has one."""
        return [seed.names_by_role[role] for seed in self.seeds if role in seed.names_by_role]

    def split_by_seed(self) -> list[Self]:
        """Return a spec for each seed."""
        return [replace(self, seeds=(seed,)) for seed in self.seeds]
