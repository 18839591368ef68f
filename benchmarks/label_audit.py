"""The label audit's recall and false flags on real faces with corrupted labels, and its cost at 100,000 subjects."""

import tempfile
from pathlib import Path

import numpy as np
import torch

import fgf
from benchmarks.common import get_peak_memory_gigabytes, measure_time
from fgf.inference.embed import Embedder
from fgf.metrics.label_audit import audit_labels
from testbed import DATA, MODELS
from testbed.label_noise import AuditCounts, audit_corrupted_labels

SEEDS = (0, 1, 2)
LARGE_SUBJECT_COUNT = 100_000
LARGE_IMAGES_PER_SUBJECT = 3


def measure_recall(workspace):
    """Print a row for each dataset. The constants were chosen on the subjects of `ar` and `lfw` with even labels."""
    model = fgf.load_model(MODELS / "edgeface_xxs.pt")
    for name in ("mfr2", "ar", "lfw"):
        faces = fgf.open_faces(DATA / name, workspace=workspace)
        if name != "mfr2":
            faces = faces.take(faces.labels % 2 == 1)
        embeddings = Embedder(faces, workspace, torch.device("cpu")).embed(model, "EdgeFace")
        counts = AuditCounts(*np.sum([audit_corrupted_labels(embeddings, faces.labels, seed) for seed in SEEDS], 0))
        print(
            f"| {name} | {counts.found_images} of {counts.moved_images} "
            f"| {counts.found_subjects} of {counts.split_subjects} "
            f"| {counts.flagged_clean_images} of {counts.clean_images:,} |"
        )


def measure_large_set():
    """Print the time and the peak memory for 512 dimensions."""
    subjects = torch.arange(LARGE_SUBJECT_COUNT).repeat_interleave(LARGE_IMAGES_PER_SUBJECT)
    embeddings = torch.randn(LARGE_SUBJECT_COUNT, 512)[subjects].add_(torch.randn(len(subjects), 512), alpha=0.8)
    seconds, _ = measure_time(lambda: audit_labels(embeddings, subjects), repeats=1)
    print(f"| {LARGE_SUBJECT_COUNT:,} subjects | {seconds:.0f} s | {get_peak_memory_gigabytes():.1f} GB | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        measure_recall(Path(directory))
    measure_large_set()
