"""Export a model as a drop-in replacement for the file that it was loaded from."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgf.data.benchmark import Benchmark
from fgf.data.benchmark_factory import create_benchmark
from fgf.data.datasets.factory import DEFAULT_WORKSPACE
from fgf.errors import FgfError
from fgf.inference.embed import create_crops
from fgf.inference.thresholds import Thresholds, compute_thresholds
from fgf.models.card import CUSTOM_FAMILY, ONNX_FAMILY
from fgf.models.face_model import FaceModel
from fgf.models.io.checkpoint import Container, read_checkpoint
from fgf.models.io.checkpoint_layout import CheckpointLayout
from fgf.models.io.export_mark import add_graph_mark
from fgf.models.io.load import load_model
from fgf.models.io.sidecar import ExportMark, Sidecar, find_sidecar, get_sidecar_path
from fgf.models.onnx.conversion import convert_to_onnx
from fgf.models.optimization import OUTPUT_TOLERANCE
from fgf.models.trainability import is_quantized
from fgf.utils.console import log_message
from fgf.utils.filesystem import write_atomically

COMPARISON_IMAGE_COUNT = 32
ONNX_SUFFIX = ".onnx"
CONTAINER_BY_SUFFIX: dict[str, Container] = {
    ".pt": "torch",
    ".pth": "torch",
    ".ckpt": "torch",
    ".bin": "torch",
    ".pkl": "pickle",
    ".safetensors": "safetensors",
}


def export(
    model: FaceModel | str | Path,
    path: str | Path,
    faces: Any = None,
    workspace: str | Path = DEFAULT_WORKSPACE,
    *,
    far: float | None = None,
) -> dict[float, float]:
    """Write `model` to a file that takes the same input as the model's original file, and print its thresholds.

    The file is read back, and is kept only if it gives the model's embeddings. The lineage and the training images'
    hashes go to the sidecar PATH.fgf.json, from which `load_model` restores them.

    Args:
        model: A face model, or the path of one.
        path: The output file: .onnx for a graph, or .pt for tensors in the layout that the model was loaded from. If
            it exists, it must be an earlier export.
        faces: Any benchmark, for that comparison and for the thresholds. The default is the one that `fgf.finetune`
            held out. Without one, the comparison uses random images.
        workspace: The directory that caches face detections and embeddings.
        far: The FAR of the recommended threshold. By default, the verdict's rule selects it from the model's scores.

    Returns:
        The cosine threshold for each FAR that `faces` has enough impostor pairs for.
    """
    if isinstance(model, str | Path):
        model = load_model(model)
    if not isinstance(model, FaceModel):
        raise FgfError(
            f"model must be a face model or a path, got a {type(model).__name__}. For a module, use fgf.wrap first."
        )
    if far is not None and not (isinstance(far, int | float) and 0 < far < 1):
        raise FgfError(f"far must be a number in (0, 1), got {far!r}.")
    path = Path(path).expanduser()
    workspace = Path(workspace).expanduser()
    _check_format(model, path)
    _check_output_path(path)
    benchmark_name, benchmark = _select_benchmark(model, faces, workspace)
    images = _load_comparison_images(model, benchmark, workspace)
    model = model.clone().eval().cpu()
    thresholds = compute_thresholds(model, benchmark, workspace, far) if benchmark else None
    max_error = _write_verified_file(model, path, images.cpu())

    if benchmark is None:
        log_message(
            f"Exported {path}. It was compared on random images only; give faces= for real ones, and for a threshold."
        )
    else:
        log_message(
            f"Exported {path}. On {len(images)} faces, its embeddings are within {max_error:.0e} of the model's."
        )
        log_message(_format_thresholds(thresholds, benchmark, benchmark_name))
    for note in model.notes:
        log_message(note)
    log_message(f"{get_sidecar_path(path)} records the training data. Keep it for evaluation, and do not deploy it.")
    return thresholds.by_far if thresholds else {}


def check_exportable(model: FaceModel | None, path: Path) -> None:
    """Raise if exporting `model`, or a fine-tune of it, to `path` would fail. None is a model that fgf will build."""
    _check_format(model, path)
    _check_output_path(path)
    if model is not None and model.family == CUSTOM_FAMILY and path.suffix.lower() == ONNX_SUFFIX:
        convert_to_onnx(model)


def _check_format(model: FaceModel | None, path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix not in (ONNX_SUFFIX, *CONTAINER_BY_SUFFIX):
        raise FgfError(f"Cannot export to {path}. Its name should end in .onnx or .pt.")
    if model is None or suffix == ONNX_SUFFIX:
        return
    if model.family == ONNX_FAMILY:
        raise FgfError(f"Cannot export to {path}: the model is an ONNX graph, so it can be written only as .onnx.")
    if not model.state_dict() or is_quantized(model):
        raise FgfError(f"Cannot export to {path}: the model is a function, is quantized, or has no weights.")


def _check_output_path(path: Path) -> None:
    """Raise unless `path` and its sidecar can be written, and would replace nothing but an earlier export."""
    sidecar_path = get_sidecar_path(path)
    if os.path.lexists(path) and not (path.is_file() and find_sidecar(path)):
        raise FgfError(
            f"Cannot export to {path}: it exists, and no matching {sidecar_path.name} shows that it is an earlier "
            "export. Choose another name, or delete it."
        )
    if os.path.lexists(sidecar_path) and not Sidecar.read(sidecar_path):
        raise FgfError(
            f"Cannot export to {path}: {sidecar_path.name} exists, and is not an export's sidecar. Choose another "
            "name, or delete it."
        )
    directory = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not directory.is_dir() or not os.access(directory, os.W_OK | os.X_OK):
        raise FgfError(f"Cannot export to {path}: {directory} is not a writable directory. Choose another path.")


def _select_benchmark(model: FaceModel, faces: Any, workspace: Path) -> tuple[str, Benchmark | None]:
    """Return the name and the benchmark to take the thresholds from.

    `general` is preferred: a threshold should come from the population that most of a system's users belong to.
    """
    if faces is not None:
        benchmark = create_benchmark(faces, workspace)
        return benchmark.name, benchmark
    name = "general" if "general" in model.benchmarks else next(iter(model.benchmarks), "")
    return name, model.benchmarks.get(name)


def _load_comparison_images(model: FaceModel, benchmark: Benchmark | None, workspace: Path) -> Tensor:
    if benchmark is None:
        return model.create_dummy_batch(COMPARISON_IMAGE_COUNT)
    face_count = len(benchmark.faces)
    indices = np.linspace(0, face_count - 1, min(COMPARISON_IMAGE_COUNT, face_count)).astype(int)
    return create_crops(benchmark.faces, model.preprocessing, workspace).load(indices).contiguous()


@torch.no_grad()
def _write_verified_file(model: FaceModel, path: Path, images: Tensor) -> float:
    """Write `model` to `path` with its sidecar, and return the largest error of the unit embeddings of `images`.

    If that exceeds the tolerance, raise, and leave both files unchanged.
    """
    write_and_reload = _write_and_reload_onnx if path.suffix.lower() == ONNX_SUFFIX else _write_and_reload_checkpoint
    tolerance = getattr(model.backbone, "output_tolerance", OUTPUT_TOLERANCE)
    mark = ExportMark(preprocessing=model.preprocessing).model_dump_json()
    with write_atomically(path) as temporary_path:
        reloaded = write_and_reload(model, temporary_path, mark)
        actual = normalize(reloaded.features(images))
        expected = normalize(model.features(images))
        max_error = float((actual - expected).abs().max())
        if not max_error <= tolerance:  # Also true for NaN.
            raise FgfError(
                f"{path} is not kept: its embeddings differ from the model's by {max_error:.1g}, and the tolerance "
                f"is {tolerance:g}."
            )
        Sidecar.describe_export(model, temporary_path).write(get_sidecar_path(path))
    return max_error


def _write_and_reload_onnx(model: FaceModel, path: Path, mark: str) -> FaceModel:
    proto = convert_to_onnx(model)
    add_graph_mark(proto, mark)
    path.write_bytes(proto.SerializeToString())
    return load_model(path)


def _write_and_reload_checkpoint(model: FaceModel, path: Path, mark: str) -> FaceModel:
    state_dict = model.backbone.state_dict()
    layout = model.checkpoint_layout or CheckpointLayout.from_state_dict(state_dict)
    container = CONTAINER_BY_SUFFIX[path.suffix.lower()]
    path.write_bytes(layout.serialize_checkpoint(state_dict, model.unused_tensors, container, mark))

    stored_tensors = layout.select_backbone_tensors(read_checkpoint(path))
    reloaded = model.clone()
    for parameter in reloaded.parameters():  # A parameter that the file lacks must change the embeddings.
        parameter.zero_()
    reshaped_tensors = {name: tensor.reshape(state_dict[name].shape) for name, tensor in stored_tensors.items()}
    reloaded.backbone.load_state_dict(reshaped_tensors, strict=False)
    return reloaded


def _format_thresholds(thresholds: Thresholds | None, benchmark: Benchmark, name: str) -> str:
    """Format the recommended threshold, and then the others."""
    if thresholds is None:
        return f"No threshold: the model was trained on every image of {name}. Give faces= with other images."
    far = thresholds.recommended_far
    if far in thresholds.by_far:
        lines = [
            f"Recommended threshold: accept cosines above {thresholds.by_far[far]:.3f}, for one false accept in "
            f"{1 / far:,.0f} on {name}."
        ]
    else:
        lines = [f"No threshold is recommended: {name} has too few pairs for far={far:g}."]
    if not benchmark.rows_are_images:
        lines.append(f"  That is for pairs of templates, which {name} pools from several images each.")
    if thresholds.with_flip is not None:
        lines.append(
            f"  If your system adds each mirror image's embedding, as the evaluation of {name} does, use "
            f"{thresholds.with_flip:.3f}."
        )
    lines += [
        f"  For one in {1 / other_far:,.0f}, use {threshold:.3f}."
        for other_far, threshold in thresholds.by_far.items()
        if other_far != far
    ]
    return "\n".join(lines)
