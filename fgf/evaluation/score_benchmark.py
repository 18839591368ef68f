"""The benchmark that score files define: their pairs, with no images."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fgf.data import folders
from fgf.data.benchmark import Benchmark
from fgf.data.conditions import Conditions
from fgf.data.parsing.score_alignment import match_rows
from fgf.data.parsing.score_files import ScoreTable
from fgf.metrics.identification import Galleries
from fgf.metrics.pairs import Pairing
from fgf.metrics.scorers import PrecomputedScorer

MAX_PSEUDO_SUBJECTS = 4000
INDEPENDENT_PAIRS_NOTE = (
    "The scores name no subjects, so the intervals assume that each pair is of other people than the rest. If people "
    "recur, the intervals are too narrow. Add the columns subject1 and subject2 to correct that."
)


@dataclass(frozen=True, kw_only=True)
class ScoreFileBenchmark(Benchmark):
    """Pair i consists of the rows 2i and 2i + 1. `faces` only lists the subjects.

    `create_scorer` takes the result of `align_scores` in place of embeddings.
    """

    rows_are_images = False
    scorer_class = PrecomputedScorer

    table: ScoreTable
    pair_subjects: np.ndarray  # (pairs, 2) subject indices

    @classmethod
    def from_table(cls, name: str, table: ScoreTable) -> Self:
        """Create the benchmark of the pairs in `table`. A table without subjects gets pseudo-subjects."""
        has_subjects = table.subjects is not None
        if table.subjects is None:
            subjects, pair_subjects = _assign_pseudo_subjects(table.is_genuine)
        else:
            subjects, pair_subjects = np.unique(table.subjects, return_inverse=True)
        subject_names = [str(subject) for subject in subjects]
        index = folders.index_paths(subject_names, subject_names, exact_labels=True)
        return cls(
            name=name,
            faces=folders.from_index(Path(name), index),
            has_images=False,
            has_ids=has_subjects,
            has_subjects=has_subjects,
            notes=() if has_subjects else (INDEPENDENT_PAIRS_NOTE,),
            table=table,
            pair_subjects=index["labels"][pair_subjects.reshape(-1, 2)],
        )

    @cached_property
    def pairing(self) -> Pairing:
        """The table's genuine pairs, followed by its impostor pairs."""
        pairs = torch.arange(self.pair_subjects.size).view(-1, 2)
        is_genuine = torch.from_numpy(self.table.is_genuine)
        row_subjects = torch.from_numpy(self.pair_subjects.ravel()).long()
        return Pairing.from_long_list(row_subjects, pairs[is_genuine], pairs[~is_genuine])

    @cached_property
    def galleries(self) -> Galleries | None:
        """None, because identification needs embeddings."""
        return None

    @cached_property
    def conditions(self) -> Conditions:
        """The table's group labels, repeated for both rows of each pair."""
        return {attribute: labels.repeat(2) for attribute, labels in self.table.groups.items()}

    def align_scores(self, table: ScoreTable, model_name: str) -> Tensor:
        """Return the scores of `table` in the order of `pairing`. It must list the same pairs as `self.table`."""
        rows = match_rows(table, model_name, self.table, self.name)
        return torch.from_numpy(table.scores[rows[np.argsort(~self.table.is_genuine, kind="stable")]])


def _assign_pseudo_subjects(is_genuine: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Assign the pairs to subjects at random, so that resampling subjects is equivalent to resampling pairs.

    Returns the subjects' indices, and the (pairs, 2) subjects of each pair.
    """
    rng = np.random.default_rng(0)
    genuine_count = int(is_genuine.sum())
    impostor_count = len(is_genuine) - genuine_count
    subject_count = max(min(genuine_count, MAX_PSEUDO_SUBJECTS), 2)
    pair_subjects = np.empty((len(is_genuine), 2), np.int64)
    pair_subjects[is_genuine] = (rng.permutation(genuine_count) % subject_count)[:, None]
    first_subjects = rng.integers(subject_count, size=impostor_count)
    offsets = rng.integers(1, subject_count, size=impostor_count)
    pair_subjects[~is_genuine] = np.stack([first_subjects, (first_subjects + offsets) % subject_count], axis=1)
    return np.arange(subject_count), pair_subjects
