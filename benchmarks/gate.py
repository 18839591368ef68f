"""Print the gate's outcomes and the coverage of its intervals in hard cases, as in docs/method.md.

Usage: python -m benchmarks.gate [TRIAL_COUNT]
"""

import math
import sys

import torch

from testbed.gate import CONTRAST_NAMES, LOOSE_CORRELATION, GateScenario, calibrate_gate

COLUMNS = (*CONTRAST_NAMES, "fail", "pass", "pass_with_many_misses")
IMAGE_COUNTS = {
    "400 x 2": (2,) * 400,
    "30 x 5": (5,) * 30,
    "250 x 5": (5,) * 250,
    "1 x 50, 29 x 3": (50,) + (3,) * 29,
    "3 x 50, 57 x 3": (50,) * 3 + (3,) * 57,
}
# Each row is a key of IMAGE_COUNTS, the old model's expected misses, and the other arguments of GateScenario.
ROWS = [
    # Few errors
    ("400 x 2", 0.5, {"expected_false_accept_count": 0.5}),
    ("400 x 2", 1, {"miss_ratio": 4, "false_accept_ratio": 4, "expected_false_accept_count": 1}),
    ("400 x 2", 2, {"miss_ratio": 100, "false_accept_ratio": 100, "expected_false_accept_count": 2}),
    ("30 x 5", 2, {"miss_ratio": 100, "false_accept_ratio": 100, "expected_false_accept_count": 2}),
    ("30 x 5", 5, {"miss_ratio": 10, "harm": "random_images", "expected_false_accept_count": 5}),
    ("1 x 50, 29 x 3", 2, {"miss_ratio": 100, "false_accept_ratio": 100, "expected_false_accept_count": 2}),
    ("3 x 50, 57 x 3", 5, {"miss_ratio": 10, "false_accept_ratio": 10, "expected_false_accept_count": 5}),
    # Just beyond a tolerance
    ("250 x 5", 50, {"miss_ratio": 1.26}),
    ("250 x 5", 35, {"miss_ratio": 1.26, "harm": "random_images"}),
    ("250 x 5", 50, {"miss_ratio": 1.26, "harm": "random_images"}),
    ("3 x 50, 57 x 3", 500, {"miss_ratio": 1.26, "harm": "random_images"}),
    ("250 x 5", 125, {"false_accept_ratio": 2.05}),
    ("30 x 5", 100, {"false_accept_ratio": 2.05, "expected_false_accept_count": 3}),
    ("3 x 50, 57 x 3", 1000, {"false_accept_ratio": 2.05, "expected_false_accept_count": 5}),
    # Random embeddings
    ("1 x 50, 29 x 3", 1, {"miss_ratio": math.inf, "harm": "random_images"}),
    # Equally good models
    ("250 x 5", 50, {}),
    ("250 x 5", 75, {}),
    ("250 x 5", 75, {"noise_correlation": LOOSE_CORRELATION}),
    ("250 x 5", 250, {"noise_correlation": LOOSE_CORRELATION}),
    ("3 x 50, 57 x 3", 500, {}),
]


def describe_new_model(scenario):
    """Return the table's description of the new model."""
    if math.isinf(scenario.miss_ratio):
        return "Random embeddings"
    differences = []
    if scenario.miss_ratio != 1:
        cause = ", by random images" if scenario.harm == "random_images" else ""
        differences.append(f"{scenario.miss_ratio:g} x misses{cause}")
    if scenario.false_accept_ratio != 1:
        differences.append(f"{scenario.false_accept_ratio:g} x false accepts")
    if differences:
        return ", ".join(differences)
    return "Equal, less correlated" if scenario.noise_correlation == LOOSE_CORRELATION else "Equal"


def main():
    """Print the table."""
    torch.set_num_threads(1)
    trial_count = int(sys.argv[1]) if len(sys.argv) > 1 else 400
    print(f"| Subjects x images | Old misses | Old false accepts | New model | {' | '.join(COLUMNS)} |")
    print("|---|--:|--:|---|" + "--:|" * len(COLUMNS))
    for label, miss_count, options in ROWS:
        scenario = GateScenario(IMAGE_COUNTS[label], miss_count, **options)
        fractions = calibrate_gate(scenario, trial_count)
        false_accept_count = scenario.target_far * scenario.impostor_count
        cells = [label, f"{miss_count:,}", f"{false_accept_count:.3g}", describe_new_model(scenario)]
        cells += [f"{100 * fractions[name]:.1f}" for name in COLUMNS[:-1]]
        cells.append(f"{100 * fractions[COLUMNS[-1]]:.1f}" if COLUMNS[-1] in fractions else "")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
