from pathlib import Path

import numpy as np
import pytest
import torch

import fgf
from fgf import FgfError
from fgf.evaluation.inputs import (
    ArrayInput,
    FaceModelInput,
    NpzFileInput,
    ScoreFileInput,
    WeightsFileInput,
    create_model_input,
)
from testbed.builders import save_npz
from testbed.embeddings import DFW_PATHS, generate_dfw_embeddings

EMBEDDINGS = generate_dfw_embeddings(1)


def replace_row(value):
    embeddings = EMBEDDINGS.copy()
    embeddings[7] = value
    return embeddings


@pytest.mark.parametrize(
    ("source", "expected_class"),
    [
        (EMBEDDINGS, ArrayInput),
        ({"lfw": EMBEDDINGS}, ArrayInput),
        ("model.pt", WeightsFileInput),
        (Path("runs/finetune-0123456789"), WeightsFileInput),
        ("model.NPZ", NpzFileInput),
        ({"path": "model.npz", "saw": ["old"]}, NpzFileInput),
        ("scores.csv", ScoreFileInput),
        ("scores-dev", ScoreFileInput),
        ({"genuine": "genuine", "impostor": "impostor"}, ScoreFileInput),
        ({"path": "distances", "distance": False}, ScoreFileInput),
    ],
)
def test_input_class_follows_from_the_source(source, expected_class):
    assert type(create_model_input(source)) is expected_class


def test_module_is_accepted_only_when_wrapped():
    module = torch.nn.Flatten()
    assert type(create_model_input(fgf.wrap(module, size=16))) is FaceModelInput
    with pytest.raises(FgfError, match=r"A Flatten does not say what input it takes.*fgf\.wrap"):
        create_model_input(module)


@pytest.mark.parametrize(
    ("paths", "embeddings", "message"),
    [
        (DFW_PATHS, replace_row(np.nan), "NaN for Testing_data/Ada_Birch/Ada_Birch_a.jpg"),
        (DFW_PATHS, replace_row(-np.inf), "infinite for Testing_data/Ada_Birch"),
        (DFW_PATHS, replace_row(0), "zero for Testing_data/Ada_Birch"),
        ([DFW_PATHS[1], *DFW_PATHS[1:]], EMBEDDINGS, "more than one embedding for Testing_data/Ada_Oak/Ada_Oak_a.jpg"),
        (DFW_PATHS[1:], EMBEDDINGS[1:], "no embedding for Testing_data/Ada_Oak/Ada_Oak.jpg"),
        (DFW_PATHS, EMBEDDINGS[1:], "180 paths but 179 embeddings"),
        (np.array(DFW_PATHS, dtype=object), EMBEDDINGS, "Python objects"),
    ],
)
def test_invalid_npz_error_names_the_file_and_the_image(tmp_path, paths, embeddings, message):
    with pytest.raises(FgfError, match=rf"bad\.npz.*{message}"):
        fgf.evaluate([save_npz(tmp_path / "bad.npz", paths, embeddings)], DFW_PATHS)


def test_npz_rejects_preprocessing(role_files):
    with pytest.raises(FgfError, match=r"b\.npz holds embeddings, so it takes no preprocessing"):
        fgf.evaluate([{"path": str(role_files["before"]), "preprocessing": {"size": 112}}])


def test_npz_paths_may_be_windows_paths_under_another_root(role_files, tmp_path):
    windows_paths = [path.replace("Testing_data/", "C:/dfw/").replace("/", "\\") for path in DFW_PATHS]
    windows_file = save_npz(tmp_path / "w.npz", windows_paths[::-1], EMBEDDINGS[::-1])
    results = fgf.evaluate([role_files["before"], windows_file], DFW_PATHS, bootstrap=0).results.dropna(subset="gar")
    assert len(results)
    assert results.query("model == 'w'").gar.tolist() == results.query("model == 'b'").gar.tolist()


def test_array_must_have_a_row_for_each_image():
    with pytest.raises(FgfError, match="model1 has 179 embeddings, but dfw has 180 images"):
        fgf.evaluate([EMBEDDINGS[1:]], DFW_PATHS)
