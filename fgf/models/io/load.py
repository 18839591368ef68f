"""Load any model file, recognised from its content. No file's code is ever run, and no file makes fgf import any."""

import zipfile
from pathlib import Path
from typing import Any

import torch
from pydantic import Field, JsonValue, model_validator
from torch import nn

from fgf.errors import FgfError, format_truncated_list
from fgf.models.backbones import build_backbone
from fgf.models.card import (
    CUSTOM_FAMILY,
    ONNX_FAMILY,
    Architecture,
    Card,
    PreprocessingOverrides,
    TrainingSet,
    get_overridden_values,
    resolve_preprocessing,
)
from fgf.models.custom import build_from_factory, create_custom_model
from fgf.models.face_model import FaceModel
from fgf.models.io.checkpoint import Checkpoint, Tensors, is_batch_counter, is_safetensors, read_checkpoint, read_header
from fgf.models.io.checkpoint_layout import CheckpointLayout
from fgf.models.io.export_mark import pop_graph_mark
from fgf.models.io.hub import HUB_PREFIXES, download_model, read_timm_card
from fgf.models.io.model_file import read_card, read_model_file
from fgf.models.io.sidecar import ExportMark, Sidecar, find_sidecar, get_sidecar_path, restore_training_history
from fgf.models.layouts import Weights, recognize_weights
from fgf.utils.filesystem import require_existing_path
from fgf.utils.settings import Settings

TIMM_WEIGHT_FILE_NAMES = ("model.safetensors", "pytorch_model.bin")


class ModelFileSettings(Settings):
    """The path of a file of weights, embeddings or scores, with the options that the file itself does not specify."""

    path: str
    name: str | None = None
    saw: list[str] | None = None  # The names of the datasets that the model was trained on.
    preprocessing: dict[str, Any] | None = None
    factory: str | None = None
    args: dict[str, JsonValue] = Field(default_factory=dict)  # The factory's keyword arguments.
    check: bool = True  # Whether to compare the preprocessing with alternatives, on labelled faces.
    # For a score file:
    impostor: str | None = None  # The file of impostor scores, if `path` has only genuine scores.
    column: str | None = None
    distance: bool | None = None  # Whether a lower score means more similar.

    @model_validator(mode="before")
    @classmethod
    def _rename_genuine_to_path(cls, values: Any) -> Any:
        if isinstance(values, dict) and {"genuine", "impostor"} <= set(values):
            return {"path" if key == "genuine" else key: value for key, value in values.items()}
        return values

    def load_model(self) -> FaceModel:
        """Load the weights at `path`, and apply the other options to the model."""
        model = load_model(self.path, self.preprocessing, self.factory, self.args)
        if self.saw is not None:
            lineage = [TrainingSet(set=name) for name in self.saw]
            model.card = model.card.model_copy(update={"lineage": lineage})
        if not self.check:
            model.is_preprocessing_trusted = True
        return model


def load_model(
    path: str | Path,
    preprocessing: PreprocessingOverrides = None,
    factory: str | None = None,
    args: dict[str, Any] | None = None,
) -> FaceModel:
    """Load a module in eval mode that maps uint8 RGB batches at its `input_size` to unit-length embeddings.

    An export gets its preprocessing, lineage and training images' hashes back. Without its sidecar it gets only the
    preprocessing, and its `notes` say so.

    Args:
        path: A model file, a directory that contains model.safetensors, or hf_hub:OWNER/NAME.
        preprocessing: The fields of the file's own preprocessing to override.
        factory: The class or function that builds a network unknown to fgf, as MODULE.NAME or FILE.py:NAME.
        args: The keyword arguments of `factory`.
    """
    if not isinstance(path, str | Path):
        raise FgfError(f"path must be a str or a Path, got a {type(path).__name__}. For a module, use fgf.wrap.")
    path = _resolve_model_path(path)
    header = read_header(path)
    if args and not factory:
        raise FgfError(f"args={args} are for a factory, and {path} has none. Add factory:MODULE.NAME, or remove args.")
    with torch.random.fork_rng(devices=[]):  # Initialising the weights must not advance the caller's random state.
        network = build_from_factory(factory, args or {}) if factory else None
        if is_safetensors(header) and (card := read_card(path)):
            model = read_model_file(path, _override_preprocessing(card, preprocessing, path), network)
        elif _is_onnx_graph(header) or _is_onnx_pack(path):
            if factory:
                raise FgfError(f"{path} is an ONNX model, which needs no factory. Remove factory:{factory}.")
            model = _load_onnx_model(path, preprocessing)
        else:
            model = _load_checkpoint_model(read_checkpoint(path), preprocessing, network)
    if preprocessing:
        model.is_preprocessing_trusted = False
    return model.eval()


def _resolve_model_path(location: str | Path) -> Path:
    if str(location).startswith(HUB_PREFIXES):
        return download_model(str(location))
    path = require_existing_path(location)
    return require_existing_path(path / "model.safetensors") if path.is_dir() else path


def _override_preprocessing(card: Card, overrides: PreprocessingOverrides, path: Path) -> Card:
    return card.model_copy(update={"preprocessing": resolve_preprocessing(overrides, card.preprocessing, str(path))})


def _is_onnx_graph(header: bytes) -> bool:
    """An ONNX file starts with the protobuf tag of its IR version. So can a safetensors file's header length."""
    return header.startswith(b"\x08") and not is_safetensors(header)


def _is_onnx_pack(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return False
    with zipfile.ZipFile(path) as archive:
        return any(name.endswith(".onnx") for name in archive.namelist())


def _load_onnx_model(path: Path, overrides: PreprocessingOverrides) -> FaceModel:
    from fgf.models.onnx.files import infer_preprocessing, read_graph
    from fgf.models.onnx.graph import OnnxBackbone
    from fgf.models.onnx.session import InputSpec

    proto = read_graph(path)
    mark = ExportMark.parse(pop_graph_mark(proto))
    overrides = _add_exported_preprocessing(overrides, mark, path)
    input_spec = InputSpec.from_graph(proto.graph, str(path))
    preprocessing = resolve_preprocessing(overrides, infer_preprocessing(proto.graph, input_spec), str(path))
    if input_spec.image_size not in (None, preprocessing.shape):
        raise FgfError(
            f"{path} takes images of size {input_spec.image_size}, but preprocessing.size is {preprocessing.shape}."
        )
    backbone = OnnxBackbone(proto, str(path))
    backbone.get_session()  # Fail now if ONNX Runtime cannot open the graph.
    card = Card(architecture=Architecture(family=ONNX_FAMILY), preprocessing=preprocessing, lineage=None)
    model = FaceModel(backbone, card)
    model.is_preprocessing_trusted = False
    if mark:
        restore_training_history(model, find_sidecar(path))
    return model


def _load_checkpoint_model(
    checkpoint: Checkpoint, overrides: PreprocessingOverrides, network: nn.Module | None
) -> FaceModel:
    mark = ExportMark.parse(checkpoint.export_mark)
    sidecar = find_sidecar(checkpoint.path) if mark else None
    overrides = _add_exported_preprocessing(overrides, mark, checkpoint.path)
    if network is None:
        model = _load_published_model(checkpoint, _find_weights(checkpoint, sidecar), overrides)
    else:
        model = _load_custom_model(checkpoint, overrides, network)
    if mark:
        restore_training_history(model, sidecar)
    return model


def _add_exported_preprocessing(
    overrides: PreprocessingOverrides, mark: ExportMark | None, path: Path
) -> PreprocessingOverrides:
    """Complete the user's `overrides` with the preprocessing in `mark`, so that no field of an export is inferred."""
    if mark is None:
        return overrides
    return dict(resolve_preprocessing(overrides, mark.preprocessing, str(path)))


def _load_custom_model(checkpoint: Checkpoint, overrides: PreprocessingOverrides, network: nn.Module) -> FaceModel:
    required_names = [name for name in network.state_dict() if not is_batch_counter(name)]
    tensors = checkpoint.under(checkpoint.prefix_of(*required_names) or "") if required_names else {}
    loaded_tensors = _load_weights(network, tensors, f"the factory's {type(network).__name__}", checkpoint.path)
    model = create_custom_model(network, resolve_preprocessing(overrides, None, str(checkpoint.path)))
    _record_checkpoint_layout(model, checkpoint, loaded_tensors)
    return model


def _find_weights(checkpoint: Checkpoint, sidecar: Sidecar | None) -> Weights:
    """Identify the network of `checkpoint`: by an export's `sidecar`, a timm config, or a published layout."""
    weights = _read_timm_weights(checkpoint) or recognize_weights(checkpoint)
    # A layout that agrees with the sidecar is preferred, because it renames tensors and finds the old classifier.
    is_buildable = sidecar is not None and sidecar.card.architecture.family != CUSTOM_FAMILY
    if sidecar and is_buildable and (weights is None or weights.card.architecture != sidecar.card.architecture):
        return Weights(sidecar.card, checkpoint.tensors)
    if weights:
        return weights
    path = checkpoint.path
    if checkpoint.export_mark and not sidecar:
        raise FgfError(
            f"{path} is an export whose sidecar, which names its network, is missing or belongs to another file.\n"
            f"Put {get_sidecar_path(path).name} beside it, or name its class: "
            f"'{{path:{path.name},factory:MODULE.CLASS}}'"
        )
    tensor_names = format_truncated_list(checkpoint.tensors) or "missing"
    raise FgfError(
        f"{path} is not a face model that fgf knows; its tensors are {tensor_names}.\n"
        f"Name its class and input: '{{path:{path.name},factory:MODULE.CLASS,preprocessing:{{size:112}}}}'"
    )


def _load_published_model(checkpoint: Checkpoint, weights: Weights, overrides: PreprocessingOverrides) -> FaceModel:
    path = checkpoint.path
    if weights.channel_order_ambiguity and "bgr" not in get_overridden_values(overrides):
        raise FgfError(
            f"Does {path} take RGB or BGR? {weights.channel_order_ambiguity}.\n"
            f"Say which, as in '{{path:{path.name},preprocessing:{{bgr:true}}}}'"
        )
    architecture = weights.card.architecture
    backbone = build_backbone(architecture)
    is_head_dropped = architecture.args.get("num_classes") == 0
    network_name = f"the {architecture.family} backbone"
    loaded_tensors = _load_weights(backbone, weights.backbone, network_name, path, strict=not is_head_dropped)
    model = FaceModel(backbone, _override_preprocessing(weights.card, overrides, path), weights.classifier)
    model.is_preprocessing_trusted = not weights.is_preprocessing_assumed
    _record_checkpoint_layout(model, checkpoint, loaded_tensors)
    return model


def _read_timm_weights(checkpoint: Checkpoint) -> Weights | None:
    config_path = checkpoint.path.with_name("config.json")
    if checkpoint.path.name not in TIMM_WEIGHT_FILE_NAMES or not config_path.exists():
        return None
    card = read_timm_card(config_path)
    if card is None:
        return None
    return Weights(card, checkpoint.tensors, is_preprocessing_assumed=card.preprocessing.aligned)


def _record_checkpoint_layout(model: FaceModel, checkpoint: Checkpoint, loaded_tensors: Tensors) -> None:
    model.checkpoint_layout = CheckpointLayout.from_checkpoint(checkpoint, loaded_tensors)
    model.unused_tensors = model.checkpoint_layout.select_unused_tensors(checkpoint)


def _load_weights(network: nn.Module, tensors: Tensors, network_name: str, path: Path, strict: bool = True) -> Tensors:
    """Load `tensors` into `network`, and return those that it used. If `strict`, an unused tensor is an error."""
    state_dict = network.state_dict()
    mismatched_names = [
        name
        for name, expected in state_dict.items()
        if not is_batch_counter(name) and (name not in tensors or tensors[name].numel() != expected.numel())
    ]
    if mismatched_names:
        raise FgfError(
            f"{path} does not match {network_name}: {format_truncated_list(mismatched_names)} missing or of "
            "another size."
        )
    unexpected_names = [name for name in tensors if name not in state_dict]
    if strict and unexpected_names:
        raise FgfError(f"{path} has tensors that {network_name} lacks: {format_truncated_list(unexpected_names)}.")
    loaded_tensors = {name: tensors[name] for name in state_dict if name in tensors}
    # Publishers store linear layers and convolutions over the whole feature map interchangeably.
    reshaped_tensors = {name: tensor.reshape(state_dict[name].shape) for name, tensor in loaded_tensors.items()}
    network.load_state_dict(state_dict | reshaped_tensors)
    return loaded_tensors
