"""An export's mark and sidecar: what `load_model` restores from them, and what the deployed file does not reveal."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import fgf
from fgf import FgfError
from fgf.data.hashes import compute_image_hashes
from fgf.models.card import TrainingSet
from fgf.models.factory import ModelSettings, create_model
from fgf.models.io.model_file import save_model
from fgf.models.io.sidecar import MISSING_SIDECAR_NOTE
from testbed.builders import write_identity_directories
from tests.models.graphs import write_graph

PREPROCESSING = {"mean": [120, 110, 100], "std": 60, "bgr": True, "aligned": False}
LINEAGE = [TrainingSet(set="staff", stage="finetune", ids=["Ada_Oak"], names=["Ada Oak"], images=2)]
EXPORT_NAMES = ["model.onnx", "model.pt", "model.pkl", "model.safetensors"]


def create_trained_model(export_name):
    """Return a model with a training history, and with preprocessing that cannot be inferred from its export."""
    if export_name.endswith(".onnx"):
        source_path = write_graph("source.onnx")
    else:
        source_path = Path("source.safetensors")
        save_model(create_model(ModelSettings(family="small", size=16, args={"width": 4})), source_path)
    model = fgf.load_model(source_path, PREPROCESSING)
    model.card = model.card.model_copy(update={"lineage": LINEAGE, "classes": ["Ada_Oak"], "steps": 7})
    model.train_image_hashes = np.array([-(2**62) - 3, 2**62 + 5])
    model.is_preprocessing_trusted = True
    return model


@pytest.mark.parametrize("name", EXPORT_NAMES)
def test_load_model_restores_what_the_deployed_file_does_not_reveal(name):
    model = create_trained_model(name)
    fgf.export(model, name)

    loaded = fgf.load_model(name)

    assert loaded.card == model.card.model_copy(update={"classes": None})
    assert loaded.compute_digest() == model.compute_digest()
    assert loaded.train_image_hashes.tolist() == model.train_image_hashes.tolist()
    assert loaded.is_preprocessing_trusted
    assert loaded.notes == ()
    content = Path(name).read_bytes()
    for secret in (b"Ada", b"staff", model.train_image_hashes[:1].tobytes()):
        assert secret not in content


def test_export_is_scored_like_its_model(tmp_path):
    model = create_trained_model("model.onnx")
    faces = fgf.open_faces(write_identity_directories(tmp_path / "faces", "abcdefgh"))
    model.train_image_hashes = compute_image_hashes(faces, tmp_path)[::3]
    fgf.export(model, "model.onnx")
    expected = fgf.evaluate({"tuned": model}, faces, bootstrap=0, workspace="first").results
    actual = fgf.evaluate({"tuned": "model.onnx"}, faces, bootstrap=0, workspace="second").results
    pd.testing.assert_frame_equal(actual, expected)
    assert actual.genuine[0] == 8 * 6  # Four of each subject's six images remain.


def test_overrides_apply_on_top_of_the_exported_preprocessing():
    model = create_trained_model("model.pt")
    fgf.export(model, "model.pt")
    loaded = fgf.load_model("model.pt", {"bgr": False})
    assert loaded.preprocessing == model.preprocessing.model_copy(update={"bgr": False})
    assert not loaded.is_preprocessing_trusted


def test_sidecar_is_found_beside_a_symlinks_target(tmp_path):
    fgf.export(create_trained_model("model.onnx"), "v3/model.onnx")
    (tmp_path / "current.onnx").symlink_to("v3/model.onnx")
    assert fgf.load_model("current.onnx").card.lineage == LINEAGE


@pytest.mark.parametrize("sidecar_state", ["missing", "truncated", "of another file"])
def test_export_without_its_sidecar_keeps_its_preprocessing_and_has_a_note(sidecar_state):
    model = create_trained_model("model.onnx")
    fgf.export(model, "model.onnx")
    sidecar_path = Path("model.onnx.fgf.json")
    if sidecar_state == "missing":
        sidecar_path.unlink()
    elif sidecar_state == "truncated":
        sidecar_path.write_text(sidecar_path.read_text()[:100])
    else:
        with torch.no_grad():
            next(model.parameters()).neg_()
        fgf.export(model, "other.onnx")
        shutil.copy("other.onnx.fgf.json", sidecar_path)

    loaded = fgf.load_model("model.onnx")

    assert loaded.notes == (MISSING_SIDECAR_NOTE,)
    assert loaded.preprocessing == model.preprocessing
    assert loaded.card.lineage is None
    assert len(loaded.train_image_hashes) == 0


def test_missing_sidecar_note_survives_a_stage_and_its_export(tmp_path):
    fgf.export(create_trained_model("model.onnx"), "model.onnx")
    model = fgf.load_model(shutil.copy("model.onnx", "deployed.onnx"))
    save_model(model, tmp_path / "stage" / "model.safetensors")
    fgf.export("stage", "next.onnx")
    assert fgf.load_model("next.onnx").notes == (MISSING_SIDECAR_NOTE,)


def test_tensors_of_an_unpublished_network_need_their_sidecar():
    fgf.export(create_trained_model("model.pt"), "model.pt")
    with pytest.raises(FgfError, match=r"Put deployed\.pt\.fgf\.json beside it"):
        fgf.load_model(shutil.copy("model.pt", "deployed.pt"))


def test_file_that_fgf_did_not_write_has_no_note():
    assert fgf.load_model(write_graph("published.onnx")).notes == ()
