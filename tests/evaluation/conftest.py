import json
from pathlib import Path
from types import SimpleNamespace

import pytest

import fgf
from testbed.embeddings import save_dfw_role_files
from tests.references import bob_measure


@pytest.fixture
def role_files(tmp_path):
    """The .npz files of `before`, `after` and `control` on DFW_PATHS."""
    return save_dfw_role_files(tmp_path)


@pytest.fixture
def pretrained_model(study):
    """The demo study's pretrained model."""
    return fgf.load_model(next(study.glob("pretrain-*")))


@pytest.fixture(scope="session")
def bob_reference():
    """Embeddings in the condition subdirectories a and b, and the results that bob.measure computed for them."""
    embeddings, subjects, conditions = bob_measure.generate_embeddings()
    paths = [
        f"p{subject:02}/{'ab'[condition]}/{row_index}.jpg"
        for row_index, (subject, condition) in enumerate(zip(subjects, conditions, strict=True))
    ]
    expected = json.loads(Path(bob_measure.__file__).with_suffix(".json").read_text())
    return SimpleNamespace(embeddings=embeddings, subjects=subjects, paths=paths, expected=expected)
