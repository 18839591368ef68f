"""Everything about a model except its weights. It is stored in the model file's metadata."""

from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import Field, JsonValue, PositiveFloat, PositiveInt, model_validator

from fgf.errors import FgfError
from fgf.models.loss_settings import LossSettings
from fgf.utils.settings import Settings, validate_config

# The two families that have no module in fgf.models.backbones.
ONNX_FAMILY = "onnx"
CUSTOM_FAMILY = "custom"

Side = Annotated[int, Field(ge=8, le=2048)]
type Rgb = tuple[float, float, float]


class Architecture(Settings):
    """Which network to build: a backbone `family`, and the `args` of its `build` function."""

    family: str
    name: str | None = None  # The timm model's name, or a custom network's class name.
    args: dict[str, JsonValue] = Field(default_factory=dict)


class Preprocessing(Settings):
    """Resize the face's shorter side to `resize`, crop `size`, then compute (RGB from 0 to 255 - mean) / std."""

    size: Side | tuple[Side, Side]  # A square's side, or the height and width.
    resize: Side
    mean: Rgb = (127.5, 127.5, 127.5)
    std: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (127.5, 127.5, 127.5)
    aligned: bool = False  # Whether faces must be aligned to ArcFace's template.
    bgr: bool = Field(default=False, exclude_if=lambda bgr: not bgr)  # Whether the channels are reversed afterwards.

    @model_validator(mode="before")
    @classmethod
    def _apply_defaults(cls, values: Any) -> Any:
        """Broadcast a scalar `mean` or `std` to three channels. `resize` defaults to the longer side of `size`."""
        if not isinstance(values, dict):
            return values
        size = values.get("size")
        longer_side = max(size) if isinstance(size, list | tuple) and size else size
        values = {"resize": longer_side} | values
        for name in ("mean", "std"):
            if isinstance(values.get(name), int | float):
                values[name] = [values[name]] * 3
        return values

    @property
    def shape(self) -> tuple[int, int]:
        """The input's height and width."""
        return (self.size, self.size) if isinstance(self.size, int) else self.size

    @property
    def side(self) -> int:
        """The side of the square that faces are decoded to."""
        return max(self.shape)

    @property
    def zoom(self) -> float:
        """The fraction of the resized face's shorter side that the crop covers."""
        return min(self.side / self.resize, 1.0)


type PreprocessingOverrides = Preprocessing | Mapping[str, Any] | None

OXFORD_PREPROCESSING = Preprocessing(size=224, resize=256, mean=(131.0912, 103.8827, 91.4953), std=(1, 1, 1))
VGGFACE_PREPROCESSING = Preprocessing(size=224, resize=256, mean=(129.186279, 104.762383, 93.593964), std=(1, 1, 1))
INSIGHTFACE_PREPROCESSING = Preprocessing(size=112, resize=112, aligned=True)


def get_overridden_values(overrides: PreprocessingOverrides) -> dict[str, Any]:
    """Return the preprocessing fields that the user set explicitly in `overrides`."""
    if not isinstance(overrides, Preprocessing):
        return dict(overrides or {})
    values = overrides.model_dump(exclude_unset=True)
    if "bgr" in overrides.model_fields_set:  # model_dump omits bgr=False.
        values["bgr"] = overrides.bgr
    return values


def resolve_preprocessing(
    overrides: PreprocessingOverrides, defaults: Preprocessing | None, source_name: str
) -> Preprocessing:
    """Apply the user's `overrides` to a model's `defaults`. Without `defaults`, they must include `size`.

    `source_name` names the model in error messages.
    """
    values = get_overridden_values(overrides)
    if defaults is not None and not values:
        return defaults
    if defaults is None and "size" not in values:
        raise FgfError(
            f"{source_name} does not specify its input size, so give its preprocessing:\n"
            "'{path:FILE,preprocessing:{size:224,resize:256,mean:[0,0,0],std:[255,255,255]}}'"
        )
    default_values = {}
    if defaults is not None:
        default_values = defaults.model_dump(exclude={"resize"} if "size" in values else None)
    preprocessing = validate_config(Preprocessing, default_values | values, "preprocessing.")
    if _assumes_unit_range(preprocessing):
        raise FgfError(
            f"{source_name}: mean and std are for pixels from 0 to 255, but mean={list(preprocessing.mean)} and "
            f"std={list(preprocessing.std)} suit pixels from 0 to 1. Multiply by 255."
        )
    if defaults is None and "aligned" not in values:
        has_arcface_height = preprocessing.shape[0] == INSIGHTFACE_PREPROCESSING.side
        return preprocessing.model_copy(update={"aligned": has_arcface_height})
    return preprocessing


def _assumes_unit_range(preprocessing: Preprocessing) -> bool:
    """Return whether `mean` and `std` suit pixels from 0 to 1. A std of 1 does so only with a mean in (0, 1]."""
    if max(preprocessing.std) > 1:
        return False
    return min(preprocessing.std) < 1 or 0 < max(preprocessing.mean) <= 1


class TrainingSet(Settings):
    """A dataset that a model was trained on. For a published model, only its name, `set`, is known."""

    set: str
    stage: str = "published"
    ids: list[str] | None = Field(default=None, repr=False)
    names: list[str] | None = Field(default=None, repr=False)
    images: PositiveInt | None = None  # The number of training images.
    fingerprint: str | None = None
    origin: str | None = None  # In format 1, marks a dataset that a benchmark was held out from.
    subset: dict[str, JsonValue] = Field(default_factory=dict)


class Card(Settings):
    """A model's architecture, preprocessing and training history."""

    architecture: Architecture
    preprocessing: Preprocessing
    lineage: list[TrainingSet] | None  # None if unknown; empty if untrained.
    loss: LossSettings | None = None  # The loss that the classifier was trained with.
    classes: list[str] | None = Field(default=None, repr=False)  # The identity id of each row of the classifier.
    steps: int = 0
