"""Identify a model in cache keys by what it computes.

A model's digest covers its state dict and the file that defines each `forward`. It misses non-persistent buffers,
hooks, replaced activations, and functions that the network imports.
"""

from itertools import count
from pathlib import Path

import torch
from torch import Tensor

from fgf.data.cache import load_or_build_arrays
from fgf.models.card import ONNX_FAMILY
from fgf.models.face_model import FaceModel
from fgf.models.optimization import are_outputs_close
from fgf.utils.filesystem import compute_array_digest, compute_digest


@torch.no_grad()
def embed_probe(model: FaceModel) -> Tensor:
    """Return the features of a fixed image, computed on the CPU in eval mode."""
    needs_copy = not model.mean.is_cpu or any(layer.training for layer in model.modules())
    reference = model.clone().eval().cpu() if needs_copy else model
    with torch.autocast("cpu", enabled=False), torch.random.fork_rng(devices=[]):
        return reference.features(reference.create_dummy_batch(1)).float().nan_to_num()


def compute_behavior_key(model: FaceModel, workspace: Path) -> str:
    """Hash the digest of `model` and its embedding of a probe image.

    That embedding's rounding depends on the processor and the thread count. So `workspace` keeps each distinct
    embedding that a digest has had, and the first one within tolerance is hashed in its place.
    """
    digest = model.compute_digest()
    if model.family == ONNX_FAMILY:  # Its digest covers the whole graph.
        return digest
    actual = embed_probe(model)
    for index in count():  # The first index without an entry stores `actual`, which then matches.
        entry = load_or_build_arrays(
            workspace, "probe", (digest, index), lambda: {"output": actual.numpy()}, always=True
        )
        if are_outputs_close(actual, torch.from_numpy(entry["output"])):
            break
    return compute_digest(digest, compute_array_digest(entry["output"]))
