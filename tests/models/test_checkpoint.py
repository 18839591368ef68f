"""Checkpoints as training scripts save them, and files that must be rejected."""

import argparse
import os
import pickle
import sys
import types
import zipfile
from functools import partial

import numpy as np
import pytest
import torch

import fgf
from fgf import FgfError
from fgf.models.backbones import ir, iresnet
from fgf.models.card import INSIGHTFACE_PREPROCESSING
from fgf.models.io.checkpoint import read_checkpoint
from testbed.builders import write_file
from testbed.networks import add_prefix, create_compact_state_dict

save_legacy_torch = partial(torch.save, _use_new_zipfile_serialization=False)


def save_pickle(content, path):
    path.write_bytes(pickle.dumps(content))


class CreatesDirectoryOnLoad:
    def __reduce__(self):
        return os.mkdir, ("executed",)


@pytest.mark.parametrize(
    ("wrapper", "prefix"),
    [
        ("state_dict_backbone", "module."),
        ("net_state_dict", ""),
        ("model_state_dict", "_orig_mod."),
        ("state_dict", "model."),
    ],
)
def test_training_checkpoint_is_unwrapped(wrapper, prefix):
    content = {
        wrapper: add_prefix(prefix, create_compact_state_dict(iresnet.build((1, 1, 1, 1), 8))),
        "args": argparse.Namespace(lr=0.1),
        "best": np.float64(0.9),
        "state_dict_softmax_fc": {"weight": torch.ones(3, 8)},
    }
    torch.save(content, "model.pt")

    model = fgf.load_model("model.pt")

    assert model.family == "iresnet"
    assert model.preprocessing == INSIGHTFACE_PREPROCESSING
    assert model.classifier["weight"].shape == (3, 8)


def test_checkpoint_with_several_networks_is_rejected():
    tensors = create_compact_state_dict(ir.build((1, 1, 1, 1), 8))
    torch.save(add_prefix("student.", tensors) | add_prefix("teacher.", tensors), "model.pt")
    with pytest.raises(FgfError, match=r"several networks: student\., teacher\."):
        fgf.load_model("model.pt")


@pytest.mark.parametrize("save", [torch.save, save_legacy_torch, save_pickle], ids=["torch", "legacy_torch", "pickle"])
def test_loading_never_runs_code_from_the_file(tmp_path, save):
    save({"weight": CreatesDirectoryOnLoad()}, tmp_path / "model.pth")
    with pytest.raises(FgfError, match=r"model\.pth .*would run \w+\.mkdir"):
        fgf.load_model(tmp_path / "model.pth")
    assert not (tmp_path / "executed").exists()


def test_oxfords_pickled_module_is_identified_in_the_error(monkeypatch):
    module = types.ModuleType("MainModel")
    module.KitModel = type("KitModel", (), {"__module__": "MainModel"})
    monkeypatch.setitem(sys.modules, "MainModel", module)
    save_legacy_torch(module.KitModel(), "model.pth")
    with pytest.raises(FgfError, match="October 2018"):
        fgf.load_model("model.pth")


def test_torchscript_is_identified_in_the_error():
    with zipfile.ZipFile("scripted.pt", "w") as archive:  # torch can no longer write TorchScript.
        for name in ("data.pkl", "constants.pkl", "code/__torch__.py", "version"):
            archive.writestr(f"scripted/{name}", "")
    with pytest.raises(FgfError, match="is TorchScript"):
        fgf.load_model("scripted.pt")


@pytest.mark.parametrize(
    "content", ["\n<!DOCTYPE html><title>Sign in</title>", "version https://git-lfs.github.com/spec/v1", ""]
)
def test_failed_download_is_rejected(tmp_path, content):
    with pytest.raises(FgfError, match="is a web page, a Git LFS pointer or empty"):
        fgf.load_model(write_file(tmp_path / "model.pth", content))


def test_truncated_torch_archive_is_rejected(tmp_path):
    path = tmp_path / "model.pth"
    torch.save({"weight": torch.ones(100_000)}, path)
    path.write_bytes(path.read_bytes()[:50_000])
    with pytest.raises(FgfError, match="it is truncated"):
        fgf.load_model(path)


@pytest.mark.parametrize(
    ("header", "expected_description"),
    [
        (b"RKNN\0\0\0\0\x06", "is an RKNN model"),
        (b"\x1c\0\0\0TFL3", "is a TensorFlow Lite model"),
        (b"\x89HDF\r\n\x1a\n", "is an HDF5 file"),
        (b'<?xml version="1.0"?>\n<net name="face">', "is an OpenVINO model"),
        (b"\x12\x01\0\0\0\0\0\0", "has an unknown format"),  # MXNet's parameters.
    ],
)
def test_model_in_another_format_is_rejected_with_advice_to_convert_it(tmp_path, header, expected_description):
    with pytest.raises(FgfError, match=f"model {expected_description}.*convert any other model to ONNX"):
        fgf.load_model(write_file(tmp_path / "model", header + bytes(100)))


@pytest.mark.parametrize("protocol", range(6))
def test_pickle_of_any_protocol_is_read(tmp_path, protocol):
    path = write_file(tmp_path / "model.pkl", pickle.dumps({"weight": np.ones(2)}, protocol))
    assert read_checkpoint(path).tensors["weight"].tolist() == [1, 1]
