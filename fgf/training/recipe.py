"""The hyperparameters of one stage. conf/train/config.yaml has their defaults."""

import math
from typing import Annotated, Any, Literal

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
)

from fgf.errors import FgfError, format_suggestion
from fgf.utils.config import Config, PresetSettings, resolve_target
from fgf.utils.settings import Fraction, Settings, validate_config

VERSION = 1  # Raise it when the same settings would train another model, so that no old stage is reused.
MIN_STEPS = 100
OCCLUSION_NAMES = ("mask", "scarf", "sunglasses")  # occlusions.py draws them. --help must not import it, or torch.
CONTRASTIVE_IMAGES_PER_IDENTITY = 4

# It is not serialized when absent, so that it does not enter the keys of stages that have none.
OptionalComponent = Annotated[Config | None, Field(exclude_if=lambda component: component is None)]


def _validate_occlusions(occlusions: Any) -> Any:
    occlusion_list = [occlusions] if isinstance(occlusions, str | dict) else occlusions or []
    for occlusion in occlusion_list if isinstance(occlusion_list, list | tuple) else ():
        if not isinstance(occlusion, str):
            resolve_target(occlusion, "simulate")
        elif occlusion not in OCCLUSION_NAMES:
            raise FgfError(
                f"simulate has no occlusion {occlusion!r}.{format_suggestion(occlusion, OCCLUSION_NAMES)} It takes "
                f"{', '.join(OCCLUSION_NAMES)}, and transforms such as {{_target_:MODULE.CLASS}}."
            )
    return occlusion_list


class Simulation(Settings):
    """Simulated disguises on the training images. Images that a strategy rehearses get none."""

    occlusions: Annotated[list[str | Config], BeforeValidator(_validate_occlusions)] = Field(default_factory=list)
    probability: Annotated[float, Field(gt=0, le=1)] = 0.5  # That an image gets one of the occlusions.
    perturbation: Fraction = 0.0  # The probability of a change of lighting, framing and style.
    # These replace the augmentation's own where they are larger.
    grey: Fraction = 0.0
    degrees: Annotated[float, Field(ge=0, le=45)] = 0.0
    zoom: Annotated[float, Field(ge=0, le=0.5)] = 0.0


class Augmentation(PresetSettings):
    """Augmentation in addition to a random crop and flip."""

    preset = ("train/config", "recipe.augment")

    grey: Fraction  # The probability of greyscale.
    colour: Fraction  # The largest relative change of brightness and of contrast.
    degrees: Annotated[float, Field(ge=0, le=45)]
    zoom: Annotated[float, Field(ge=0, le=0.5)]
    transform: OptionalComponent  # Applied first, to each uint8 (3, H, W) image.
    simulation: Annotated[Simulation | None, Field(exclude_if=lambda simulation: simulation is None)] = None

    @field_validator("transform", mode="before")
    @classmethod
    def _validate_transform(cls, transform: Any) -> Any:
        if transform is not None:
            resolve_target(transform, "augment.transform")
        return transform


class Recipe(PresetSettings):
    """The batches, the optimizer and the schedule of a stage. docs/usage.md describes each option."""

    preset = ("train/config", "recipe")

    steps: NonNegativeInt | None  # Optimizer steps. None derives them from `epochs`.
    epochs: PositiveFloat
    batch_size: Annotated[int, Field(ge=2)]  # Over all devices.
    photos_per_person: PositiveInt  # Consecutive images of one identity within a batch.
    optimizer: Literal["sgd", "adamw"] | Config
    scheduler: OptionalComponent  # Replaces `warmup` and `drops`.
    lr: PositiveFloat
    warmup: Fraction
    drops: list[tuple[Fraction, Fraction]] | None  # (fraction of the steps, factor). None is a cosine schedule.
    weight_decay: NonNegativeFloat
    batchnorm: Literal["update", "frozen"]
    classifier: Literal["random", "centroids"]
    augment: Augmentation

    @field_validator("optimizer", "scheduler", mode="before")
    @classmethod
    def _validate_component(cls, component: Any, info: ValidationInfo) -> Any:
        if component is None or (info.field_name == "optimizer" and isinstance(component, str)):
            return component
        resolve_target(component, str(info.field_name))
        for name in ("lr", "weight_decay") if info.field_name == "optimizer" else ():
            if name in component:
                raise FgfError(f"optimizer.{name}={component[name]} is not valid. Set it as recipe.{name}.")
        return component

    def add_occlusions(self, occlusions: list[str | Config]) -> "Recipe":
        """Return a copy that simulates `occlusions`, if there are any."""
        if not occlusions:
            return self
        options = self.augment.simulation.model_dump() if self.augment.simulation else {}
        simulation = validate_config(Simulation, options | {"occlusions": occlusions})
        return self.model_copy(update={"augment": self.augment.model_copy(update={"simulation": simulation})})

    def compute_step_count(self, image_count: int, accumulate_grad_batches: int = 1) -> int:
        """Return the number of optimizer steps for a training set of `image_count` images."""
        if self.steps is not None:
            return self.steps
        images_per_step = self.batch_size * accumulate_grad_batches
        return max(math.ceil(self.epochs * image_count / images_per_step), MIN_STEPS)

    def compute_lr(self, step: int, step_count: int) -> float:
        """Return the built-in schedule's learning rate at `step` of `step_count`."""
        warmup_factor = min((step + 1) / max(self.warmup * step_count, 1), 1)
        if self.drops is None:
            return self.lr * warmup_factor * (1 + math.cos(math.pi * step / step_count)) / 2
        drop_factors = [factor for fraction, factor in self.drops if step >= fraction * step_count]
        return self.lr * warmup_factor * min(drop_factors, default=1)
