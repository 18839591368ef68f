"""Print the coverage of GAR intervals and the error rates of the `acquired` finding, as in docs/method.md.

Usage: python -m benchmarks.calibration [TRIAL_COUNT]
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import torch

from testbed import DATA
from testbed.calibration import FARS, estimate_true_gars, run_real_trials, run_simulated_trials
from testbed.simulation import SCENARIOS

REAL_SCENARIOS = {
    "Real embeddings, random groups": {"use_cfp_as_old": False},
    "Real embeddings, CFP as OLD and LFW as UNSEEN": {"use_cfp_as_old": True},
}


def compute_row(scenario_name, trial_count):
    """Run one scenario's trials, and return its Markdown row."""
    torch.set_num_threads(1)
    if scenario_name in REAL_SCENARIOS:
        counts = run_real_trials(trial_count, **REAL_SCENARIOS[scenario_name])
        cells = ["", "", ""]
    else:
        true_gars = estimate_true_gars(SCENARIOS[scenario_name])
        counts = run_simulated_trials(SCENARIOS[scenario_name], trial_count, true_gars)
        cells = [f"{100 * true_gars['all', FARS[0]]:.1f}"]
        for method in ("percentile", "fgf"):
            min_covered_count = min(counts[method, subset, far] for subset, far in true_gars)
            cells.append(f"{100 * min_covered_count / trial_count:.1f}")
    cells += [f"{100 * counts[name] / trial_count:.1f}" for name in ("false_finding", "true_finding", "declined")]
    return f"| {scenario_name} | {' | '.join(cells)} |"


def main():
    """Print the table, with the real scenarios if their embeddings are available."""
    trial_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1000
    scenario_names = list(SCENARIOS)
    if (DATA / "embeddings").is_dir():
        scenario_names += REAL_SCENARIOS
    print("| Setting | True GAR | Percentile covers | fgf covers | False findings | Power | Declined |")
    print("|---|" + "--:|" * 6)
    with ProcessPoolExecutor() as executor:
        for row in executor.map(partial(compute_row, trial_count=trial_count), scenario_names):
            print(row, flush=True)


if __name__ == "__main__":
    main()
