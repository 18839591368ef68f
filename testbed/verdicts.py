"""Measure the coverage of every contrast's interval, and the error rates of its findings.

A population is many subjects' embeddings under several models, each with shape (subjects, images, dimensions). Each
trial samples a benchmark from it, and the true value of a contrast is its value on the whole population.
"""

from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import brentq
from torch import Tensor
from torch.nn.functional import normalize

import fgf
from fgf.inference.embed import Embedder
from fgf.metrics import changes
from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.forgetting import MAX_MATCHING_LEVEL, compute_forgetting_contrasts
from fgf.metrics.pairs import OVERALL_PROTOCOL, Pairing
from fgf.metrics.scorers import EmbeddingScorer
from testbed import DATA
from testbed.calibration import REPLICATE_COUNT, add_old_advantage
from testbed.gate import select_far

IMAGES_PER_SUBJECT = 5
MAX_DEGRADATION = 10
TRIAL_COUNT = 200
# The impostor pairs that are scored for a true value, and for each step of a root search.
TRUE_IMPOSTOR_COUNT = 5e7
SEARCH_IMPOSTOR_COUNT = 5e6
SUBJECTS_PER_BLOCK = 100

CONTRAST_NAMES = ("change", "miss", "false_accept", "gallery", "forgotten")
FINDING_NAMES = ("false_worse", "false_better", "false_forgotten", "false_negligible", "found")


class Population(NamedTuple):
    """The embeddings of one population under several models."""

    before: Tensor
    equivalent: Tensor  # From a different model that is as accurate as `before`.
    degrade: Callable[[float], Tensor]  # From an amount of degradation to a less accurate model's embeddings.


class PopulationScores:
    """One model's scores on a whole population. A large one is limited to about `impostor_count` impostor pairs."""

    def __init__(self, embeddings, impostor_count):
        self.unit_embeddings = normalize(embeddings, dim=2)
        self.genuine_scores = _compute_genuine_scores(self.unit_embeddings, self.unit_embeddings)
        if len(embeddings) <= 1000:
            subjects = torch.arange(len(embeddings)).repeat_interleave(IMAGES_PER_SUBJECT)
            rows = self.unit_embeddings.flatten(0, 1)
            scores = (rows @ rows.T)[subjects[:, None] < subjects]
        else:
            blocks = [block.flatten(0, 1) for block in self.unit_embeddings.split(SUBJECTS_PER_BLOCK)]
            block_pair_count = int(impostor_count / len(blocks[0]) ** 2)
            scores = torch.cat([(left @ right.T).flatten() for left, right in pairwise(blocks[: block_pair_count + 1])])
        self.impostor_scores = np.sort(scores.numpy())

    def compute_miss_rate(self, far):
        """Return the miss rate at the model's own threshold for `far`."""
        threshold = float(self.impostor_scores[-int(far * len(self.impostor_scores)) - 1])
        return self.compute_miss_rate_at(threshold)

    def compute_miss_rate_at(self, threshold):
        """Return the fraction of the genuine pairs that `threshold` rejects."""
        return float((self.genuine_scores <= threshold).double().mean())

    def compute_far_at(self, threshold):
        """Return the fraction of the impostor pairs that `threshold` accepts."""
        rejected_count = np.searchsorted(self.impostor_scores, np.float32(threshold), side="right")
        return 1 - rejected_count / len(self.impostor_scores)

    def compute_matched_gar(self, level, old_mask):
        """Return the GAR on the old subjects, at the threshold that gives GAR `level` on the others."""
        threshold = np.quantile(self.genuine_scores[~old_mask], 1 - level)
        return float((self.genuine_scores[old_mask] > threshold).double().mean())


def calibrate_contrasts(before, equivalent, degrade, subject_count, trial_count=TRIAL_COUNT):
    """Return the true GAR of `before`, and the fractions of the trials by name. The first arguments are a Population.

    For each of CONTRAST_NAMES, the fraction is the coverage of its interval, among the trials that did not decline it.
    For each of FINDING_NAMES, it is the frequency of that finding. A name that does not apply is absent.
    """
    far = _select_far(subject_count)
    old_mask = torch.arange(len(before)) % 2 == 0
    models = {
        "before": before,
        "equivalent": equivalent,
        "worse": _degrade_to_miss_ratio(before, degrade, far, 1.25),
        "advantaged": add_old_advantage(before, old_mask),
    }
    much_worse = _degrade_to_miss_ratio(before, degrade, far, 1.5)
    if much_worse is not None:
        models["much_worse"] = much_worse
    true_values = _TrueValues(models, far, old_mask)

    pairing = Pairing.from_subjects(torch.arange(subject_count).repeat_interleave(IMAGES_PER_SUBJECT))
    event_counts = Counter()
    trial_counts = Counter()
    for seed in range(trial_count):
        subjects = torch.randperm(len(old_mask), generator=torch.Generator().manual_seed(seed))[:subject_count]
        weights = sample_subject_weights(subject_count, REPLICATE_COUNT, seed)
        scorers = {
            name: EmbeddingScorer(embeddings[subjects].flatten(0, 1), pairing, weights)
            for name, embeddings in models.items()
        }
        for name, has_occurred in _run_trial(scorers, far, old_mask[subjects], true_values).items():
            event_counts[name] += has_occurred
            trial_counts[name] += 1
    return true_values.before_gar, {name: event_counts[name] / count for name, count in trial_counts.items()}


def simulate_population(gar, subject_count, population_size=20_000):
    """Return a population whose GAR is `gar`, at the FAR that a benchmark of `subject_count` subjects gets.

    Subjects and images vary in difficulty, and the models share most of their noise.
    """
    generator = torch.Generator().manual_seed(0)

    def sample_normal(*shape):
        return torch.randn(*shape, generator=generator)

    signal = normalize(sample_normal(population_size, 1, 64), dim=2)
    subject_log_difficulty = 0.15 * sample_normal(population_size, 1, 1)
    image_log_difficulty = 0.25 * sample_normal(population_size, IMAGES_PER_SUBJECT, 1)
    difficulty = (subject_log_difficulty + image_log_difficulty).exp() / 8
    shared_noise, *model_noises = sample_normal(4, population_size, IMAGES_PER_SUBJECT, 64)
    common_direction = normalize(sample_normal(1, 64))  # Added to every embedding, it raises the false accepts.

    def generate_embeddings(noise_scale, model_index):
        return signal + noise_scale * difficulty * (0.97 * shared_noise + 0.243 * model_noises[model_index])

    def compute_gar_error(noise_scale):
        scores = PopulationScores(generate_embeddings(noise_scale, 0), SEARCH_IMPOSTOR_COUNT)
        return 1 - scores.compute_miss_rate(_select_far(subject_count)) - gar

    noise_scale = brentq(compute_gar_error, 0.1, 4, xtol=1e-3)
    return Population(
        before=generate_embeddings(noise_scale, 0),
        equivalent=generate_embeddings(noise_scale, 1),
        degrade=lambda amount: generate_embeddings(noise_scale * (1 + amount), 2) + 0.15 * common_direction,
    )


def load_real_population(dataset_name, workspace):
    """Return EdgeFace's embeddings of a test dataset, degraded in the direction in which a fine-tune moved them.

    `workspace` holds EdgeFace's fine-tune on AR. The environment variable FGF_DETECTOR must be set.
    """
    faces = fgf.open_faces(DATA / dataset_name)
    faces = faces.take(faces.rank_within_identity(0) < IMAGES_PER_SUBJECT)
    faces = faces.take((np.bincount(faces.labels) == IMAGES_PER_SUBJECT)[faces.labels])
    embedder = Embedder(faces, workspace, torch.device("cpu"))

    def embed_with_stage(stage_name):
        model = fgf.load_model(next(workspace.glob(f"{stage_name}-*")))
        return embedder.embed(model, stage_name).view(-1, IMAGES_PER_SUBJECT, 512)

    initial = embed_with_stage("init")
    fine_tuned = embed_with_stage("finetune")
    first_noise, second_noise = 0.01 * torch.randn(2, *initial.shape, generator=torch.Generator().manual_seed(0))
    return Population(
        before=initial + first_noise,
        equivalent=initial + second_noise,
        degrade=lambda amount: initial + second_noise + amount * (fine_tuned - initial),
    )


class _TrueValues:
    """The population's value of each contrast in `_run_trial`."""

    def __init__(self, models, far, old_mask):
        self._before = PopulationScores(models["before"], TRUE_IMPOSTOR_COUNT)
        self._worse = PopulationScores(models["worse"], TRUE_IMPOSTOR_COUNT)
        self._gallery_scores = _compute_genuine_scores(self._worse.unit_embeddings, self._before.unit_embeddings)
        self._before_miss_rate = self._before.compute_miss_rate(far)
        self._worse_miss_rate = self._worse.compute_miss_rate(far)
        self.before_gar = 1 - self._before_miss_rate
        advantaged = PopulationScores(models["advantaged"], TRUE_IMPOSTOR_COUNT)
        level = min(1 - advantaged.compute_miss_rate(far), 1 - self._worse_miss_rate, MAX_MATCHING_LEVEL)
        advantaged_gar = advantaged.compute_matched_gar(level, old_mask)
        self._forgotten = advantaged_gar - self._worse.compute_matched_gar(level, old_mask)

    def compute_at(self, threshold):
        """Return the values by name, for the deployed `threshold`."""
        gallery_miss_rate = float((self._gallery_scores <= threshold).double().mean())
        return {
            "change": self._before_miss_rate - self._worse_miss_rate,
            "miss": self._worse_miss_rate / self._before_miss_rate,
            "false_accept": self._worse.compute_far_at(threshold) / max(self._before.compute_far_at(threshold), 1e-12),
            "gallery": gallery_miss_rate / max(self._before.compute_miss_rate_at(threshold), 1e-9),
            "forgotten": self._forgotten,
        }


def _run_trial(scorers, far, old_mask, true_values):
    """Return, by name, whether each contrast's interval covers its true value, and whether each finding was made."""
    protocol = OVERALL_PROTOCOL
    before = scorers["before"]
    worse = scorers["worse"]
    threshold = float(before.compute_rate(protocol, far).threshold[0])

    def compute_forgotten(earlier):
        roles = {"before": earlier, "after": worse}
        return compute_forgetting_contrasts(roles, protocol, far, old_mask, ~old_mask)["forgotten"]

    cross_model = changes.create_cross_model_scorer(worse, before)
    contrasts = {
        "change": changes.compute_gar_change(before, worse, protocol, far),
        "miss": changes.compute_miss_ratio(before, worse, protocol, far),
        "false_accept": changes.compute_false_accept_ratio(before, worse, protocol, threshold),
        "gallery": changes.compute_deployed_miss_ratio(before, cross_model, protocol, threshold),
        "forgotten": compute_forgotten(scorers["advantaged"]),
    }
    events = {}
    for name, true_value in true_values.compute_at(threshold).items():
        if not contrasts[name].decline_reason:
            low, high = contrasts[name].interval
            events[name] = low <= true_value <= high

    null_findings = {
        changes.compute_miss_ratio(before, scorers["equivalent"], protocol, far).finding,
        changes.compute_false_accept_ratio(before, scorers["equivalent"], protocol, threshold).finding,
    }
    events["false_worse"] = "worse" in null_findings
    events["false_better"] = "better" in null_findings
    events["false_forgotten"] = compute_forgotten(before).finding == "positive"
    events["false_negligible"] = contrasts["miss"].finding == "negligible"
    if "much_worse" in scorers:
        events["found"] = changes.compute_miss_ratio(before, scorers["much_worse"], protocol, far).finding == "worse"
    return events


def _select_far(subject_count):
    """Return the verdict's FAR for a benchmark of `subject_count` subjects."""
    return select_far(subject_count * (subject_count - 1) / 2 * IMAGES_PER_SUBJECT**2)


def _compute_genuine_scores(probes, gallery):
    """Return the cosines of each subject's ordered pairs of distinct images, with shape (subjects, pairs)."""
    return (probes @ gallery.mT)[:, ~torch.eye(IMAGES_PER_SUBJECT, dtype=torch.bool)]


def _degrade_to_miss_ratio(before, degrade, far, miss_ratio):
    """Return embeddings with `miss_ratio` times the true miss rate of `before`, or None if unreachable."""
    target_miss_rate = miss_ratio * PopulationScores(before, SEARCH_IMPOSTOR_COUNT).compute_miss_rate(far)

    def compute_miss_rate_error(amount):
        scores = PopulationScores(degrade(amount), SEARCH_IMPOSTOR_COUNT)
        return scores.compute_miss_rate(far) - target_miss_rate

    if target_miss_rate > 0.95 or compute_miss_rate_error(MAX_DEGRADATION) < 0:
        return None
    return degrade(brentq(compute_miss_rate_error, 0, MAX_DEGRADATION, xtol=2e-3))
