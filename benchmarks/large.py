"""Time evaluate.py on large simulated benchmarks, and compare it with its matrix products alone.

Usage: python -m benchmarks.large [two_models] [one_model]
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from benchmarks.common import measure_time, print_comparison, run_python

IMAGES_PER_SUBJECT = 5
EMBEDDING_SIZE = 512
# A child's peak memory starts from its parent's size, so this small process starts the command and prints its peak.
PEAK_MEMORY_SCRIPT = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def write_simulated_models(directory, image_count, model_names):
    """Write an .npz for each of `model_names`, and return embeddings of the same shape.

    The models are accurate, the images vary in quality, and each model is the previous one plus a little noise.
    """
    rng = np.random.default_rng(0)
    subjects = np.arange(image_count) // IMAGES_PER_SUBJECT
    embeddings = rng.standard_normal((image_count // IMAGES_PER_SUBJECT, EMBEDDING_SIZE), np.float32)[subjects]
    noise_scales = rng.lognormal(0, 0.4, (image_count, 1)).astype(np.float32)
    embeddings += noise_scales * rng.standard_normal(embeddings.shape, np.float32)
    paths = [f"person{subject}/{row}.jpg" for row, subject in enumerate(subjects)]
    for model_name in model_names:
        np.savez(directory / f"{model_name}.npz", paths=paths, embeddings=embeddings)
        embeddings += 0.2 * rng.standard_normal(embeddings.shape, np.float32)
    return torch.from_numpy(embeddings)


def measure_evaluation(*options):
    """Run evaluate.py with `options`, and return (seconds, peak memory in gigabytes)."""
    start_time = time.perf_counter()
    output = run_python("-c", PEAK_MEMORY_SCRIPT, sys.executable, "evaluate.py", *options)
    peak_kibibytes = int(output.split()[-1])
    return time.perf_counter() - start_time, peak_kibibytes * 1024 / 1e9


def compute_all_products(embeddings):
    """Compute and discard the upper triangle of `embeddings @ embeddings.T`, in blocks."""
    buffer = torch.empty(1024 * 4096)
    for start in range(0, len(embeddings), 1024):
        rows = embeddings[start : start + 1024]
        for columns in embeddings[start:].split(4096):
            torch.mm(rows, columns.T, out=buffer[: len(rows) * len(columns)].view(len(rows), -1))


def benchmark_two_models(directory):
    """Time a comparison of two models on 42,500 images."""
    embeddings = write_simulated_models(directory, 42_500, ["before", "after"])
    fgf_seconds, peak_gigabytes = measure_evaluation(
        f"before={directory}/before.npz", f"after={directory}/after.npz", f"workspace={directory}"
    )
    pass_seconds, _ = measure_time(lambda: compute_all_products(embeddings), 2)
    pass_count = 4  # One for each model, and two for the new model against the old gallery.
    task = f"`evaluate.py` on two models and 42,500 images, in {peak_gigabytes:.1f} GB"
    print_comparison(task, fgf_seconds, "bare products", pass_count * pass_seconds)


def benchmark_one_model(directory):
    """Time the evaluation of one model on 200,000 images."""
    write_simulated_models(directory, 200_000, ["model"])
    seconds, peak_gigabytes = measure_evaluation(f"models=[{directory}/model.npz]", f"workspace={directory}")
    print(f"| `evaluate.py` on one model and 200,000 images, in {peak_gigabytes:.1f} GB | {seconds:.0f} s | | | |")


BENCHMARKS = {"two_models": benchmark_two_models, "one_model": benchmark_one_model}

if __name__ == "__main__":
    for benchmark_name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            BENCHMARKS[benchmark_name](Path(temporary_directory))
