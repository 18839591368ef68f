"""Read an ONNX graph from a file or an InsightFace pack, and infer its preprocessing."""

import zipfile
from pathlib import Path, PureWindowsPath

import numpy as np
import onnx
from onnx import external_data_helper, numpy_helper

from fgf.errors import FgfError, format_truncated_list, summarize_error
from fgf.models.card import INSIGHTFACE_PREPROCESSING, Preprocessing
from fgf.models.onnx.session import InputSpec
from fgf.models.onnx.weights import ARITHMETIC_OPERATORS

MAX_PACK_BYTES = 2**30
VALUE_PRESERVING_OPERATORS = ("Cast", "Identity", "Transpose", "Gather", "Slice")


def read_graph(path: Path) -> onnx.ModelProto:
    """Read the ONNX file `path`, or the recognition model in a zip archive such as buffalo_l.zip."""
    try:
        return _read_recognition_model(path) if zipfile.is_zipfile(path) else _read_graph_file(path)
    except FgfError:
        raise
    except Exception as error:  # protobuf, zipfile and onnx each have their own exception types.
        raise FgfError(f"{path} is not a complete ONNX model: {summarize_error(error)}") from error


def _read_graph_file(path: Path) -> onnx.ModelProto:
    """Read `path` with its external data, which may be behind symlinks, as in a Hugging Face cache."""
    proto = onnx.load(path, "protobuf", load_external_data=False)
    attribute_tensors = [attribute.t for node in proto.graph.node for attribute in node.attribute]
    for tensor in filter(external_data_helper.uses_external_data, [*proto.graph.initializer, *attribute_tensors]):
        location = next(entry for entry in tensor.external_data if entry.key == "location")
        data_path = _resolve_data_path(path, location.value)
        location.value = data_path.name
        external_data_helper.load_external_data_for_tensor(tensor, str(data_path.parent))
    onnx.load_external_data_for_model(proto, str(path.resolve().parent))  # That of subgraphs.
    return proto


def _resolve_data_path(path: Path, location: str) -> Path:
    """Return the file that the graph `path` refers to as `location`: beside `path`, or beside a symlink's target."""
    relative_path = PureWindowsPath(location)  # It takes either separator.
    if relative_path.anchor or ".." in relative_path.parts:
        raise FgfError(f"{path} is refused: its external data, {location}, is outside its directory.")
    for directory in (path.parent, path.resolve().parent):
        if (directory / location).is_file():
            return (directory / location).resolve()
    raise FgfError(f"{path} has its weights in {location}, which is missing. Put that file beside it.")


def _read_recognition_model(pack_path: Path) -> onnx.ModelProto:
    """A pack also has a detector and landmark models, which take other input sizes."""
    candidates = {}
    with zipfile.ZipFile(pack_path) as archive:
        entries = [entry for entry in archive.infolist() if _is_onnx_member(entry.filename)]
        if sum(entry.file_size for entry in entries) > MAX_PACK_BYTES:
            raise FgfError(f"{pack_path} unpacks to more than 1 GiB, the limit. Unpack it, and give the model's file.")
        for entry in entries:
            proto = onnx.load_from_string(archive.read(entry))
            input_shape = [axis.dim_value for axis in proto.graph.input[0].type.tensor_type.shape.dim]
            if input_shape.count(INSIGHTFACE_PREPROCESSING.side) == 2 and len(proto.graph.output) == 1:
                candidates[entry.filename] = proto
    if len(candidates) != 1:
        names = format_truncated_list(candidates) or "no model"
        raise FgfError(f"{pack_path} has {names} for faces of 112 pixels. Unpack it, and give the model's file.")
    return next(iter(candidates.values()))


def _is_onnx_member(name: str) -> bool:
    return name.endswith(".onnx") and "__MACOSX" not in name


def infer_preprocessing(graph: onnx.GraphProto, input_spec: InputSpec) -> Preprocessing | None:
    """Return InsightFace's preprocessing for a graph that takes 112 x 112 or 112 x 96 images, or else None.

    A graph that takes uint8, or that normalises its own input, receives raw pixels.
    """
    if input_spec.image_size not in ((112, 112), (112, 96)):
        return None
    updates: dict = {"size": 112 if input_spec.image_size == (112, 112) else input_spec.image_size}
    if input_spec.dtype == np.uint8 or _normalizes_input(graph, input_spec.name):
        updates |= {"mean": (0.0, 0.0, 0.0), "std": (1.0, 1.0, 1.0)}
    return INSIGHTFACE_PREPROCESSING.model_copy(update=updates)


def _normalizes_input(graph: onnx.GraphProto, input_name: str) -> bool:
    """Return whether the first nodes shift or scale the input by a constant that suits only values from 0 to 255."""
    constants = {tensor.name: tensor for tensor in graph.initializer}
    constants |= {node.output[0]: node.attribute[0].t for node in graph.node if node.op_type == "Constant"}
    pixels_name = input_name
    for node in graph.node:
        if node.op_type in ("Cast", "Identity") and node.input[0] in constants:
            constants[node.output[0]] = constants[node.input[0]]
        if pixels_name not in node.input:
            continue
        if node.op_type in ARITHMETIC_OPERATORS:
            operands = [numpy_helper.to_array(constants[name]) for name in node.input if name in constants]
            magnitude = float(np.abs(operands[0]).max()) if operands else 1
            suits_uint8_range = magnitude < 0.1 if node.op_type == "Mul" else magnitude > 10
            if suits_uint8_range:
                return True
        elif node.op_type not in VALUE_PRESERVING_OPERATORS:
            return False
        pixels_name = node.output[0]
    return False
