"""The `overlap` option of `fgf.evaluate`, from its sources to the overlap table."""

import numpy as np
import pytest
import torch

import fgf
from fgf.data.names import normalize_name
from testbed.builders import write_file

SHARED_NAME_COUNT = 72  # Between LFW and CFP.
# Parts of the names that LFW and CFP spell differently for the same identity.
VARIANT_NAME_PARTS = [
    "Zeta",
    "Bush",
    "Schroeder",
    "Chret",
    "ston",
    "Biden",
    "ostner",
    "Silva",
    "Pelo",
    "Erdog",
    "Niro",
    "Moo",
]


@pytest.mark.parametrize(("benchmark_name", "training_name"), [("lfw", "cfp"), ("cfp", "lfw")])
def test_real_overlap_is_found_by_face_alone(real_data, benchmark_name, training_name):
    benchmark_path = real_data / "embeddings" / f"{benchmark_name}_dlib.npz"
    training_path = real_data / "embeddings" / f"{training_name}_dlib.npz"
    table = fgf.evaluate([benchmark_path], overlap={"old": {"faces": training_path}}, bootstrap=0).overlap
    has_same_name = table.subject.map(normalize_name) == table.match.map(normalize_name)
    is_accepted = table.status == "accepted"
    assert has_same_name.sum() >= 0.95 * SHARED_NAME_COUNT
    assert (has_same_name & is_accepted).sum() >= 0.4 * SHARED_NAME_COUNT  # The others are under review.
    for row in table[~has_same_name & is_accepted].itertuples():
        assert any(part in row.subject and part in row.match for part in VARIANT_NAME_PARTS), row


def test_note_warns_of_a_name_list_with_almost_no_matches():
    subjects = np.repeat([f"{letter * 5} {letter * 9}" for letter in "abcdefghij"], 2)
    evaluation = fgf.evaluate([np.eye(20)], subjects, overlap={"old": ["Someone Else"]}, bootstrap=0)
    assert "match almost nobody" in evaluation.notes[0]


def test_most_accurate_model_matches_faces_without_false_matches(real_data, real_models, tmp_path):
    def copy_images(identity_directories, dataset_name, image_range):
        for directory in identity_directories:
            for path in sorted(directory.iterdir())[image_range]:
                write_file(tmp_path / dataset_name / directory.name / path.name, path.read_bytes())

    directories = [path for path in sorted((real_data / "lfw").iterdir()) if len(list(path.iterdir())) >= 6]
    copy_images(directories[:60], "benchmark", slice(3))
    copy_images(directories[40:120], "training", slice(3, 6))
    models = {"weak": fgf.wrap(torch.nn.Flatten(), size=8), "strong": real_models / "edgeface_xxs.pt"}
    table = fgf.evaluate(models, "benchmark", overlap={"old": {"faces": "training"}}, bootstrap=0).overlap
    accepted = table.query("status == 'accepted'")
    assert (accepted.subject == accepted.match).all()
    assert len(accepted) >= 18
    assert {directory.name for directory in directories[40:60]} <= set(table.subject)
