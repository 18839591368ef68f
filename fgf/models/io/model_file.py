"""Read and write fgf's own model file: safetensors, with the model's card in the metadata."""

import json
from contextlib import suppress
from pathlib import Path

import safetensors.torch
import torch
from pydantic import ValidationError
from safetensors import SafetensorError, safe_open
from torch import nn

from fgf.errors import FgfError, summarize_error
from fgf.models.backbones import build_backbone
from fgf.models.card import CUSTOM_FAMILY, ONNX_FAMILY, Architecture, Card
from fgf.models.face_model import FaceModel
from fgf.models.io.checkpoint import Tensors, is_batch_counter, select_by_prefix
from fgf.models.io.checkpoint_layout import CheckpointLayout
from fgf.models.io.sidecar import MISSING_SIDECAR_NOTE
from fgf.models.onnx.conversion import convert_to_onnx
from fgf.utils.filesystem import write_atomically

type Metadata = dict[str, str]

FORMAT_VERSION = 2
READABLE_FORMATS = ("1", "2")  # Format 2 only adds to format 1.

# The names under which the file stores each part.
FORMAT_KEY = "fgf_format"
CARD_KEY = "fgf_card"
CHECKPOINT_LAYOUT_KEY = "fgf_source"
MISSING_SIDECAR_KEY = "fgf_missing_sidecar"
TRAIN_IMAGE_HASHES_KEY = "photographs"
GRAPH_KEY = "graph"
BACKBONE_PREFIX = "backbone."
CLASSIFIER_PREFIX = "classifier."
UNUSED_TENSORS_PREFIX = "leftovers."
COVARIANCES_PREFIX = "covariances."


def save_model(model: FaceModel, path: Path) -> None:
    """Write `model` to the file `path`, atomically."""
    content = serialize_model(model)  # safetensors' own save_file ignores the umask, and sets mode 0600.
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


def serialize_model(model: FaceModel) -> bytes:
    """Return the content of the file that `save_model` would write."""
    return safetensors.torch.save(_collect_tensors(model), _collect_metadata(model))


def read_card(path: Path) -> Card | None:
    """Return the card of the model file `path`, or None for a safetensors file that fgf did not write."""
    return _parse_card(_read_metadata(path), str(path))


def read_model_file(path: Path, card: Card, network: nn.Module | None = None) -> FaceModel:
    """Load the model file `path` in eval mode, with `card` in place of the stored card.

    If `network` is given, the stored weights are loaded into it, and it becomes the backbone. Otherwise a custom
    network is replaced by its stored ONNX graph.
    """
    return _restore_model(safetensors.torch.load_file(path), _read_metadata(path), card, network, str(path))


def deserialize_model(content: bytes, network: nn.Module | None = None) -> FaceModel:
    """Load a model in eval mode from the `content` of a model file. `network` is as for `read_model_file`.

    The global random state is left unchanged.
    """
    source_name = "The serialized model"
    try:
        tensors = safetensors.torch.load(content)
    except SafetensorError as error:
        raise FgfError(f"{source_name} is truncated or damaged: {summarize_error(error)}") from error
    # safetensors reads metadata only from a path. Its format starts with the JSON header's length, in 8 bytes.
    header_length = int.from_bytes(content[:8], "little")
    metadata = json.loads(content[8 : 8 + header_length]).get("__metadata__") or {}
    card = _parse_card(metadata, source_name)
    if card is None:
        raise FgfError(f"{source_name} has no {CARD_KEY} metadata. content must come from serialize_model.")
    with torch.random.fork_rng(devices=[]):
        return _restore_model(dict(sorted(tensors.items())), metadata, card, network, source_name)


def _collect_tensors(model: FaceModel) -> Tensors:
    groups = {
        BACKBONE_PREFIX: model.backbone.state_dict(),
        CLASSIFIER_PREFIX: model.classifier,
        UNUSED_TENSORS_PREFIX: model.unused_tensors,
        COVARIANCES_PREFIX: model.covariances,
    }
    tensors = {}
    for prefix, group in groups.items():
        for name, tensor in group.items():
            tensors[prefix + name] = tensor.detach().cpu().clone(memory_format=torch.contiguous_format)
    tensors[TRAIN_IMAGE_HASHES_KEY] = torch.from_numpy(model.train_image_hashes)
    if graph := _serialize_graph(model):
        tensors[GRAPH_KEY] = torch.frombuffer(bytearray(graph), dtype=torch.uint8)
    return tensors


def _collect_metadata(model: FaceModel) -> Metadata:
    metadata = {FORMAT_KEY: str(FORMAT_VERSION), CARD_KEY: model.card.model_dump_json()}
    if model.checkpoint_layout:
        metadata[CHECKPOINT_LAYOUT_KEY] = model.checkpoint_layout.model_dump_json()
    if MISSING_SIDECAR_NOTE in model.notes:  # Unlike other notes, it also holds for every fine-tune of the model.
        metadata[MISSING_SIDECAR_KEY] = "true"
    return metadata


def _serialize_graph(model: FaceModel) -> bytes | None:
    """Return the ONNX graph of a backbone that fgf cannot build, or None.

    A custom network is stored as ONNX too, if it can be traced, so that evaluation need not import its code.
    """
    if model.family == CUSTOM_FAMILY:
        with suppress(FgfError):
            return convert_to_onnx(model).SerializeToString()
    return getattr(model.backbone, "serialized_structure", None)


def _read_metadata(path: Path) -> Metadata:
    try:
        with safe_open(path, "pt") as file:
            return file.metadata() or {}
    except SafetensorError as error:
        raise FgfError(f"{path} is truncated or damaged: {summarize_error(error)}") from error


def _parse_card(metadata: Metadata, source_name: str) -> Card | None:
    format_version = metadata.get(FORMAT_KEY, "1")
    if format_version not in READABLE_FORMATS:
        raise FgfError(f"{source_name} was written by a newer fgf (format {format_version}). Upgrade fgf.")
    if CARD_KEY not in metadata:
        return None
    try:
        return Card.model_validate_json(metadata[CARD_KEY])
    except ValidationError as error:
        raise FgfError(f"{source_name} is damaged: {error.errors()[0]['msg']}") from error


def _restore_model(
    tensors: Tensors, metadata: Metadata, card: Card, network: nn.Module | None, source_name: str
) -> FaceModel:
    weights = select_by_prefix(tensors, BACKBONE_PREFIX)
    layout_json = metadata.get(CHECKPOINT_LAYOUT_KEY)
    family = card.architecture.family
    if network is None and family in (CUSTOM_FAMILY, ONNX_FAMILY):
        network = _restore_graph(tensors, source_name)
        if family == CUSTOM_FAMILY:  # The traced graph contains its own weights, and replaces the custom network.
            card = card.model_copy(update={"architecture": Architecture(family=ONNX_FAMILY)})
            weights = {}
            layout_json = None
    if network is None:
        network = build_backbone(card.architecture)
    _load_weights(network, weights, source_name)

    model = FaceModel(network, card, select_by_prefix(tensors, CLASSIFIER_PREFIX))
    model.unused_tensors = select_by_prefix(tensors, UNUSED_TENSORS_PREFIX)
    model.covariances = select_by_prefix(tensors, COVARIANCES_PREFIX)
    if TRAIN_IMAGE_HASHES_KEY in tensors:
        model.train_image_hashes = tensors[TRAIN_IMAGE_HASHES_KEY].numpy()
    if layout_json:
        model.checkpoint_layout = CheckpointLayout.model_validate_json(layout_json)
    if MISSING_SIDECAR_KEY in metadata:
        model.notes = (MISSING_SIDECAR_NOTE,)
    return model.eval()


def _restore_graph(tensors: Tensors, source_name: str) -> nn.Module:
    import onnx

    from fgf.models.onnx.graph import OnnxBackbone

    if GRAPH_KEY not in tensors:
        raise FgfError(
            f"{source_name} holds a network that only its own code can run. Name that, as in factory=MODULE.CLASS."
        )
    return OnnxBackbone(onnx.load_from_string(tensors[GRAPH_KEY].numpy().tobytes()), source_name)


def _load_weights(network: nn.Module, weights: Tensors, source_name: str) -> None:
    """Load `weights` into `network`. BatchNorm's batch counters may be missing from them."""
    counters = {name: value for name, value in network.state_dict().items() if is_batch_counter(name)}
    try:
        network.load_state_dict(counters | weights, strict=bool(weights))
    except RuntimeError as error:
        first_mismatch = str(error).splitlines()[1].strip()[:200]
        raise FgfError(f"{source_name} does not fit its network: {first_mismatch}") from error
