"""The strategy interface. With no hook overridden, it is plain fine-tuning."""

from dataclasses import dataclass, field
from functools import cached_property, wraps
from typing import Any, ClassVar, dataclass_transform

import pydantic
import torch
from torch import Tensor

from fgf.models.face_model import FaceModel
from fgf.training.sampler import IdentityBalancedBatchSampler
from fgf.training.strategies.setup import Setup
from fgf.utils.settings import convert_validation_error


@dataclass
class Step:
    """One training batch. Any rehearsed images follow the training images in `pixels` and `features`."""

    pixels: Tensor  # Float RGB (N, 3, size, size), from 0 to 255.
    features: Tensor  # (N, embedding_size), before normalization.
    setup: Setup
    labels: Tensor = field(default_factory=lambda: torch.empty(0))  # Of the training images only.

    @cached_property
    def teacher_features(self) -> Tensor:
        """The old model's features. Combined strategies share this one forward pass."""
        with torch.no_grad():
            return self.setup.teacher.features(self.pixels).float()


@dataclass_transform(kw_only_default=True)
class Strategy:
    """A remedy for forgetting. A subclass is a dataclass: its fields are options, and other attributes are state."""

    needs_old_images: ClassVar[bool] = False  # Whether it uses `setup.old_set`.
    needs_reference: ClassVar[bool] = False  # Whether it uses `setup.reference`, the general faces.
    remembers_reference: ClassVar[bool] = False  # Whether a model that it has trained no longer needs them.
    needs_classifier: ClassVar[bool] = False  # Whether it uses `setup.classifier`.
    after_training: ClassVar[bool] = False  # Whether `revise` is its only hook.
    version: ClassVar[int] = 1  # Raise it when one of fgf's own would train another model from the same options.

    def __init_subclass__(cls) -> None:
        pydantic.dataclasses.dataclass(cls, kw_only=True, config={"extra": "forbid", "allow_inf_nan": False})
        validating_init = cls.__init__

        @wraps(validating_init)
        def init_strategy(self: Strategy, **options: Any) -> None:
            try:
                validating_init(self, **options)
            except pydantic.ValidationError as error:
                raise convert_validation_error(error, options, f"{cls.__name__}.") from error

        cls.__init__ = init_strategy  # type: ignore[method-assign, assignment]

    @property
    def options(self) -> dict[str, pydantic.JsonValue]:
        """The fields, as JSON values."""
        return pydantic.TypeAdapter(type(self)).dump_python(self, mode="json")

    def prepare(self, setup: Setup) -> None:
        """Run before the first step, and again on the same initial weights before a run resumes."""

    def parameters(self) -> list[Tensor]:
        """Return the strategy's own tensors, which the optimizer trains and a checkpoint stores."""
        return []

    def rehearsal(self, setup: Setup) -> IdentityBalancedBatchSampler | None:
        """Return a sampler of images to add to each batch."""
        return None

    def rehearsal_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the term for the images of `rehearsal`'s sampler."""
        raise NotImplementedError

    def loss(self, step: Step) -> Tensor | float:
        """Return a term to add to the task loss."""
        return 0.0

    def adjust_gradients(self) -> None:
        """Run before each optimizer step."""

    def compute_weight_penalty(self) -> Tensor | float:
        """Return the value of a term whose gradient `adjust_gradients` adds. It is only logged."""
        return 0.0

    def adjust_weights(self) -> None:
        """Run after each optimizer step."""

    def finish(self, setup: Setup) -> None:
        """Run after the last step."""

    def revise(self, model: FaceModel, before: FaceModel) -> None:
        """Change the weights of a finished fine-tune in place. `before` is the model that it started from."""
