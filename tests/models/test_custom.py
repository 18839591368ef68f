"""A user's own network, from a factory or through fgf.wrap."""

import sys

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn.functional import normalize
from torch.nn.utils import prune

import fgf
from fgf.cli import evaluate, train
from fgf.models.trainability import check_trainable
from testbed.builders import write_file, write_identity_directories
from testbed.networks import CUSTOM_NETWORK_SOURCE, add_prefix
from testbed.programs import QUIET_OPTIONS, get_latest_stage


def test_factory_network_trains_exports_and_evaluates_without_its_code(tmp_path, capsys):
    write_file(tmp_path / "my_net.py", CUSTOM_NETWORK_SOURCE)
    namespace = {}
    exec(CUSTOM_NETWORK_SOURCE, namespace)
    network = namespace["Net"](4).eval()
    torch.save({"epoch": 1, "net_state_dict": add_prefix("module.", network.state_dict())}, "original.ckpt")
    write_identity_directories(tmp_path / "new", "abcdefghij")
    arguments = [
        "data=custom",
        "init={path:original.ckpt,factory:my_net.Net,args:{width:4},preprocessing:{size:[32,24],std:128,bgr:true}}",
        "data.new.root=new",
        "finetune.steps=5",
        "finetune.lr=0.01",
        "strategy=[distill,wise]",
        *QUIET_OPTIONS,
    ]
    train.main([*arguments, "export=tuned.pt"])
    train.main([*arguments, "export=tuned.onnx"])
    assert "Recommended threshold" in capsys.readouterr().out

    del sys.modules["my_net"]
    (tmp_path / "imported").unlink()
    model = fgf.load_model(get_latest_stage(tmp_path / "runs"))
    images = model.create_dummy_batch().byte()
    pixels = ((images - 127.5) / 128).flip(1).contiguous()
    nn.ModuleDict({"module": network}).load_state_dict(torch.load("tuned.pt")["net_state_dict"], strict=True)
    torch_embeddings, _ = network(pixels)
    (onnx_embeddings,) = onnxruntime.InferenceSession("tuned.onnx").run(None, {"input": pixels.numpy()})
    for embeddings in (torch_embeddings, torch.from_numpy(onnx_embeddings)):
        torch.testing.assert_close(normalize(embeddings), model(images), atol=1e-4, rtol=0)

    evaluate.main(["out=out", "logger=csv", "report=false"])
    assert set(pd.read_csv("out/results.csv").model) == {"original", "finetune-distill", "finetune-distill-wise"}
    assert not (tmp_path / "imported").exists()


class OutputCachingLinear(nn.Linear):
    """Keeps its last output, which cannot be deep-copied while it is part of an autograd graph."""

    def forward(self, pixels):
        self.last_output = super().forward(pixels.flatten(1))
        return self.last_output


def test_network_that_caches_its_output_can_be_verified_during_training(tmp_path):
    model = fgf.wrap(OutputCachingLinear(3 * 8 * 8, 8), size=8)
    tuned = fgf.finetune(model, write_identity_directories(tmp_path / "new", "abcdefghij"), steps=4, batch_size=4)
    assert not torch.equal(tuned.backbone.weight, model.backbone.weight)


def test_wrapped_numpy_function_is_evaluated_on_a_face_set(tmp_path):
    faces = fgf.open_faces(write_identity_directories(tmp_path / "faces", "abcdef"))
    model = fgf.wrap(lambda pixels: pixels.numpy().reshape(len(pixels), -1), size=8)
    images = np.stack([faces.load_face(index, 8) for index in range(len(faces))]).transpose(0, 3, 1, 2)
    expected_gar = fgf.gar_at_far(model(images).numpy(), [faces.ids[label] for label in faces.labels])
    assert fgf.evaluate([model], faces, bootstrap=0).results.gar[0] == expected_gar


def create_pruned_network(network):
    prune.l1_unstructured(network[1], "weight", 0.5)
    return network


def create_quantized_network(network):
    return torch.ao.quantization.quantize_dynamic(network, {nn.Linear})


@pytest.mark.filterwarnings("ignore:.*deprecated")
@pytest.mark.parametrize("compress", [create_pruned_network, create_quantized_network])
def test_compressed_module_is_evaluated_and_identified_by_its_weights(tmp_path, compress):
    faces = fgf.open_faces(write_identity_directories(tmp_path / "faces", "abcdef"))
    first, second = (fgf.wrap(compress(nn.Sequential(nn.Flatten(), nn.Linear(192, 8))), size=8) for _ in range(2))
    assert 0 < fgf.evaluate([first], faces, bootstrap=0).results.gar[0] <= 1
    assert first.compute_digest() == first.clone().compute_digest() != second.compute_digest()


@pytest.mark.filterwarnings("ignore:.*deprecated")
def test_quantized_module_is_neither_trained_nor_exported():
    model = fgf.wrap(create_quantized_network(nn.Sequential(nn.Conv2d(3, 4, 8), nn.Flatten(), nn.Linear(4, 4))), size=8)
    with pytest.raises(fgf.FgfError, match="is quantized"):
        check_trainable(model)
    with pytest.raises(fgf.FgfError, match="is quantized"):
        fgf.export(model, "model.pt")


def test_network_that_raises_without_a_message_is_reported():
    def fail(pixels):
        raise NotImplementedError

    with pytest.raises(fgf.FgfError, match=r"fails on images .*: NotImplementedError"):
        fgf.wrap(fail)
