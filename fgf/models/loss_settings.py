"""The options of a training loss."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, NonNegativeFloat, PositiveFloat

from fgf.errors import FgfError
from fgf.utils.config import TARGET_KEY, Config, accepts_keyword, is_component, load_group_choice, resolve_target
from fgf.utils.settings import Settings, validate_config

BUILT_IN_LOSSES = ("softmax", "cosface", "arcface", "contrastive")


class LossSettings(Settings):
    """A loss as a model file stores it. `scale` and `margin` are neutral here; conf/loss has each loss's defaults."""

    name: Annotated[str, Field(pattern=r"^[\w-]+$")]
    scale: PositiveFloat = 1.0
    margin: Annotated[float, Field(ge=0, le=1)] = 0.0
    centre: NonNegativeFloat = 0.0  # The weight of centre loss.

    @property
    def has_classifier(self) -> bool:
        """Whether the loss has a class for each training identity."""
        return self.name != "contrastive"

    def to_stored(self) -> "LossSettings":
        """Return the settings to store in a model file."""
        return self

    def to_options(self) -> Config:
        """Return the options from which `create_loss_settings` gives these settings."""
        return self.model_dump()


class ComponentLossSettings(LossSettings):
    """A loss that a config names with `_target_`."""

    component: Config

    @property
    def has_classifier(self) -> bool:
        """Whether the loss takes `num_classes`."""
        return accepts_keyword(resolve_target(self.component, "loss"), "num_classes")

    def to_stored(self) -> LossSettings:
        """Return only the name, because a model file must never name code to import."""
        return LossSettings(name=self.name)

    def to_options(self) -> Config:
        """Return the component with its name."""
        return self.component | {"name": self.name}


def create_loss_settings(loss: str | Mapping[str, Any] | LossSettings) -> LossSettings:
    """Resolve a loss's name, or a dict with its `name` or its `_target_`. Omitted options come from conf/loss."""
    if isinstance(loss, LossSettings):
        return loss
    if not isinstance(loss, str | Mapping):
        raise FgfError(f"loss must be a name, or a dict with a name or a _target_, got {loss!r}.")
    options = {"name": loss} if isinstance(loss, str) else dict(loss)
    if not is_component(options):
        options = load_group_choice("loss", options.get("name", "cosface")) | options
    if not is_component(options):
        return validate_config(LossSettings, options, "loss.")
    resolve_target(options, "loss")
    name = options.pop("name", None)
    if name is None or name in BUILT_IN_LOSSES:
        name = options[TARGET_KEY].replace(":", ".").rpartition(".")[2].lower() + ("-custom" if name else "")
    return validate_config(ComponentLossSettings, {"name": name, "component": options}, "loss.")
