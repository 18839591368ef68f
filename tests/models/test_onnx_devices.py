"""ONNX graphs on a GPU, shown with tensors that have a device and no data."""

import pytest
import torch
from torch import nn
from torch._subclasses import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import fgf
from fgf.models.onnx.operators import OPERATORS
from fgf.models.optimization import optimize_for_inference
from fgf.models.trainability import make_trainable
from tests.models.graphs import write_attention_graph, write_graph

META = torch.device("meta")


class HostTransferRecorder(TorchDispatchMode):
    """Records the operations that involve a CPU tensor. Reading a fake tensor's values raises by itself."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        tensors = [leaf for leaf in tree_leaves((args, kwargs, result)) if isinstance(leaf, torch.Tensor)]
        if any(tensor.device.type == "cpu" for tensor in tensors):
            self.operations.append(func)
        return result


@pytest.fixture(params=[False, True], ids=["float32", "bfloat16"])
def cuda_autocast(request):
    """Return a function that enables it. torch.autocast disables itself on a machine without a GPU."""
    previous_dtype = torch.get_autocast_dtype("cuda")
    torch.set_autocast_dtype("cuda", torch.bfloat16)
    yield lambda: torch.set_autocast_enabled("cuda", request.param)
    torch.set_autocast_enabled("cuda", False)
    torch.set_autocast_dtype("cuda", previous_dtype)


@pytest.mark.parametrize("batch_size", [None, 1], ids=["dynamic batch", "fixed batch"])
@pytest.mark.parametrize("is_training", [False, True])
def test_only_the_first_call_on_cuda_involves_the_host(batch_size, is_training, cuda_autocast):
    model = fgf.load_model(write_attention_graph("model.onnx", batch_size), {"size": 8})
    make_trainable(model)
    backbone = model.backbone.train(is_training)
    assert backbone.fixed_batch_size == batch_size
    with FakeTensorMode(allow_non_fake_inputs=True), torch.set_grad_enabled(is_training):
        backbone.weights = nn.ParameterList(torch.empty(weight.shape, device="cuda") for weight in backbone.weights)
        pixels = torch.empty(4, 3, 8, 8, device="cuda")
        cuda_autocast()
        with HostTransferRecorder() as first_call:
            backbone(pixels)
        with HostTransferRecorder() as second_call:
            embeddings = backbone(pixels)

    assert (embeddings.shape, embeddings.device.type, embeddings.requires_grad) == ((4, 5), "cuda", is_training)
    assert first_call.operations
    assert second_call.operations == []


@torch.no_grad()
def test_inference_on_a_gpu_uses_torch_without_make_trainable(capsys):
    model = optimize_for_inference(fgf.load_model(write_attention_graph("model.onnx"), {"size": 8}), META)
    embeddings = model.features(torch.empty(7, 3, 8, 8, dtype=torch.uint8, device=META))
    assert (embeddings.shape, embeddings.device) == ((7, 5), META)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    ("step", "expected_reason"),
    [(("Selu", {"alpha": 1.0}), "lack Selu"), (("Neg", {}), "relative error of 2")],
)
def test_fallback_to_the_cpu_is_reported_once(monkeypatch, capsys, step, expected_reason):
    monkeypatch.setitem(OPERATORS, "Neg", lambda x: x)
    model = fgf.load_model(write_graph("model.onnx", input_steps=[step]))
    for _ in range(2):
        optimize_for_inference(model, META)
    (message,) = capsys.readouterr().out.splitlines()
    assert message.startswith("An ONNX model runs on the CPU")
    assert expected_reason in message
