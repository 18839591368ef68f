"""Create the model that a study's first stage starts from."""

import inspect

from pydantic import Field, JsonValue

from fgf.errors import FgfError, summarize_error
from fgf.models.backbones import build_backbone, get_family_module
from fgf.models.backbones.timm import check_model_name
from fgf.models.card import Architecture, Card, Preprocessing, Side
from fgf.models.face_model import FaceModel
from fgf.models.io.hub import HUB_PREFIXES, create_timm_preprocessing
from fgf.models.io.load import load_model
from fgf.utils.settings import Settings

type InputConfig = tuple[Preprocessing, dict[str, JsonValue]]  # With the `build` arguments that set the input size.


class ModelSettings(Settings):
    """The options of the `model` config group."""

    family: str
    name: str | None = None  # For the timm family: a model name, or hf_hub:OWNER/NAME.
    pretrained: bool = False  # For the timm family: whether to start from the published weights.
    size: Side | None = None  # The input's side in pixels. None is the family's default.
    args: dict[str, JsonValue] = Field(default_factory=dict)  # For the family's `build` function.


def create_model(settings: ModelSettings) -> FaceModel:
    """Create the model of `settings` in train mode, with random weights unless `settings.pretrained`."""
    if settings.family != "timm" and (settings.name or settings.pretrained):
        raise FgfError(
            f"model.name and model.pretrained are for model=timm, got model={settings.family}. To start from a face "
            "model, use init=FILE."
        )
    if settings.name and settings.name.startswith(HUB_PREFIXES):
        model = load_model(settings.name).train()
        return model if settings.pretrained else create_untrained_model(model.card)
    preprocessing, size_args = _resolve_input_config(settings)
    architecture = Architecture(family=settings.family, name=settings.name, args=settings.args | size_args)
    try:
        backbone = build_backbone(architecture, settings.pretrained)
    except (OSError, RuntimeError) as error:
        name = settings.name or settings.family
        raise FgfError(f"Cannot create {name}: {summarize_error(error)}") from error
    return FaceModel(backbone, Card(architecture=architecture, preprocessing=preprocessing, lineage=[]))


def get_preprocessing(settings: ModelSettings) -> Preprocessing:
    """Return the preprocessing of the model that `create_model` would create."""
    if settings.name and settings.name.startswith(HUB_PREFIXES):
        return load_model(settings.name).preprocessing
    preprocessing, _ = _resolve_input_config(settings)
    return preprocessing


def create_untrained_model(card: Card) -> FaceModel:
    """Create a model with the architecture and preprocessing of `card`, and random weights."""
    untrained_card = Card(architecture=card.architecture, preprocessing=card.preprocessing, lineage=[])
    return FaceModel(build_backbone(card.architecture), untrained_card)


def _resolve_input_config(settings: ModelSettings) -> InputConfig:
    if settings.family == "timm":
        return _resolve_timm_input_config(settings)
    family_module = get_family_module(settings.family)
    defaults = family_module.PREPROCESSING
    size = settings.size or defaults.side
    preprocessing = defaults.model_copy(update={"size": size, "resize": round(size / defaults.zoom)})
    takes_size = "size" in inspect.signature(family_module.build).parameters
    return preprocessing, {"size": size} if takes_size else {}


def _resolve_timm_input_config(settings: ModelSettings) -> InputConfig:
    import timm

    name = settings.name or ""
    check_model_name(name)
    config = timm.get_pretrained_cfg(name)
    preprocessing = create_timm_preprocessing(config.to_dict(), settings.size)
    return preprocessing, {"img_size": preprocessing.side} if config.fixed_input_size else {}
