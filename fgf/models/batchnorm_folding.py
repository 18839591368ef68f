"""Fold each frozen BatchNorm into the preceding convolution while training, which saves passes over the activations."""

import copy
from collections import Counter
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, fx, nn
from torch.nn.functional import batch_norm, conv2d
from torch.overrides import TorchFunctionMode

from fgf.models.face_model import FaceModel

type LayerPair = tuple[Any, Any]  # A Conv2d, and the BatchNorm2d that follows it.


def create_folded_features_function(model: FaceModel) -> Callable[[Tensor], Tensor]:
    """Return a faster `model.features`, with the same values and gradients.

    It is valid only while each BatchNorm stays in its present train or eval mode.
    """
    pairs = _find_foldable_pairs(model.backbone)
    if not pairs:
        return model.features

    def compute_features(pixels: Tensor) -> Tensor:
        with _FoldingMode(pairs):
            return model.features(pixels)

    return compute_features


def _find_foldable_pairs(network: nn.Module) -> list[LayerPair]:
    """Return each convolution whose output goes only to a frozen BatchNorm, with that BatchNorm."""
    if not any(type(layer) is nn.BatchNorm2d and not layer.training for layer in network.modules()):
        return []
    try:
        graph = fx.symbolic_trace(copy.deepcopy(network)).graph
    except Exception:  # Tracing fails in many ways.
        return []
    layer_by_node = {node: network.get_submodule(str(node.target)) for node in graph.nodes if node.op == "call_module"}
    weight_use_counts = Counter(id(getattr(layer, "weight", None)) for layer in layer_by_node.values())

    def is_foldable(layer: Any, layer_type: type) -> bool:
        has_exact_type = type(layer) is layer_type  # A subclass may compute anything.
        if not has_exact_type or layer.weight is None:
            return False
        has_hooks = layer._forward_hooks or layer._forward_pre_hooks
        return weight_use_counts[id(layer.weight)] == 1 and not has_hooks

    pairs: list[LayerPair] = []
    for node, layer in layer_by_node.items():
        if len(node.users) != 1:
            continue
        next_layer = layer_by_node.get(next(iter(node.users)))
        if is_foldable(layer, nn.Conv2d) and is_foldable(next_layer, nn.BatchNorm2d) and _is_frozen(next_layer):
            pairs.append((layer, next_layer))
    return pairs


def _is_frozen(batchnorm: Any) -> bool:
    return not batchnorm.training and batchnorm.running_var is not None


class _FoldingMode(TorchFunctionMode):
    """Applies each pair's BatchNorm to its convolution's weight and bias, and skips the BatchNorm's own call."""

    def __init__(self, pairs: list[LayerPair]) -> None:
        super().__init__()
        self.batchnorm_by_weight_id = {id(convolution.weight): batchnorm for convolution, batchnorm in pairs}
        self.folded_running_mean_ids = {id(batchnorm.running_mean) for _, batchnorm in pairs}

    def __torch_function__(self, func: Any, types: Any, args: tuple = (), kwargs: dict | None = None) -> Any:
        if func is conv2d and (batchnorm := self.batchnorm_by_weight_id.get(id(args[1]))):
            images, weight, bias, *options = args
            scale = batchnorm.weight * torch.rsqrt(batchnorm.running_var + batchnorm.eps)
            mean = batchnorm.running_mean if bias is None else batchnorm.running_mean - bias
            return conv2d(images, weight * scale.view(-1, 1, 1, 1), batchnorm.bias - scale * mean, *options)
        if func is batch_norm and id(args[1]) in self.folded_running_mean_ids:
            return args[0]
        return func(*args, **(kwargs or {}))
