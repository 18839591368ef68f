"""Models in a directory with a config.json, against the networks that were saved."""

import json

import timm
import torch
from safetensors.torch import save_file
from torch.nn.functional import normalize

import fgf
from fgf.models.backbones import ir
from fgf.models.card import INSIGHTFACE_PREPROCESSING
from testbed.networks import add_prefix, create_random_images


@torch.no_grad()
def assert_loads_as_face_model(network, config, directory, prefix=""):
    save_file(add_prefix(prefix, network.state_dict()), directory / "model.safetensors")
    (directory / "config.json").write_text(json.dumps(config))
    model = fgf.load_model(directory)
    images = create_random_images(112)
    assert model.preprocessing == INSIGHTFACE_PREPROCESSING
    torch.testing.assert_close(model(images), normalize(network(images / 127.5 - 1)))


def test_model_with_112_pixel_input_keeps_its_head(tmp_path):
    network = timm.create_model("test_vit", num_classes=24, img_size=112).eval()
    config = {
        "architecture": "test_vit",
        "num_classes": 24,
        "model_args": {"img_size": 112, "drop_path_rate": 0.1},
        "pretrained_cfg": {"input_size": [3, 112, 112], "mean": [0.5] * 3, "std": [0.5] * 3},
    }
    assert_loads_as_face_model(network, config, tmp_path)


def test_model_with_an_embedding_head_ignores_the_stock_input_config(tmp_path):
    network = timm.create_model("test_convnext", num_classes=512).eval()
    config = {
        "architecture": "test_convnext",
        "num_classes": 512,
        "pretrained_cfg": {"input_size": [3, 224, 224], "mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]},
    }
    assert_loads_as_face_model(network, config, tmp_path)


def test_cvlface_directory_is_recognized_by_its_tensors(tmp_path):
    network = ir.build((1, 1, 1, 1), 8).eval()
    config = {"architectures": ["CVLFaceRecognitionModel"], "transformers_version": "4.33.0"}
    assert_loads_as_face_model(network, config, tmp_path, prefix="model.net.")
