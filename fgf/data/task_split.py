"""Split one dataset's identities into tasks, for identity-incremental learning, and store the split as a table."""

import csv
import io
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from fgf.data import splits
from fgf.data.face_set import FaceSet
from fgf.data.folders import normalize_path
from fgf.data.parsing.text import read_named_columns
from fgf.errors import FgfError, format_truncated_list
from fgf.utils.filesystem import write_text

BASE_TASK = "base"
UNSEEN = "unseen"  # In place of a task, for the identities that no task has.
MIN_TASK_IDENTITIES = 2
COLUMNS = ("path", "task", "split")
SPLIT_NAMES = ("train", "test")


def list_task_fractions(task_count: int, base_fraction: float) -> dict[str, float]:
    """Return each task's fraction of the training identities, by name, in the order in which they are learnt.

    >>> list_task_fractions(2, 0.5)
    {'base': 0.5, 'task_1': 0.25, 'task_2': 0.25}
    """
    fractions = {f"task_{number}": (1 - base_fraction) / task_count for number in range(1, task_count + 1)}
    return ({BASE_TASK: base_fraction} if base_fraction else {}) | fractions


@dataclass(frozen=True, eq=False)
class TaskSplit:
    """The task of each image of `faces`, and whether it is held out. An image with no task is not used."""

    faces: FaceSet
    task_names: list[str]  # The last is UNSEEN.
    task_indices: np.ndarray  # (images,) into `task_names`, or -1.
    test_mask: np.ndarray

    @classmethod
    def create(cls, faces: FaceSet, task_fractions: dict[str, float], seed: int) -> Self:
        """Keep a quarter of the identities unseen, and divide the rest. Every task gets similar image counts."""
        image_counts = np.bincount(faces.labels)
        generator = np.random.default_rng(seed)
        labels = np.lexsort([generator.random(len(image_counts)), -image_counts])
        labels = labels[image_counts[labels] >= splits.MIN_IMAGES_TO_SPLIT]
        unseen_count = min(int(splits.UNSEEN_FRACTION * len(labels)), splits.MAX_SUBJECTS)
        ends = np.round(np.cumsum([0, *task_fractions.values()]) * (len(labels) - unseen_count)).astype(int)
        identity_counts = [*np.diff(ends), unseen_count]
        if min(identity_counts) < MIN_TASK_IDENTITIES:
            raise FgfError(
                f"{faces.source} has {len(labels):,} identities with {splits.MIN_IMAGES_TO_SPLIT} or more images, "
                f"which leaves a task {min(identity_counts)}, and each takes {MIN_TASK_IDENTITIES}. "
                "Lower data.task_count, or change data.base_fraction."
            )
        # Each task's identities are spread evenly over the order by image count, with random offsets.
        positions = np.concatenate([(np.arange(count) + generator.random(count)) / count for count in identity_counts])
        identity_tasks = np.full(len(image_counts), -1)
        identity_tasks[labels] = np.repeat(np.arange(len(identity_counts)), identity_counts)[positions.argsort()]

        is_unseen = identity_tasks == len(task_fractions)
        trained_labels = generator.permutation(labels[~is_unseen[labels]])
        test_counts = np.where(is_unseen, splits.MAX_HOLDOUT_IMAGES, splits.compute_holdout_counts(faces))
        test_counts[trained_labels[3 * splits.MAX_SUBJECTS :]] = 0
        test_mask = (faces.rank_within_identity(seed) < test_counts[faces.labels]) & (identity_tasks >= 0)[faces.labels]
        task_indices = np.where(is_unseen[faces.labels] & ~test_mask, -1, identity_tasks[faces.labels])
        return cls(faces, [*task_fractions, UNSEEN], task_indices, test_mask)

    @classmethod
    def read(cls, file: Path, faces: FaceSet, task_names: list[str]) -> Self:
        """Read what `write` wrote for `faces`. It must have exactly the tasks `task_names`."""
        names = [*task_names, UNSEEN]
        index_by_path = {path: index for index, path in enumerate(faces.get_paths())}
        task_indices = np.full(len(faces), -1)
        test_mask = np.zeros(len(faces), bool)
        for line_number, (path, task, split) in read_named_columns(file, COLUMNS, "a study's split"):
            location = f"{file}, line {line_number}"
            index = index_by_path.get(normalize_path(path))
            if index is None or task_indices[index] >= 0:
                raise FgfError(f"{location}: {path} is {'not in' if index is None else 'twice in'} {faces.source}.")
            if task.lower() not in names:
                raise FgfError(
                    f"{location}: task must be one of {format_truncated_list(names, 8)}, got {task!r}. "
                    "Give the data.task_count and data.base_fraction that the file was written with."
                )
            if split.lower() not in SPLIT_NAMES:
                raise FgfError(f"{location}: split must be train or test, got {split!r}.")
            task_indices[index] = names.index(task.lower())
            test_mask[index] = split.lower() == "test"
        for index, name in enumerate(task_names):
            if not (~test_mask[task_indices == index]).any():
                raise FgfError(f"{file} has no training image of {name}. Check data.task_count and data.base_fraction.")
        if not test_mask.any():
            raise FgfError(f"{file} has no test image.")
        return cls(faces, names, task_indices, test_mask)

    def get_training_faces(self, task_name: str) -> FaceSet:
        """Return the images that the task `task_name` trains on."""
        return self.faces.take((self.task_indices == self.task_names.index(task_name)) & ~self.test_mask)

    def get_test_faces(self) -> FaceSet:
        """Return the held-out images of every task, and those of the unseen identities."""
        return self.faces.take(self.test_mask)

    def write(self, file: Path) -> None:
        """Write a row for each image that is used."""
        buffer = io.StringIO()
        writer = csv.writer(buffer, lineterminator="\n")
        writer.writerow(COLUMNS)
        for path, task_index, is_test in zip(self.faces.get_paths(), self.task_indices, self.test_mask, strict=True):
            if task_index >= 0:  # The prefix keeps a spreadsheet from taking a path for a formula.
                writer.writerow([f"./{path}", self.task_names[task_index], SPLIT_NAMES[int(is_test)]])
        write_text(file, buffer.getvalue())
