"""Measure the coverage of GAR intervals, and the error rates of the `acquired` finding, over many benchmarks.

The functions return a Counter of trials. Its keys are "false_finding", "true_finding" and "declined", and for
simulated benchmarks also (method, subset, FAR), which counts the intervals that cover the true GAR.
"""

from collections import Counter, defaultdict
from functools import cache

import numpy as np
import torch
from torch.nn.functional import normalize

from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.forgetting import compute_forgetting_contrasts
from fgf.metrics.intervals import compute_gar_interval, compute_percentile_interval
from fgf.metrics.pairs import GENUINE_PAIR_TYPES, OVERALL_PROTOCOL, Pairing
from fgf.metrics.scorers import EmbeddingScorer
from testbed import DATA
from testbed.simulation import SimulatedBenchmark

FARS = [0.01, 0.001]
REPLICATE_COUNT = 400
STRONGER_NOISE_FACTOR = 0.9  # The stronger model's noise, on all subjects.
EFFECT_NOISE_FACTOR = 0.9  # The true effect: 10% less within-subject noise on the old subjects.

REAL_SUBJECT_COUNT = 210
REAL_OLD_COUNT = 70
REAL_IMAGES_PER_SUBJECT = 5
DLIB_EMBEDDING_SIZE = 128


def estimate_true_gars(config, trial_count=400):
    """Return the population's GAR by (subset, FAR), from the pooled pairs of `trial_count` simulated benchmarks."""
    genuine_scores = defaultdict(list)
    thresholds = defaultdict(list)
    for seed in range(trial_count):
        benchmark = SimulatedBenchmark(config, 10**6 + seed)
        scorer = EmbeddingScorer(benchmark.generate_embeddings(), benchmark.pairing)
        for subset, mask in _get_subset_masks(benchmark).items():
            genuine_scores[subset].append(scorer.select_listed_pairs(GENUINE_PAIR_TYPES[OVERALL_PROTOCOL], mask).scores)
            thresholds[subset].append(
                [rate.threshold[0] for rate in scorer.compute_rates(OVERALL_PROTOCOL, FARS, mask)]
            )

    true_gars = {}
    for subset, score_batches in genuine_scores.items():
        # Thresholds vary little between benchmarks, so their mean approximates the population's.
        mean_thresholds = torch.tensor(thresholds[subset]).mean(dim=0)
        for far, threshold in zip(FARS, mean_thresholds, strict=True):
            true_gars[subset, far] = float((torch.cat(score_batches) > threshold).double().mean())
    return true_gars


def run_simulated_trials(config, trial_count, true_gars):
    """Count findings and covering intervals. The methods are "fgf" and "percentile"."""
    counts = Counter()
    for seed in range(trial_count):
        benchmark = SimulatedBenchmark(config, seed)
        weights = sample_subject_weights(len(benchmark.old_mask), REPLICATE_COUNT, seed)
        model_embeddings = (
            benchmark.generate_embeddings(),
            benchmark.generate_embeddings(STRONGER_NOISE_FACTOR),
            benchmark.generate_embeddings(STRONGER_NOISE_FACTOR, EFFECT_NOISE_FACTOR),
        )
        control, without_effect, with_effect = (
            EmbeddingScorer(embeddings, benchmark.pairing, weights) for embeddings in model_embeddings
        )
        for subset, mask in _get_subset_masks(benchmark).items():
            pairs_per_subject = control.get_genuine_scores(OVERALL_PROTOCOL, mask).count_pairs_per_subject()
            for far, rate in zip(FARS, control.compute_rates(OVERALL_PROTOCOL, FARS, mask), strict=True):
                intervals = {
                    "fgf": compute_gar_interval(rate.gar, pairs_per_subject),
                    "percentile": compute_percentile_interval(rate.gar),
                }
                for method, (low, high) in intervals.items():
                    counts[method, subset, far] += low <= true_gars[subset, far] <= high
        counts.update(_count_findings(control, without_effect, with_effect, benchmark.old_mask))
    return counts


def run_real_trials(trial_count, use_cfp_as_old):
    """Count findings on benchmarks that are sampled from dlib's embeddings of LFW, and of CFP with `use_cfp_as_old`.

    The control is a random projection of the embeddings: a weaker model that has no advantage on any subject.
    """
    lfw_by_name = _load_dlib_embeddings("lfw")
    lfw = torch.stack(list(lfw_by_name.values()))
    cfp = torch.stack([rows for name, rows in _load_dlib_embeddings("cfp").items() if name not in lfw_by_name])
    mean_embedding = torch.cat([lfw, cfp]).mean(dim=(0, 1))
    old_mask = torch.arange(REAL_SUBJECT_COUNT) < REAL_OLD_COUNT
    pairing = Pairing.from_subjects(torch.arange(REAL_SUBJECT_COUNT).repeat_interleave(REAL_IMAGES_PER_SUBJECT))
    counts = Counter()
    for seed in range(trial_count):
        generator = torch.Generator().manual_seed(seed)
        embeddings = lfw[torch.randperm(len(lfw), generator=generator)[:REAL_SUBJECT_COUNT]]
        if use_cfp_as_old:
            embeddings[:REAL_OLD_COUNT] = cfp[torch.randperm(len(cfp), generator=generator)[:REAL_OLD_COUNT]]
        embeddings = normalize(embeddings - mean_embedding, dim=2)
        projected_embeddings = embeddings @ torch.randn(DLIB_EMBEDDING_SIZE, 16, generator=generator)
        weights = sample_subject_weights(REAL_SUBJECT_COUNT, REPLICATE_COUNT, seed)
        control, without_effect, with_effect = (
            EmbeddingScorer(rows.flatten(0, 1), pairing, weights)
            for rows in (projected_embeddings, embeddings, add_old_advantage(embeddings, old_mask))
        )
        counts.update(_count_findings(control, without_effect, with_effect, old_mask))
    return counts


def add_old_advantage(embeddings, old_mask):
    """Shrink each old subject's `embeddings`, of shape (subjects, images, dimensions), toward their mean."""
    centers = embeddings.mean(dim=1, keepdim=True)
    return torch.where(old_mask[:, None, None], centers + EFFECT_NOISE_FACTOR * (embeddings - centers), embeddings)


def _get_subset_masks(benchmark):
    return {"all": None, "old": benchmark.old_mask}


def _count_findings(control, without_effect, with_effect, old_mask):
    def compute_finding(scorer):
        scorers = {"before": scorer, "control": control}
        return compute_forgetting_contrasts(scorers, OVERALL_PROTOCOL, 0.01, old_mask, ~old_mask)["acquired"].finding

    null_finding = compute_finding(without_effect)
    effect_finding = compute_finding(with_effect)
    return {
        "false_finding": int(null_finding in ("positive", "negative")),
        "true_finding": int(effect_finding == "positive"),
        "declined": int("declined" in (null_finding, effect_finding)),
    }


@cache
def _load_dlib_embeddings(dataset_name):
    """Return each identity's embeddings, with shape (images, dimensions), by its name."""
    with np.load(DATA / "embeddings" / f"{dataset_name}_dlib.npz") as arrays:
        order = arrays["paths"].argsort()
        first_paths = arrays["paths"][order][::REAL_IMAGES_PER_SUBJECT]
        embeddings = torch.tensor(arrays["embeddings"][order]).float()
    names = [path.split("/")[0].replace("_", " ") for path in first_paths]
    return dict(zip(names, embeddings.view(-1, REAL_IMAGES_PER_SUBJECT, DLIB_EMBEDDING_SIZE), strict=True))
