"""Refuse a CPU batch that cannot fit in memory, before the kernel kills the process with no message."""

import os
from pathlib import Path

import torch
from torch import Tensor

from fgf.errors import FgfError
from fgf.models.face_model import FaceModel

CGROUP_LIMIT_FILE = Path("/sys/fs/cgroup/memory.max")
MAX_ACTIVATION_BYTES_PER_PIXEL = 24_000  # Twice IResNet-100's. A batch that fits at this rate is not measured.
PROBE_IMAGE_COUNT = 2


def check_batch_fits(model: FaceModel, image_count: int) -> None:
    """Raise if the activations that a backward pass needs for `image_count` images exceed this machine's memory."""
    memory_bytes = get_memory_limit()
    if image_count * model.preprocessing.side**2 * MAX_ACTIVATION_BYTES_PER_PIXEL < memory_bytes:
        return
    image_bytes = measure_activation_bytes(model)
    if image_count * image_bytes > memory_bytes:
        raise FgfError(
            f"A step of {image_count:,} images needs about {image_count * image_bytes / 1e9:,.1f} GB, and this machine "
            f"has {memory_bytes / 1e9:,.1f} GB. Lower batch_size below {int(memory_bytes / image_bytes / 2):,}, and "
            "raise trainer.accumulate_grad_batches to keep the images in a step."
        )


def get_memory_limit() -> float:
    """Return the bytes of physical memory, or the container's limit if that is lower. Windows reports none."""
    if not hasattr(os, "sysconf"):
        return float("inf")
    physical_bytes = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limit = CGROUP_LIMIT_FILE.read_text().strip() if CGROUP_LIMIT_FILE.exists() else "max"
    return min(physical_bytes, int(limit)) if limit.isdigit() else physical_bytes


def measure_activation_bytes(model: FaceModel) -> float:
    """Return the bytes that autograd saves for one image, without the weights."""
    weight_addresses = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
    bytes_by_address = {}

    def record_tensor(tensor: Tensor) -> Tensor:
        storage = tensor.untyped_storage()
        if storage.data_ptr() not in weight_addresses:
            bytes_by_address[storage.data_ptr()] = storage.nbytes()
        return tensor.detach()

    with torch.enable_grad(), torch.autograd.graph.saved_tensors_hooks(record_tensor, lambda tensor: tensor):
        model.eval().features(model.create_dummy_batch(PROBE_IMAGE_COUNT))
    return sum(bytes_by_address.values()) / PROBE_IMAGE_COUNT
