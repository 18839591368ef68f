"""Print the coverage of the verdict's intervals and the error rates of its findings, as in docs/method.md.

Usage: python -m benchmarks.verdicts simulated | real WORKSPACE
"""

import sys
from pathlib import Path

import torch

from testbed.verdicts import (
    CONTRAST_NAMES,
    FINDING_NAMES,
    calibrate_contrasts,
    load_real_population,
    simulate_population,
)

COLUMNS = (*CONTRAST_NAMES, *FINDING_NAMES)
REAL_SUBJECT_COUNTS = {"lfw": (8, 30, 100, 250), "caricature": (8, 30, 100)}


def print_row(label, population, subject_count):
    """Calibrate on benchmarks of `subject_count` subjects from `population`, and print one Markdown row."""
    gar, fractions = calibrate_contrasts(*population, subject_count)
    cells = [f"{100 * fractions[name]:.1f}" if name in fractions else "" for name in COLUMNS]
    print(f"| {label} | {subject_count:,} | {100 * gar:.1f} | {' | '.join(cells)} |", flush=True)


def main():
    """Print the table for the populations that the command line selects."""
    torch.set_num_threads(1)
    print(f"| Population | Subjects | GAR | {' | '.join(COLUMNS)} |")
    print("|---|" + "--:|" * (2 + len(COLUMNS)))
    if sys.argv[1] == "real":
        for dataset_name, subject_counts in REAL_SUBJECT_COUNTS.items():
            population = load_real_population(dataset_name, Path(sys.argv[2]))
            for subject_count in subject_counts:
                print_row(f"EdgeFace on {dataset_name}", population, subject_count)
    else:
        for subject_count in (8, 30, 250, 1000):
            for gar in (0.3, 0.75, 0.95, 0.995):
                print_row("Simulated", simulate_population(gar, subject_count), subject_count)


if __name__ == "__main__":
    main()
