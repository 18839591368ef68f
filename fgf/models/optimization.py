"""Make a model run faster: operator fusion, the channels-last memory format, and batch sizes."""

import copy
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch.fx.experimental.optimization import fuse
from torch.nn.modules.module import register_module_forward_hook

from fgf.models.card import ONNX_FAMILY
from fgf.models.face_model import FaceModel
from fgf.models.kernels import fuse_gelu

# On a CPU, a batch beyond these limits overflows the processor's cache.
CPU_BATCH_PIXELS = 4 * 224**2
MAX_CPU_ACTIVATION_BYTES = 20e6  # Of the largest layer's output, where the layers are known.
MAX_CPU_BATCH_SIZE = 64
GPU_BATCH_PIXELS = 256 * 224**2
OUTPUT_TOLERANCE = 1e-4


@torch.no_grad()
def optimize_for_inference(model: FaceModel, device: torch.device) -> FaceModel:
    """Return an eval-mode copy of `model` on `device`, with BatchNorm fused into convolutions and channels last.

    An optimisation is skipped if it fails, or changes the embeddings of a dummy batch.
    """
    reference = model.clone().eval().cpu()
    if model.family == ONNX_FAMILY:  # ONNX Runtime applies its own optimisations.
        if device.type != "cpu":
            reference.backbone.prepare_for_gpu(reference.preprocess_pixels(reference.create_dummy_batch()))  # type: ignore[operator]
        return reference.to(device)
    pixels = reference.create_dummy_batch(2)
    expected = reference.features(pixels)
    has_batchnorm = any(isinstance(layer, nn.BatchNorm2d) for layer in reference.modules())
    backbone_transforms = (fuse, copy.deepcopy) if has_batchnorm else (copy.deepcopy,)
    for transform in backbone_transforms:
        with suppress(Exception):  # Tracing fails in many ways, and `view` fails on channels last.
            optimized = reference.copy_with_backbone(transform(reference.backbone))
            optimized.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            if device.type == "cpu":
                fuse_gelu(optimized.backbone)
            actual = optimized.features(pixels.contiguous(memory_format=torch.channels_last))
            if are_outputs_close(actual, expected):
                return optimized.to(device)
    reference.backbone.register_forward_pre_hook(_make_input_contiguous)
    return reference.to(device)


def enable_channels_last(model: FaceModel) -> None:
    """Convert `model` to channels last in place. If its network fails in that format, make its input contiguous."""
    was_training = model.training
    try:
        with torch.no_grad():
            model.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
            model.eval().features(model.create_dummy_batch(2).contiguous(memory_format=torch.channels_last))
    except RuntimeError:
        model.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
        model.backbone.register_forward_pre_hook(_make_input_contiguous)
    model.train(was_training)


def _make_input_contiguous(module: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor:
    return inputs[0].contiguous()


def are_outputs_close(actual: Tensor, expected: Tensor, tolerance: float = OUTPUT_TOLERANCE) -> bool:
    """Return whether no element differs by more than `tolerance` times the largest magnitude in `expected`."""
    if actual.shape != expected.shape:
        return False
    return bool((actual - expected).abs().max() <= tolerance * expected.abs().max())


@torch.no_grad()
def estimate_batch_size(model: FaceModel, device: torch.device) -> int:
    """Return a fast inference batch size. On a CPU, the largest layer's output then fits in the cache."""
    default_batch_size = get_default_batch_size(model.preprocessing.side, device)
    if device.type != "cpu":
        return default_batch_size
    if model.family == ONNX_FAMILY:  # Its session splits each batch among threads.
        return MAX_CPU_BATCH_SIZE
    output_byte_counts = []

    def record_output_size(layer: nn.Module, inputs: object, output: object) -> None:
        if isinstance(output, Tensor):
            output_byte_counts.append(output.nbytes)

    with register_module_forward_hook(record_output_size):
        model.features(model.create_dummy_batch(1))
    if len(output_byte_counts) < 2:  # A plain function or a TorchScript module exposes no layers.
        return default_batch_size
    batch_size = int(MAX_CPU_ACTIVATION_BYTES / max(output_byte_counts))
    return min(max(batch_size, 1), MAX_CPU_BATCH_SIZE)


def get_default_batch_size(side: int, device: torch.device) -> int:
    """Return an inference batch size for an unknown network, whose square images are `side` pixels wide."""
    pixel_count = CPU_BATCH_PIXELS if device.type == "cpu" else GPU_BATCH_PIXELS
    return max(pixel_count // side**2, 1)
