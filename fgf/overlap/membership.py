"""The membership of each benchmark subject in each training set, and the groups and subsets that follow from it.

Every mask is a boolean tensor over the subjects. Training sets are identified by their labels.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor

from fgf.overlap.matches import Matches

MAX_INTERSECTED_SETS = 4


class Subset(NamedTuple):
    """A subset of the subjects that gets its own rows in the results.

    Each of the training sets in `set_labels` contains all of its subjects. With `is_union`, they do so only together.
    """

    mask: Tensor
    set_labels: frozenset[str] = frozenset()
    is_union: bool = False

    def is_covered_by(self, set_labels: Iterable[str]) -> bool:
        """Return whether the training sets `set_labels` contain all of its subjects."""
        shared_labels = self.set_labels.intersection(set_labels)
        return bool(shared_labels) and (not self.is_union or shared_labels == self.set_labels)


@dataclass(frozen=True)
class SubjectGroups:
    """The disjoint groups of subjects on which a comparison measures gain and forgetting.

    Attributes:
        old_labels: The labels of the old training sets.
        new_labels: The labels of the new training sets.
        masks: If every set's membership is known: "old" (only in the old sets), "new" (only in the new sets) and
            "unseen" (in neither). If only the new sets' is known: "new" (in the new sets) and "others". Else empty.
        unknown_sets: The labels of the sets whose membership is unknown.
        masks_by_new_set: The members of each new set whose membership is known.
    """

    old_labels: tuple[str, ...]
    new_labels: tuple[str, ...]
    masks: dict[str, Tensor]
    unknown_sets: list[str]
    masks_by_new_set: dict[str, Tensor]

    @property
    def old_name(self) -> str:
        """`old_labels`, joined by "+"."""
        return "+".join(self.old_labels)

    @property
    def new_name(self) -> str:
        """`new_labels`, joined by "+"."""
        return "+".join(self.new_labels)


@dataclass(frozen=True)
class Membership:
    """The matches between a benchmark's subjects and each training set.

    A subject is in a set if its match is accepted, may be if its match is under review, and is not if it has no match.
    A set whose membership is unknown has no entry in `matches`.
    """

    subject_count: int
    matches: dict[str, Matches]

    def get_accepted_mask(self, set_labels: Iterable[str]) -> Tensor:
        """Return the subjects that have an accepted match in any of `set_labels`."""
        return self._get_status_mask(set_labels, {"accepted"})

    def get_matched_mask(self, set_labels: Iterable[str]) -> Tensor:
        """Return the subjects that have a match, accepted or under review, in any of `set_labels`."""
        return self._get_status_mask(set_labels, {"accepted", "review"})

    def get_review_mask(self, set_labels: Sequence[str]) -> Tensor:
        """Return the subjects that have a match under review, and no accepted match, in `set_labels`."""
        return self.get_matched_mask(set_labels) & ~self.get_accepted_mask(set_labels)

    def build_groups(
        self, old_labels: Sequence[str], new_labels: Sequence[str], control_labels: Sequence[str] = ()
    ) -> SubjectGroups:
        """Return the groups for these old and new sets.

        A subject that may be in one of `control_labels`, the control model's sets, is neither old nor unseen.
        """
        all_labels = [*old_labels, *new_labels, *control_labels]
        unknown_sets = [label for label in dict.fromkeys(all_labels) if label not in self.matches]
        masks = {}
        if not unknown_sets:
            masks["old"] = self.get_accepted_mask(old_labels) & ~self.get_matched_mask([*new_labels, *control_labels])
            masks["new"] = self.get_accepted_mask(new_labels) & ~self.get_matched_mask(old_labels)
            masks["unseen"] = ~self.get_matched_mask(all_labels)
        elif new_labels and set(new_labels).isdisjoint(unknown_sets):
            masks["new"] = self.get_accepted_mask(new_labels)
            masks["others"] = ~self.get_matched_mask(new_labels)
        masks_by_new_set = {label: self.get_accepted_mask([label]) for label in new_labels if label in self.matches}
        return SubjectGroups(tuple(old_labels), tuple(new_labels), masks, unknown_sets, masks_by_new_set)

    def build_subsets(self, groups: SubjectGroups | None) -> dict[str, Subset]:
        """Return the subsets by name: all subjects, each set, each non-empty intersection of sets, and `groups`."""
        subsets = {"all": Subset(torch.ones(self.subject_count, dtype=torch.bool))}
        for set_count in range(1, MAX_INTERSECTED_SETS + 1):
            for labels in combinations(self.matches, set_count):
                mask = torch.stack([self.get_accepted_mask([label]) for label in labels]).all(dim=0)
                if set_count == 1 or mask.any():
                    subsets["&".join(labels)] = Subset(mask, frozenset(labels))
        if groups and "unseen" in groups.masks:
            subsets[f"{groups.old_name}_only"] = Subset(
                groups.masks["old"], frozenset(groups.old_labels), is_union=True
            )
            if groups.new_name:
                subsets[f"{groups.new_name}_only"] = Subset(
                    groups.masks["new"], frozenset(groups.new_labels), is_union=True
                )
            subsets["unseen"] = Subset(groups.masks["unseen"])
        elif groups and "others" in groups.masks:
            subsets[f"not_{groups.new_name}"] = Subset(groups.masks["others"])
        return subsets

    def _get_status_mask(self, set_labels: Iterable[str], statuses: set[str]) -> Tensor:
        mask = torch.zeros(self.subject_count, dtype=torch.bool)
        for label in set_labels:
            subjects = [subject for subject, match in self.matches[label].items() if match.status in statuses]
            mask[subjects] = True
        return mask
