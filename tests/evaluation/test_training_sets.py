from pathlib import Path

import pytest

import fgf
from testbed.builders import write_file
from testbed.embeddings import DFW_NEW_SUBJECTS, DFW_OLD_SUBJECTS

NEW_SET_QUANTITIES = ["change_all", "change_new", "change_others"]


def list_difference_quantities(evaluation):
    return [quantity for quantity in evaluation.contrasts.quantity.unique() if "_ratio" not in quantity]


def count_subset_members(evaluation):
    return {name: int(subset.mask.sum()) for name, subset in evaluation.first_results.subsets.items()}


def test_groups_exclude_shared_subjects_and_matches_under_review(role_files):
    misspelled_name = "Fatima Junipper"
    overlap = {"old": [*DFW_OLD_SUBJECTS, misspelled_name], "new": DFW_NEW_SUBJECTS}
    evaluation = fgf.evaluate(**role_files, overlap=overlap, bootstrap=20)
    expected_sizes = {"all": 30, "old": 12, "new": 10, "old&new": 2, "old_only": 10, "new_only": 8, "unseen": 9}
    assert count_subset_members(evaluation) == expected_sizes
    assert list_difference_quantities(evaluation)[-3:] == ["acquired", "retained", "forgotten"]

    decisions = write_file(Path("decisions.csv"), "subject,set,status\nFatima_Juniper,old,rejected")
    reviewed = fgf.evaluate(**role_files, overlap=overlap, decisions=decisions, bootstrap=20)
    assert count_subset_members(reviewed)["unseen"] == 10


def test_decision_on_an_unknown_set_raises(role_files):
    decisions = write_file(Path("decisions.csv"), "subject,set,status\nFatima_Juniper,old,rejected")
    with pytest.raises(fgf.FgfError, match=r"decisions\.csv is about the set 'old'\. Add \+overlap=old"):
        fgf.evaluate(**role_files, decisions=decisions)


@pytest.mark.parametrize(
    ("overlap", "expected_quantities", "unknown_set"),
    [
        ({}, ["change_all"], "old"),
        ({"old": DFW_OLD_SUBJECTS}, ["change_all"], "new"),
        ({"new": DFW_NEW_SUBJECTS}, NEW_SET_QUANTITIES, "old"),
        ({"msceleb": None, "vggface2": DFW_NEW_SUBJECTS}, NEW_SET_QUANTITIES, "msceleb"),
        ({"old": ["0001", "0002"], "new": DFW_NEW_SUBJECTS}, NEW_SET_QUANTITIES, "old"),
    ],
)
def test_unknown_set_is_not_treated_as_empty(role_files, overlap, expected_quantities, unknown_set):
    evaluation = fgf.evaluate(**role_files, overlap=overlap, bootstrap=20)
    assert list_difference_quantities(evaluation) == expected_quantities
    assert "unseen" not in set(evaluation.results.subset)
    has_note = any(f"overlap.{unknown_set}.names=FILE" in note for note in evaluation.notes)
    assert has_note == bool(overlap)  # Without the option, the user has not asked about overlap.


def test_dataset_without_names_is_matched_by_face(study, demo):
    write_file(Path("ms/faces.tsv"), next((demo / "msceleb").glob("Ms*.tsv")).read_bytes())
    models = {"model": {"path": str(next(study.glob("pretrain-*"))), "saw": ["msceleb"]}}
    evaluation = fgf.evaluate(models, demo / "dfw", overlap={"msceleb": {"dataset": "ms"}}, bootstrap=0)
    # After 40 training steps, the model's miss rate is too high to rule out a match for any subject.
    assert set(evaluation.overlap.how) <= {"face", "face unclear"}
    assert set(evaluation.overlap.subject) == set(evaluation.benchmark.subjects)
