import shutil
from pathlib import Path

import pytest
import torch

import fgf
from fgf import FgfError
from testbed.builders import make_jpeg, write_file, write_identity_directories
from testbed.embeddings import DFW_PATHS, DFW_SUBJECTS, generate_dfw_embeddings, rotate_embeddings

DFW_OPTIONS = {"benchmark": DFW_PATHS, "fars": [0.001], "bootstrap": 50}


def select_overall_row(table):
    """Return the last model's row for protocol 3 at FAR 1%."""
    return table.query("protocol == 3 and far_target == 0.01").iloc[-1]


def test_cells_with_too_few_impostors_are_empty_and_have_a_note(role_files):
    evaluation = fgf.evaluate([role_files["before"]], bootstrap=0, fars=[0.001])
    assert evaluation.results.gar.isna().tolist() == [False, True, False, False, False, False]
    assert evaluation.results.gar_low.isna().all()
    assert "too few impostor pairs for FAR 0.1%" in evaluation.notes[0]


def test_subjects_table_starts_with_the_degraded_subject():
    before = generate_dfw_embeddings(1, noise=0.5)
    after = before.copy()
    after[:6] = generate_dfw_embeddings(2, noise=9)[:6]
    evaluation = fgf.evaluate(before=before, after=after, **DFW_OPTIONS)
    assert evaluation.subjects.subject.iloc[0] == "Ada_Oak"
    change = select_overall_row(evaluation.contrasts.query("quantity == 'change_all'")).estimate
    assert change < 0
    assert select_overall_row(evaluation.differences).estimate == pytest.approx(change)


def test_rotated_model_keeps_its_gar_but_not_the_old_gallery():
    before = generate_dfw_embeddings(1, noise=0.5)
    evaluation = fgf.evaluate(before=before, after=rotate_embeddings(before), **DFW_OPTIONS)
    assert evaluation.contrasts.query("quantity == 'change_all'").estimate.abs().max() == 0
    assert select_overall_row(evaluation.compatibility).gar < 0.1


def test_identical_model_is_compatible_with_the_old_gallery():
    before = generate_dfw_embeddings(1, noise=0.5)
    evaluation = fgf.evaluate(before=before, after=before, **DFW_OPTIONS)
    assert select_overall_row(evaluation.compatibility).gar == select_overall_row(evaluation.results).gar


@pytest.mark.parametrize("ensembles", [[["a", "b"]], "all"])
def test_ensemble_averages_its_members_scores(ensembles):
    models = {"a": generate_dfw_embeddings(1), "b": 50 * generate_dfw_embeddings(2)[:, :9]}
    evaluation = fgf.evaluate(models, DFW_PATHS, ensembles=ensembles, bootstrap=0)
    scores = {name: scorer.listed.scores for name, scorer in evaluation.first_results.scores.scorers.items()}
    torch.testing.assert_close(scores["a+b"], (scores["a"] + scores["b"]) / 2, atol=1e-6, rtol=0)


def test_unreadable_benchmark_image_raises(pretrained_model):
    root = write_identity_directories(Path("set"), DFW_SUBJECTS[:4])
    write_file(root / "Ada_Oak/3.jpg", make_jpeg()[:900])
    with pytest.raises(FgfError, match=r"Cannot read Ada_Oak/3\.jpg"):
        fgf.evaluate([pretrained_model], root)


def test_image_under_two_subjects_is_listed_as_a_duplicate(pretrained_model):
    root = write_identity_directories(Path("set"), DFW_SUBJECTS[:4])
    shutil.copy(root / "Ada_Oak/3.jpg", root / "Ada_Birch/x.jpg")
    duplicates = fgf.evaluate([pretrained_model], root, bootstrap=0).duplicates
    assert duplicates.to_numpy().tolist() == [["Ada_Birch/x.jpg", "Ada_Oak/3.jpg", "set"]]
