"""Split a face set into training, validation and benchmark sets."""

import math

import numpy as np

from fgf.data.face_set import FaceSet
from fgf.errors import FgfError

MIN_SUBJECTS = 8
MAX_SUBJECTS = 1_000
MIN_VALIDATION_SUBJECTS = 2  # Fewer have no impostor pair. Training takes as many.
MAX_VALIDATION_SUBJECTS = 300

# For an identity that is both trained on and tested.
MIN_IMAGES_TO_SPLIT = 5
HOLDOUT_FRACTION = 0.4
MIN_HOLDOUT_IMAGES = 3
MAX_HOLDOUT_IMAGES = 10

# For the identities that are excluded from training.
UNSEEN_FRACTION = 0.25
MAX_UNSEEN_IMAGES = 30

# Fractions of the general set's identities. The remainder is for validation.
TEST_FRACTION = 0.6
REFERENCE_FRACTION = 0.2

# The groups of `split_identities`, and their proportions in each block of 20 identities.
OLD, NEW, BOTH, UNSEEN = range(4)
SPLIT_PATTERN = [OLD] * 7 + [NEW] * 6 + [BOTH] * 2 + [UNSEEN] * 5


def split_identities(faces: FaceSet, seed: int) -> tuple[FaceSet, FaceSet, FaceSet]:
    """Split one set into (old set, new set, benchmark).

    Each identity is in the old set, the new set, both or neither, and has held-out images in the benchmark.
    Identities with fewer than `MIN_IMAGES_TO_SPLIT` images are dropped.
    """
    eligible_labels = _find_eligible_labels(faces, MIN_IMAGES_TO_SPLIT, min_identities=len(SPLIT_PATTERN))
    faces = faces.take(np.isin(faces.labels, eligible_labels))
    identity_groups = _assign_groups(faces, seed)
    ranks = faces.rank_within_identity(seed)
    holdout_counts = np.where(identity_groups == UNSEEN, MAX_HOLDOUT_IMAGES, compute_holdout_counts(faces))
    holdout_mask = ranks < holdout_counts[faces.labels]

    image_groups = identity_groups[faces.labels]
    has_even_rank = ranks % 2 == 0
    old_mask = (image_groups == OLD) | ((image_groups == BOTH) & has_even_rank)
    new_mask = (image_groups == NEW) | ((image_groups == BOTH) & ~has_even_rank)
    return faces.take(old_mask & ~holdout_mask), faces.take(new_mask & ~holdout_mask), faces.take(holdout_mask)


def split_holdout(faces: FaceSet, seed: int) -> tuple[FaceSet, FaceSet]:
    """Split into (training set, benchmark).

    `UNSEEN_FRACTION` of the benchmark's subjects are excluded from training. The others contribute held-out images.
    """
    subject_labels = _shuffle_eligible_labels(faces, seed)[:MAX_SUBJECTS]
    unseen_labels = subject_labels[: math.ceil(UNSEEN_FRACTION * len(subject_labels))]
    can_split = np.bincount(faces.labels) >= MIN_IMAGES_TO_SPLIT
    holdout_counts = np.zeros(len(faces.ids))
    holdout_counts[subject_labels] = np.where(can_split, compute_holdout_counts(faces), 0)[subject_labels]
    holdout_counts[unseen_labels] = MAX_UNSEEN_IMAGES
    holdout_mask = faces.rank_within_identity(seed) < holdout_counts[faces.labels]
    return faces.take(~holdout_mask & ~np.isin(faces.labels, unseen_labels)), faces.take(holdout_mask)


def split_general_set(faces: FaceSet, seed: int) -> tuple[FaceSet, FaceSet, FaceSet]:
    """Split into (reference set, validation set, benchmark), which share no identity.

    An identity with a single image has no genuine pair, and goes to the reference set.
    """
    labels = _shuffle_eligible_labels(faces, seed)
    test_end = min(math.ceil(TEST_FRACTION * len(labels)), MAX_SUBJECTS)
    reference_start = len(labels) - int(REFERENCE_FRACTION * len(labels))
    validation_labels = labels[test_end:reference_start][:MAX_VALIDATION_SUBJECTS]

    has_one_image = np.bincount(faces.labels) == 1
    reference_mask = np.isin(faces.labels, labels[reference_start:]) | has_one_image[faces.labels]
    sample_mask = faces.rank_within_identity(seed) < MAX_HOLDOUT_IMAGES
    validation_mask = np.isin(faces.labels, validation_labels) & sample_mask
    test_mask = np.isin(faces.labels, labels[:test_end]) & sample_mask
    return faces.take(reference_mask), faces.take(validation_mask), faces.take(test_mask)


def split_validation(faces: FaceSet) -> tuple[FaceSet, FaceSet]:
    """Split into (training set, validation set) by identity, for the trials of a search. The seed is fixed.

    `faces` may be what `split_holdout` left, which is six identities of `MIN_SUBJECTS`.
    """
    eligible_labels = np.flatnonzero(np.bincount(faces.labels) >= 2)
    if len(eligible_labels) < 2 * MIN_VALIDATION_SUBJECTS:
        raise FgfError(
            f"{faces.source} has {len(eligible_labels)} identities with 2 or more training images, and validating a "
            f"fine-tune takes {2 * MIN_VALIDATION_SUBJECTS}. Add identities, or choose a strategy other than auto."
        )
    labels = np.random.default_rng([0, 1]).permutation(eligible_labels)
    validation_count = np.clip(
        math.ceil(UNSEEN_FRACTION * len(labels)), MIN_VALIDATION_SUBJECTS, MAX_VALIDATION_SUBJECTS
    )
    validation_mask = np.isin(faces.labels, labels[:validation_count])
    sample_mask = faces.rank_within_identity(0) < MAX_UNSEEN_IMAGES
    return faces.take(~validation_mask), faces.take(validation_mask & sample_mask)


def compute_holdout_counts(faces: FaceSet) -> np.ndarray:
    """Return, for each identity, how many of its images go to the benchmark if it is also trained on."""
    return (HOLDOUT_FRACTION * np.bincount(faces.labels)).round().clip(MIN_HOLDOUT_IMAGES, MAX_HOLDOUT_IMAGES)


def _find_eligible_labels(faces: FaceSet, min_images: int, min_identities: int) -> np.ndarray:
    labels = np.flatnonzero(np.bincount(faces.labels) >= min_images)
    if len(labels) < min_identities:
        raise FgfError(
            f"{faces.source} has {len(labels)} identities with {min_images} or more images, and holding out a "
            f"benchmark takes {min_identities}. Add identities, or use data=custom with benchmark.root=DIR."
        )
    return labels


def _shuffle_eligible_labels(faces: FaceSet, seed: int | list[int]) -> np.ndarray:
    """Return the labels of the identities that have a genuine pair, in random order."""
    labels = _find_eligible_labels(faces, min_images=2, min_identities=MIN_SUBJECTS)
    return np.random.default_rng(seed).permutation(labels)


def _assign_groups(faces: FaceSet, seed: int) -> np.ndarray:
    """Return each identity's group, stratified by image count: each block of identities gets a shuffled pattern."""
    generator = np.random.default_rng(seed)
    identity_count = len(faces.ids)
    order = np.lexsort([generator.random(identity_count), -np.bincount(faces.labels)])
    blocks = np.tile(SPLIT_PATTERN, (identity_count // len(SPLIT_PATTERN) + 1, 1))
    groups = np.empty(identity_count, int)
    groups[order] = generator.permuted(blocks, axis=1).ravel()[:identity_count]
    return groups
