"""What a Lightning checkpoint stores so that FaceLightningModule can be rebuilt from it, without naming any code."""

import pickle
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from fgf.errors import FgfError
from fgf.models.card import CUSTOM_FAMILY
from fgf.models.face_model import FaceModel
from fgf.models.io.model_file import deserialize_model, serialize_model
from fgf.training.strategies.registry import create_strategy, is_built_in
from fgf.utils.config import TARGET_KEY, Config, is_component, iterate_components, list_group_choices, load_group_choice
from fgf.utils.filesystem import require_existing_path

if TYPE_CHECKING:
    from fgf.training.lightning_module import FaceLightningModule

METADATA_KEY = "fgf"


def add_metadata(checkpoint: dict[str, Any], module: "FaceLightningModule", initial_model: FaceModel) -> None:
    """Store the arguments of `module`, and the weights that its run started from."""
    arguments = dict(module.hparams) | module.factories
    arguments["loss"] = _describe_loss(module)
    arguments["strategy"] = {name: strategy.options for name, strategy in module.strategies.items()}
    code_arguments = [name for name, value in arguments.items() if callable(value) or is_component(value)]
    if not all(is_built_in(name, strategy) for name, strategy in module.strategies.items()):
        code_arguments.append("strategy")
    metadata: Config = {"class_ids": list(module.class_ids), "code_arguments": code_arguments}
    if initial_model.family == CUSTOM_FAMILY:
        code_arguments.append("model")
        metadata["initial_weights"] = initial_model.backbone.state_dict()
    else:
        metadata["model"] = torch.frombuffer(bytearray(serialize_model(initial_model)), dtype=torch.uint8)
    metadata["arguments"] = {name: value for name, value in arguments.items() if name not in code_arguments}
    checkpoint[METADATA_KEY] = metadata


def read_checkpoint(file: Path, map_location: Any) -> dict[str, Any]:
    """Load a checkpoint of plain data, and open the model file in it."""
    try:
        checkpoint = torch.load(require_existing_path(file), map_location=map_location, weights_only=True)
    except (EOFError, RuntimeError, pickle.UnpicklingError) as error:
        raise FgfError(f"{file} is refused: it is truncated, or is not a checkpoint of plain data.") from error
    if not isinstance(checkpoint, dict) or METADATA_KEY not in checkpoint:
        raise FgfError(f"{file} does not describe a FaceLightningModule. For a model file, use fgf.load_model.")
    metadata = checkpoint[METADATA_KEY]
    if any(iterate_components(metadata["arguments"])):
        raise FgfError(f"{file} is refused: its arguments contain a {TARGET_KEY}, which would import code.")
    if "model" in metadata:
        metadata["model"] = deserialize_model(metadata["model"].cpu().numpy().tobytes())
        metadata["initial_weights"] = metadata["model"].backbone.state_dict()
    return checkpoint


def restore_arguments(checkpoint: dict[str, Any], overrides: Config, file: str | Path) -> Config:
    """Return the constructor's arguments, with `overrides` in place of the stored ones."""
    metadata = checkpoint[METADATA_KEY]
    missing_names = [name for name in metadata["code_arguments"] if name not in overrides]
    if missing_names:
        examples = ", ".join(f"{name}=..." for name in missing_names)
        raise FgfError(f"{file} was trained with your own code, which it does not store. Pass it again: {examples}")
    arguments = metadata["arguments"] | {"model": metadata.get("model")}
    strategy_options = arguments.pop("strategy", {})
    arguments["strategy"] = [create_strategy(name, options) for name, options in strategy_options.items()]
    return arguments | overrides


def get_initial_weights(checkpoint: dict[str, Any]) -> dict[str, Tensor]:
    """Return the backbone's state before the run's first step."""
    return checkpoint[METADATA_KEY]["initial_weights"]


def get_class_ids(checkpoint: dict[str, Any]) -> list[str]:
    """Return the identity behind each class of the loss."""
    return checkpoint[METADATA_KEY]["class_ids"]


def _describe_loss(module: "FaceLightningModule") -> Any:
    """A loss from conf/loss is restored by its name, so its `_target_` is dropped."""
    loss = module.loss_source
    if callable(loss):
        return loss
    options = loss.to_options()
    is_shipped = is_component(options) and loss.name in list_group_choices("loss")
    if is_shipped and load_group_choice("loss", loss.name).get(TARGET_KEY) == options[TARGET_KEY]:
        del options[TARGET_KEY]
    return options
