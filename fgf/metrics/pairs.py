"""The pairs of images that a benchmark compares, and the protocols that they belong to."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Self

import torch
from torch import Tensor

from fgf.errors import FgfError

MAX_LISTED_PAIRS = 20_000_000
OVERALL_PROTOCOL = 3  # Includes every pair of a benchmark. Only DFW has other protocols.
CROSS_SUBJECT_PROTOCOL = 2  # Its impostors are the cross-subject pairs alone.


class PairType(IntEnum):
    """The type of a pair of images. The values are the codes in DFW's mask matrix."""

    UNUSED = 0
    PLAIN_GENUINE = 1  # DFW's normal and validation image of one subject.
    GENUINE = 2
    LISTED_IMPOSTOR = 3  # An impersonator with the subject, or an impostor pair of a short pair list.
    CROSS_IMPOSTOR = 4


# By protocol:
GENUINE_PAIR_TYPES = {
    1: [PairType.PLAIN_GENUINE],
    2: [PairType.GENUINE],
    3: [PairType.PLAIN_GENUINE, PairType.GENUINE],
}
IMPOSTOR_PAIR_TYPES = {
    1: [PairType.LISTED_IMPOSTOR],
    2: [PairType.CROSS_IMPOSTOR],
    3: [PairType.LISTED_IMPOSTOR, PairType.CROSS_IMPOSTOR],
}

IMPERSONATOR_ROLE = 3
# The PairType of two images in one subject's directory, indexed by their roles.
PAIR_TYPE_BY_ROLES = torch.tensor(
    [
        # normal, validation, disguised, impersonator
        [2, 1, 2, 3],
        [1, 2, 2, 3],
        [2, 2, 2, 3],
        [3, 3, 3, 0],
    ]
)


@dataclass(frozen=True)
class Pairing:
    """A benchmark's pairs.

    Genuine and impersonator pairs are few, so `listed_pairs` enumerates them. Cross-subject impostor pairs are many:
    they are implied by `pool_images`, or else enumerated in `cross_pair_list`.
    """

    subjects: Tensor  # (images,) the subject of each image
    listed_pairs: Tensor  # (pairs, 2) image indices
    pair_types: Tensor  # (pairs,) the PairType of each listed pair
    pool_images: Tensor  # Image indices in subject order. Any two of different subjects are a cross impostor pair.
    protocols: tuple[int, ...] = (OVERALL_PROTOCOL,)
    cross_pair_list: Tensor | None = None  # (pairs, 2) int32 image indices

    @classmethod
    def from_subjects(cls, subjects: Tensor, roles: Tensor | None = None) -> Self:
        """Pair every two images. With each image's DFW role in `roles`, define DFW's three protocols."""
        subject_order = subjects.argsort(stable=True)
        pairs = subject_order[_enumerate_same_subject_pairs(subjects[subject_order])]
        if roles is None:
            return cls(subjects, pairs, torch.full_like(pairs[:, 0], PairType.GENUINE), subject_order)
        pair_types = PAIR_TYPE_BY_ROLES.to(roles.device)[roles[pairs[:, 0]], roles[pairs[:, 1]]]
        is_used = pair_types != PairType.UNUSED
        pool_images = subject_order[roles[subject_order] != IMPERSONATOR_ROLE]
        return cls(subjects, pairs[is_used], pair_types[is_used], pool_images, protocols=(1, 2, 3))

    @classmethod
    def from_list(cls, subjects: Tensor, pairs: Tensor, is_genuine: Tensor) -> Self:
        """Use only `pairs`, of shape (pairs, 2). All of them become listed pairs, in the given order."""
        pair_types = torch.where(is_genuine, PairType.GENUINE, PairType.LISTED_IMPOSTOR)
        return cls(subjects, pairs, pair_types, pool_images=subjects[:0])

    @classmethod
    def from_long_list(cls, subjects: Tensor, genuine_pairs: Tensor, impostor_pairs: Tensor) -> Self:
        """Use only the given pairs, where `impostor_pairs` may number in the millions."""
        pair_types = torch.full((len(genuine_pairs),), PairType.GENUINE)
        return cls(subjects, genuine_pairs.long(), pair_types, subjects[:0], cross_pair_list=impostor_pairs.int())

    @property
    def subject_count(self) -> int:
        """The number of subjects, which are numbered from 0."""
        return int(self.subjects.max()) + 1

    def to(self, device: torch.device) -> Self:
        """Return a copy whose tensors are on `device`."""
        tensors = {name: value.to(device) for name, value in vars(self).items() if isinstance(value, Tensor)}
        return replace(self, **tensors)  # type: ignore[arg-type]

    def get_listed_mask(self, pair_types: list[PairType], subject_mask: Tensor) -> Tensor:
        """Return a mask of the listed pairs that have one of `pair_types` and both subjects in `subject_mask`."""
        has_type = torch.isin(self.pair_types, self.pair_types.new_tensor(pair_types))
        return has_type & subject_mask[self.subjects[self.listed_pairs]].all(dim=1)

    def get_subset_index(self, pairs: Tensor, subject_mask: Tensor) -> Tensor | slice:
        """Return an index of the `pairs` with both subjects in `subject_mask`. A full slice avoids a copy."""
        return slice(None) if subject_mask.all() else subject_mask[self.subjects][pairs].all(dim=1)

    def select_pool_images(self, subject_mask: Tensor) -> Tensor:
        """Return the `pool_images` whose subject is in `subject_mask`."""
        return self.pool_images[subject_mask[self.subjects[self.pool_images]]]


def _enumerate_same_subject_pairs(sorted_subjects: Tensor) -> Tensor:
    """Return every (i, j) with i < j and sorted_subjects[i] == sorted_subjects[j], in lexicographic order."""
    indices = torch.arange(len(sorted_subjects), device=sorted_subjects.device)
    subject_ends = torch.searchsorted(sorted_subjects, sorted_subjects, right=True)
    pair_counts = subject_ends - indices - 1  # Image i is paired with each later image of its subject.
    if pair_counts.sum() > MAX_LISTED_PAIRS:
        raise FgfError(
            f"The benchmark has {int(pair_counts.sum()):,} pairs within subjects, and the limit is "
            f"{MAX_LISTED_PAIRS:,}. Check that each directory holds one subject."
        )
    first = indices.repeat_interleave(pair_counts)
    offsets = subject_ends - pair_counts.cumsum(0)  # From a pair's index in the result to its j.
    second = torch.arange(len(first), device=first.device) + offsets[first]
    return torch.stack([first, second], dim=1)
