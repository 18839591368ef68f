"""Fixtures for the tests of studies on the user's own datasets."""

import numpy as np
import pytest

import fgf
from fgf.models.io.model_file import save_model
from testbed.builders import write_identity_directories
from tests.study.custom_study import create_names


@pytest.fixture
def role_datasets(tmp_path):
    """Write old/, new/ and general/ to the working directory. Each has 12 identities of its own, with 6 images."""
    for index, role in enumerate(["old", "new", "general"]):
        write_identity_directories(tmp_path / role, create_names(role, 12), first_identity=20 * index)


@pytest.fixture
def external_model_file(pretrain_stage, tmp_path):
    """A model file with no record of its training data, like a published one."""
    model = fgf.load_model(pretrain_stage)
    model.card = model.card.model_copy(update={"lineage": None})
    model.train_image_hashes = np.empty(0, np.int64)
    save_model(model, tmp_path / "external.safetensors")
    return tmp_path / "external.safetensors"
