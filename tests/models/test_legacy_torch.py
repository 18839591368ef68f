"""Files from before torch 1.6, against torch's own loader, which is safe for these files."""

import argparse
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import fgf
from fgf.models.io.legacy_torch import STORAGE_DTYPES, load_legacy_torch


def save_legacy_file(content):
    path = Path("legacy.pth")
    torch.save(content, path, _use_new_zipfile_serialization=False)
    return path


@given(st.sampled_from(list(STORAGE_DTYPES.values())), st.integers(0, 5), st.integers(1, 5))
def test_views_of_one_storage_are_restored(dtype, row_count, column_count):
    matrix = torch.arange(row_count * column_count).reshape(row_count, column_count).to(dtype)
    tensors = {"matrix": matrix, "transposed": matrix.T, "slice": matrix[1:, ::2], "scalar": matrix.sum()}
    torch.testing.assert_close(load_legacy_torch(save_legacy_file(tensors)), tensors, atol=0, rtol=0)


def test_training_checkpoint_loads_despite_its_metadata_objects():
    layer = torch.nn.Linear(3, 2)
    checkpoint = {
        "state_dict": dict(layer.named_parameters()),
        "size": layer.bias.shape,
        "options": argparse.Namespace(lr=0.1),
        "best": np.float64(0.9),
        "milestones": Counter([3]),
        "epochs": {1},
    }
    content = load_legacy_torch(save_legacy_file(checkpoint))
    torch.testing.assert_close(content["state_dict"], dict(layer.state_dict()), atol=0, rtol=0)


def test_published_checkpoint_matches_torch_load(real_models):
    path = real_models / "mobilefacenet_casia.ckpt"
    torch.testing.assert_close(load_legacy_torch(path), torch.load(path, "cpu", weights_only=False), atol=0, rtol=0)


# The file ends with a pickle of storage keys, an 8-byte element count, and 400 bytes of data.
@pytest.mark.parametrize("missing_byte_count", [1, 404, 450])
def test_truncated_file_is_rejected(missing_byte_count):
    path = save_legacy_file({"weight": torch.ones(100)})
    path.write_bytes(path.read_bytes()[:-missing_byte_count])
    with pytest.raises(fgf.FgfError, match=r"legacy\.pth is refused: it is truncated"):
        fgf.load_model(path)
