"""Time the scoring of simulated embeddings on DFW's real pairs."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import normalize
from torchmetrics.functional.classification import binary_roc

import fgf
from benchmarks.common import get_peak_memory_gigabytes, measure_time, print_comparison, read_dfw_paths, run_python
from fgf.data.datasets import dfw
from fgf.metrics.pairs import IMPERSONATOR_ROLE, Pairing
from fgf.metrics.scorers import EmbeddingScorer
from testbed import DATA, plain_sklearn
from testbed.plain_sklearn import FARS


def simulate_embeddings(faces, embedding_size, seed=0, copy_count=1):
    """Return (embeddings, subjects, roles) for `copy_count` disjoint copies of `faces`, with a GAR near 75%."""
    labels = torch.tensor(faces.labels).long()
    subjects = torch.cat([labels + copy_index * len(faces.ids) for copy_index in range(copy_count)])
    roles = torch.tensor(faces.get_detail("roles")).long().repeat(copy_count)
    generator = torch.Generator().manual_seed(seed)
    centers = torch.randn(copy_count * len(faces.ids), embedding_size, generator=generator)
    signal_scales = torch.where(roles == IMPERSONATOR_ROLE, 1.0, 1.8)[:, None] / embedding_size**0.25
    noise = torch.randn(len(subjects), embedding_size, generator=generator)
    return centers[subjects].mul_(signal_scales).add_(noise), subjects, roles


def compute_torchmetrics_roc(is_genuine, scores):
    """Return (FARs, GARs) from torchmetrics."""
    # Map the cosines to [0, 1] in float64. Otherwise torchmetrics applies a sigmoid, which rounds scores together.
    probabilities = (torch.from_numpy(scores).double() + 1) / 2
    fars, gars, _ = binary_roc(probabilities, torch.from_numpy(is_genuine))
    return fars.numpy(), gars.numpy()


def benchmark_python_api(paths, faces):
    """Compare `fgf.evaluate` with scikit-learn and torchmetrics, and check that their GARs agree."""
    embeddings = simulate_embeddings(faces, 2048)[0].numpy()
    mask = plain_sklearn.build_dfw_mask(paths)

    def evaluate_gars(**options):
        return fgf.evaluate([embeddings], paths, fars=FARS, **options).results.gar.tolist()

    fgf_seconds, fgf_gars = measure_time(lambda: evaluate_gars(bootstrap=0), 5)
    sklearn_seconds, sklearn_gars = measure_time(lambda: plain_sklearn.compute_gars(embeddings, mask))
    torchmetrics_seconds, torchmetrics_gars = measure_time(
        lambda: plain_sklearn.compute_gars(embeddings, mask, compute_torchmetrics_roc)
    )
    assert fgf_gars == sklearn_gars
    assert np.allclose(fgf_gars, torchmetrics_gars, atol=1e-7, rtol=0)
    print_comparison("GAR for 3 protocols and 2 FARs", fgf_seconds, "scikit-learn", sklearn_seconds)
    print_comparison("The same", fgf_seconds, "torchmetrics", torchmetrics_seconds)

    bootstrap_seconds, _ = measure_time(evaluate_gars)
    print_comparison("The same with 1,000 replicates", bootstrap_seconds, "scikit-learn, without", sklearn_seconds)
    overlap = {"old": faces.identities[:300], "new": faces.identities[230:360]}
    subset_seconds, _ = measure_time(lambda: evaluate_gars(overlap=overlap))
    print_comparison("The same, and on 3 subsets", subset_seconds, "scikit-learn, without either", sklearn_seconds)


def benchmark_command_line(paths, faces):
    """Compare evaluate.py with the scikit-learn script, as whole processes."""
    with tempfile.TemporaryDirectory() as directory:
        npz_paths = [Path(directory, f"model{seed}.npz") for seed in range(5)]
        for seed, npz_path in enumerate(npz_paths):
            np.savez(npz_path, paths=paths, embeddings=simulate_embeddings(faces, 2048, seed)[0].numpy())
        options = [
            "benchmark=dfw",
            f"benchmark.root={DATA / 'dfw'}",
            f"workspace={directory}",
            f"models=[{','.join(map(str, npz_paths))}]",
            "report=false",
        ]
        fgf_seconds, _ = measure_time(lambda: run_python("evaluate.py", *options), 2)
        script_seconds, _ = measure_time(lambda: run_python("-m", "testbed.plain_sklearn", *npz_paths), 1)
    task = "`evaluate.py` on 5 models, with intervals and W&B"
    print_comparison(task, fgf_seconds, "scikit-learn script, without", script_seconds)
    help_seconds, _ = measure_time(lambda: run_python("evaluate.py", "--help"))
    print(f"| `evaluate.py --help` | {help_seconds:.2f} s | | | |")


def benchmark_ten_copies(faces):
    """Compare scoring ten copies of DFW with the matrix products alone, and check that the thresholds are exact."""
    embeddings, subjects, roles = simulate_embeddings(faces, 512, copy_count=10)

    def compute_rates():
        scorer = EmbeddingScorer(embeddings, Pairing.from_subjects(subjects, roles))
        return {protocol: scorer.compute_rates(protocol, FARS) for protocol in (1, 2, 3)}

    fgf_seconds, rates_by_protocol = measure_time(compute_rates, 1)
    peak_gigabytes = get_peak_memory_gigabytes()
    pool_mask = roles != IMPERSONATOR_ROLE
    pool = normalize(embeddings[pool_mask])
    buffer = torch.empty(1024 * len(pool))

    def compute_products():
        for start in range(0, len(pool), 1024):
            rows = pool[start : start + 1024]
            columns = pool[start:]
            torch.mm(rows, columns.T, out=buffer[: len(rows) * len(columns)].view(len(rows), -1))

    product_seconds, _ = measure_time(compute_products, 1)
    task = f"{rates_by_protocol[3][0].impostor_count / 1e6:.0f} million pairs, in {peak_gigabytes:.1f} GB"
    print_comparison(task, fgf_seconds, "bare products", product_seconds)
    check_false_accept_counts(embeddings[pool_mask], subjects[pool_mask], rates_by_protocol[2])


def check_false_accept_counts(embeddings, subjects, rates):
    """Count the cross-subject pairs above each threshold of `rates` in float64, and compare with the reported FAR."""
    unit_embeddings = normalize(embeddings.double())
    false_accept_counts = [0] * len(rates)
    for rows, row_subjects in zip(unit_embeddings.split(512), subjects.split(512), strict=True):
        scores = (rows @ unit_embeddings.T).masked_fill_(row_subjects[:, None] >= subjects, -1)
        for index, rate in enumerate(rates):
            false_accept_counts[index] += int((scores > rate.threshold[0] + 2**-31).sum())  # Half a grid step.
    for target_far, rate, false_accept_count in zip(FARS, rates, false_accept_counts, strict=True):
        assert false_accept_count == round(rate.far * rate.impostor_count)
        tied_count = int(target_far * rate.impostor_count) - false_accept_count
        assert 0 <= tied_count <= 2


def main():
    """Run every comparison, or with the argument `large` only the one on ten copies."""
    paths = read_dfw_paths()
    faces = dfw.create_face_set(Path(), paths)
    if sys.argv[1:] == ["large"]:
        benchmark_ten_copies(faces)
    else:
        benchmark_python_api(paths, faces)
        benchmark_command_line(paths, faces)
        # A separate process, so that its peak memory excludes the other comparisons.
        print(run_python("-m", "benchmarks.verification", "large"), end="")


if __name__ == "__main__":
    main()
