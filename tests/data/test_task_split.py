"""The split of one dataset into tasks."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fgf
from fgf.data import folders
from fgf.data.task_split import TaskSplit, list_task_fractions


def create_faces(image_counts):
    people = [f"p{person}" for person, count in enumerate(image_counts) for _ in range(count)]
    paths = [f"{person}/{index}.jpg" for index, person in enumerate(people)]
    return folders.from_index(Path("faces"), folders.index_paths(paths, people))


@given(
    image_counts=st.lists(st.sampled_from([5, 6, 9, 40]), min_size=40, max_size=90),
    task_count=st.integers(1, 5),
    base_fraction=st.sampled_from([0, 0.2, 0.5]),
    seed=st.integers(0, 9),
)
def test_tasks_are_disjoint_and_have_their_fractions(image_counts, task_count, base_fraction, seed):
    fractions = list_task_fractions(task_count, base_fraction)
    split = TaskSplit.create(create_faces([*image_counts, 1, 4]), fractions, seed)
    tasks = {name: split.get_training_faces(name) for name in fractions}
    test_faces = split.get_test_faces()
    trained_ids = [identity_id for faces in tasks.values() for identity_id in faces.ids]
    assert len(set(trained_ids)) == len(trained_ids) == len(image_counts) - len(image_counts) // 4
    assert len(test_faces.ids) == len(image_counts)
    for name, faces in tasks.items():
        assert len(faces.ids) == pytest.approx(fractions[name] * len(trained_ids), abs=1)
        assert set(faces.get_paths()).isdisjoint(test_faces.get_paths())


def test_written_split_is_read_back_after_a_spreadsheet_has_saved_it():
    faces = create_faces([6] * 24)
    fractions = list_task_fractions(2, 0.5)
    expected = TaskSplit.create(faces, fractions, seed=3)
    expected.write(Path("split.csv"))
    pd.read_csv("split.csv")[::-1].rename(columns=str.title).to_csv("saved.csv", sep=";", index=False)
    actual = TaskSplit.read(Path("saved.csv"), faces, list(fractions))
    assert np.array_equal(actual.task_indices, expected.task_indices)
    assert np.array_equal(actual.test_mask, expected.test_mask)
    with pytest.raises(fgf.FgfError, match=r"line \d+: task must be one of"):
        TaskSplit.read(Path("split.csv"), faces, ["task_1", "task_2"])


def test_too_many_tasks_are_refused():
    with pytest.raises(fgf.FgfError, match=r"Lower data\.task_count"):
        TaskSplit.create(create_faces([6] * 12), list_task_fractions(8, 0.5), seed=0)
