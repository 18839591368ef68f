"""Synthetic embeddings for the evaluation tests, and brute-force references for their rates."""

import numpy as np
from sklearn.metrics import roc_curve

from testbed.builders import save_npz

# A small benchmark in DFW's layout: 30 subjects with six images each.
DFW_SUBJECTS = [
    f"{given_name}_{family_name}"
    for given_name in ("Ada", "Boris", "Chen", "Dorothy", "Eugene", "Fatima")
    for family_name in ("Oak", "Birch", "Willow", "Hawthorn", "Juniper")
]
DFW_PATHS = [
    f"Testing_data/{name}/{name}{suffix}.jpg"
    for name in DFW_SUBJECTS
    for suffix in ("", "_a", "_h_001", "_h_002", "_h_003", "_I_001")
]
DFW_OLD_SUBJECTS = DFW_SUBJECTS[:12]
DFW_NEW_SUBJECTS = DFW_SUBJECTS[10:20]

# A larger benchmark in which every pair counts. The names are too dissimilar to match each other.
SUBJECT_COUNT = 250
OLD_SUBJECT_COUNT = 100
IMAGES_PER_SUBJECT = 5
SUBJECT_NAMES = [
    f"{'Abcdefghijklmnop'[index % 16] * 4} {'Qrstuvwxyzabcdef'[index // 16] * 9}" for index in range(SUBJECT_COUNT)
]
OLD_SUBJECT_NAMES = SUBJECT_NAMES[:OLD_SUBJECT_COUNT]
ROW_SUBJECTS = np.repeat(SUBJECT_NAMES, IMAGES_PER_SUBJECT)
ROW_PATHS = [f"{name}/{row_index}.jpg" for row_index, name in enumerate(ROW_SUBJECTS)]


def generate_dfw_embeddings(seed, noise=1.0):
    """Return an embedding for each of DFW_PATHS. `seed` changes the noise, but not the subjects' centers."""
    centers = np.random.default_rng(0).normal(size=(len(DFW_SUBJECTS), 16)).repeat(6, axis=0)
    return centers + noise * np.random.default_rng(seed).normal(size=centers.shape)


def save_dfw_role_files(directory):
    """Write b.npz, a.npz and c.npz, and return their paths as `before`, `after` and `control`."""
    return {
        role: save_npz(directory / f"{role[0]}.npz", DFW_PATHS, generate_dfw_embeddings(seed))
        for seed, role in enumerate(("before", "after", "control"), 1)
    }


def generate_embeddings(noise, offset=0.0, seed=0, old_noise_factor=1.0):
    """Return an embedding for each of ROW_SUBJECTS. Models with the same `seed` share their centers and noise.

    `offset` is added to every coordinate, which raises all cosines. `old_noise_factor` scales the noise of the first
    OLD_SUBJECT_COUNT subjects.
    """
    rng = np.random.default_rng(seed)
    centers = rng.normal(size=(SUBJECT_COUNT, 64)).repeat(IMAGES_PER_SUBJECT, axis=0)
    residuals = rng.normal(size=centers.shape)
    is_old = np.arange(len(ROW_SUBJECTS)) < OLD_SUBJECT_COUNT * IMAGES_PER_SUBJECT
    return centers + noise * np.where(is_old, old_noise_factor, 1)[:, None] * residuals + offset


def rotate_embeddings(embeddings):
    """Apply a random rotation, which preserves every cosine."""
    dimension = embeddings.shape[1]
    rotation, _ = np.linalg.qr(np.random.default_rng(0).normal(size=(dimension, dimension)))
    return embeddings @ rotation


def compute_pair_scores(probes, gallery=None):
    """Return the genuine and the impostor cosines over ROW_SUBJECTS. With a `gallery`, pairs count in both orders."""
    is_counted = ~np.eye(len(probes), dtype=bool)
    if gallery is None:
        gallery = probes
        is_counted = np.triu(is_counted)
    cosines = _normalize_rows(probes) @ _normalize_rows(gallery).T
    is_genuine = ROW_SUBJECTS[:, None] == ROW_SUBJECTS
    return cosines[is_counted & is_genuine], cosines[is_counted & ~is_genuine]


def compute_threshold(impostor_scores, far):
    """Return the lowest threshold that at most the fraction `far` of `impostor_scores` exceed."""
    return np.sort(impostor_scores)[::-1][int(far * len(impostor_scores))]


def compute_sklearn_gar(genuine_scores, impostor_scores, far):
    """Return the GAR at `far` from scikit-learn's ROC curve."""
    labels = [1] * len(genuine_scores) + [0] * len(impostor_scores)
    fars, gars, _ = roc_curve(labels, [*genuine_scores, *impostor_scores], drop_intermediate=False)
    return gars[fars <= far].max()


def get_verdict_numbers(evaluation, benchmark_name="embeddings"):
    """Return the primary verdict's entry for one benchmark in verdict.json."""
    return evaluation.numbers["models"][evaluation.numbers["model"]]["benchmarks"][benchmark_name]


def _normalize_rows(embeddings):
    return embeddings / np.linalg.norm(embeddings, axis=1)[:, None]
