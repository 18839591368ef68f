"""fgf's own model file, on disk and in memory."""

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import fgf
from fgf import FgfError
from fgf.models.card import Architecture
from fgf.models.factory import ModelSettings, create_model
from fgf.models.io.model_file import deserialize_model, save_model, serialize_model
from fgf.models.optimization import optimize_for_inference
from testbed.builders import write_file
from testbed.networks import CUSTOM_NETWORK_SOURCE, create_random_images


def create_linear_network():
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 4))


@pytest.mark.parametrize(
    "settings",
    [
        {"family": "small"},
        {"family": "seresnet50", "size": 32},
        {"family": "vggface", "size": 32},
        {"family": "timm", "name": "test_vit", "size": 32},
        {"family": "timm", "name": "test_efficientnet", "size": 32},
    ],
)
@torch.no_grad()
def test_model_file_alone_restores_the_model(tmp_path, settings):
    model = create_model(ModelSettings(**settings)).eval()
    save_model(model, tmp_path / "model.safetensors")

    loaded = fgf.load_model(tmp_path)

    assert loaded.card == model.card
    assert loaded.compute_digest() == model.compute_digest()
    images = create_random_images(model.input_size)
    expected = model(images)
    assert torch.equal(loaded(images), expected)
    optimized = optimize_for_inference(loaded, torch.device("cpu"))
    torch.testing.assert_close(optimized(images), expected, atol=1e-4, rtol=0)


def test_model_file_has_the_permissions_of_any_new_file(tmp_path):
    save_model(create_model(ModelSettings(family="small")), tmp_path / "model.safetensors")
    assert (tmp_path / "model.safetensors").stat().st_mode == write_file(tmp_path / "stage.json", "").stat().st_mode


def test_truncated_model_file_is_rejected(tmp_path):
    content = serialize_model(create_model(ModelSettings(family="small")))
    with pytest.raises(FgfError, match=r"model\.safetensors is truncated"):
        fgf.load_model(write_file(tmp_path / "model.safetensors", content[:50_000]))


def test_model_file_cannot_make_timm_open_other_files(tmp_path):
    model = create_model(ModelSettings(family="small"))
    architecture = Architecture(family="timm", name="resnet18", args={"checkpoint_path": "other.pth"})
    model.card = model.card.model_copy(update={"architecture": architecture})
    save_model(model, tmp_path / "model.safetensors")
    with pytest.raises(FgfError, match="may not have the argument checkpoint_path"):
        fgf.load_model(tmp_path)


@pytest.mark.parametrize("family", ["my_net", "..my_net", "os"])
def test_model_file_cannot_import_a_module(tmp_path, monkeypatch, family):
    write_file(tmp_path / "my_net.py", CUSTOM_NETWORK_SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    model = fgf.wrap(create_linear_network(), size=8)
    model.card = model.card.model_copy(update={"architecture": Architecture(family=family, name="my_net.Net")})
    save_model(model, tmp_path / "model.safetensors")
    with pytest.raises(FgfError, match="no backbone"):
        fgf.load_model(tmp_path)
    assert not (tmp_path / "imported").exists()


def test_serialized_model_has_the_content_of_the_model_file(tmp_path):
    model = create_model(ModelSettings(family="small"))
    model.classifier = {"weight": torch.rand(3, 128)}
    model.covariances = {"backbone.0.weight": torch.rand(1, 27, 27)}
    model.train_image_hashes = np.array([5, 7])
    save_model(model, tmp_path / "saved.safetensors")
    (tmp_path / "serialized.safetensors").write_bytes(serialize_model(model))

    from_file = deserialize_model((tmp_path / "saved.safetensors").read_bytes())
    from_memory = fgf.load_model(tmp_path / "serialized.safetensors")

    for loaded in (from_file, from_memory):
        assert not loaded.training
        assert loaded.card == model.card
        assert loaded.compute_digest() == model.compute_digest()
        assert loaded.train_image_hashes.tolist() == [5, 7]
        torch.testing.assert_close(loaded.classifier, model.classifier, atol=0, rtol=0)
        torch.testing.assert_close(loaded.covariances, model.covariances, atol=0, rtol=0)


def test_deserialize_model_preserves_the_random_state():
    content = serialize_model(create_model(ModelSettings(family="small")))
    random_state = torch.get_rng_state()
    deserialize_model(content)
    assert torch.equal(torch.get_rng_state(), random_state)


@torch.no_grad()
def test_custom_model_deserializes_into_the_given_network_or_else_as_onnx():
    model = fgf.wrap(create_linear_network(), size=8)
    content = serialize_model(model)
    network = create_linear_network()

    with_network = deserialize_model(content, network)
    without_network = deserialize_model(content)

    assert with_network.backbone is network
    assert with_network.compute_digest() == model.compute_digest()
    assert without_network.family == "onnx"
    images = model.create_dummy_batch().byte()
    torch.testing.assert_close(without_network(images), model(images))


def test_deserialize_model_rejects_invalid_content():
    content = serialize_model(create_model(ModelSettings(family="small")))
    with pytest.raises(FgfError, match="truncated or damaged"):
        deserialize_model(content[:-1])
    with pytest.raises(FgfError, match="no fgf_card metadata"):
        deserialize_model(safetensors.torch.save({"weight": torch.ones(1)}))
    with pytest.raises(FgfError, match="does not fit its network"):
        deserialize_model(content, create_linear_network())
