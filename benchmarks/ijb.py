"""Time the path from IJB-C's metadata and image embeddings to GARs with intervals, on simulated data of its size."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import polars

import fgf
from benchmarks import plain_ijb
from benchmarks.common import get_peak_memory_gigabytes, measure_time, print_comparison, run_python

IMAGE_COUNT = 469_375
SUBJECT_COUNT = 3_531  # Each has one gallery template.
PROBE_COUNT = 19_593
PAIR_COUNT = 15_638_932
EMBEDDING_SIZE = 512


def write_simulated_dataset(root):
    """Write IJB-C's three metadata files and model.npz under `root`. Gallery templates come before probe templates."""
    rng = np.random.default_rng(0)
    probe_subjects = rng.integers(SUBJECT_COUNT, size=PROBE_COUNT)
    template_subjects = np.concatenate([np.arange(SUBJECT_COUNT), probe_subjects])
    template_count = len(template_subjects)
    extra_image_templates = rng.integers(template_count, size=IMAGE_COUNT - template_count)
    image_templates = np.sort(np.concatenate([np.arange(template_count), extra_image_templates]))

    signal_scales = rng.uniform(0.05, 0.5, template_count).astype(np.float32)[image_templates, None]
    embeddings = rng.standard_normal((IMAGE_COUNT, EMBEDDING_SIZE), np.float32)
    centers = rng.standard_normal((SUBJECT_COUNT, EMBEDDING_SIZE), np.float32)
    embeddings += signal_scales * centers[template_subjects[image_templates]]
    file_names = [f"{row + 1}.jpg" for row in range(IMAGE_COUNT)]
    np.savez(root / "model.npz", paths=file_names, embeddings=embeddings)

    # The pairs are random cells of the gallery-by-probe matrix, and every genuine cell.
    cell_count = SUBJECT_COUNT * PROBE_COUNT
    random_cells = np.flatnonzero(rng.random(cell_count, np.float32) < PAIR_COUNT / cell_count)
    cells = np.union1d(random_cells, probe_subjects * PROBE_COUNT + np.arange(PROBE_COUNT))
    gallery_templates = cells // PROBE_COUNT
    probe_templates = SUBJECT_COUNT + cells % PROBE_COUNT
    labels = (gallery_templates == template_subjects[probe_templates]).astype(int)

    landmarks = rng.uniform(20, 200, (10, IMAGE_COUNT))
    detection_scores = rng.uniform(0.5, 1, IMAGE_COUNT)
    media_ids = 6 * image_templates + rng.integers(6, size=IMAGE_COUNT)
    template_ids = 8 * np.arange(template_count)  # IJB-C's IDs are not consecutive.
    columns_by_table = {
        "name_5pts_score": [file_names, *landmarks, detection_scores],
        "face_tid_mid": [file_names, template_ids[image_templates], media_ids],
        "template_pair_label": [template_ids[gallery_templates], template_ids[probe_templates], labels],
    }
    (root / "meta").mkdir()
    for name, columns in columns_by_table.items():
        table = polars.DataFrame({str(index): column for index, column in enumerate(columns)})
        table.write_csv(root / "meta" / f"ijbc_{name}.txt", include_header=False, separator=" ", float_precision=3)


def run_comparison(root):
    """Time fgf and the reference script on the dataset under `root`, and check that their GARs are equal."""
    evaluate = fgf.evaluate  # Triggers the lazy import, so that neither side's imports are timed.
    npz_path = root / "model.npz"
    fgf_seconds, results = measure_time(lambda: evaluate([npz_path], root, workspace=root / "runs").results, 2)
    peak_gigabytes = get_peak_memory_gigabytes()
    reference_seconds, expected_gars = measure_time(lambda: plain_ijb.compute_gars(root, npz_path), 1)
    assert results.gar.tolist() == expected_gars, (results.gar.tolist(), expected_gars)
    task = f"IJB-C's GARs with intervals, in {peak_gigabytes:.1f} GB"
    print_comparison(task, fgf_seconds, "pandas and scikit-learn, without", reference_seconds)


if __name__ == "__main__":
    if sys.argv[1:]:
        run_comparison(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as directory:
            write_simulated_dataset(Path(directory))
            # A separate process, so that its peak memory excludes the simulation.
            print(run_python("-m", "benchmarks.ijb", directory), end="")
