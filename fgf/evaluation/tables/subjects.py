"""subjects.csv, overlap.csv and duplicates.csv: the tables that name subjects or images."""

from pathlib import Path

import pandas as pd
import torch
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.data.duplicates import compute_thumbnails, find_cross_identity_duplicates
from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.scores import BenchmarkScores
from fgf.metrics.pairs import GENUINE_PAIR_TYPES, OVERALL_PROTOCOL
from fgf.metrics.scorers import PairScorer
from fgf.overlap.membership import Membership


def build_subjects_table(comparisons: list[BenchmarkComparison]) -> pd.DataFrame:
    """Build each subject's GAR before and after at the verdict FAR, sorted by the number of genuine pairs lost."""
    rows = []
    for comparison in comparisons:
        scores = comparison.scores
        seeds = [roles.names_by_role for roles in comparison.spec.seeds if roles.is_fine_tune]
        if not seeds or not scores.benchmark.has_subjects or not comparison.has_estimate("change_all"):
            continue
        pair_counts = _count_accepted_pairs(scores.scorers[seeds[0]["before"]], -torch.inf)
        gars_before = _average_accepted_pairs(scores, [names["before"] for names in seeds]) / pair_counts
        gars_after = _average_accepted_pairs(scores, [names["after"] for names in seeds]) / pair_counts
        pairs_gained = (gars_after - gars_before) * pair_counts
        for index in pairs_gained.argsort(stable=True).tolist():
            subject = scores.benchmark.subjects[index]
            group = next((name for name, mask in comparison.subject_groups.masks.items() if mask[index]), "none")
            pair_count = int(pair_counts[index])
            rows.append(
                (comparison.name, subject, group, pair_count, float(gars_before[index]), float(gars_after[index]))
            )
    table = pd.DataFrame(rows, columns=["model", "subject", "group", "genuine", "gar_before", "gar_after"])
    return table.assign(change=table.gar_after - table.gar_before).dropna(subset="change")


def build_overlap_table(benchmark: Benchmark, membership: Membership) -> pd.DataFrame:
    """Build a row for each match between a subject and a training set."""
    rows = []
    for label, matches in membership.matches.items():
        for subject_index, match in sorted(matches.items()):
            rows.append((benchmark.subjects[subject_index], label, match.match, match.how, match.status))
    return pd.DataFrame(rows, columns=["subject", "set", "match", "how", "status"])


def build_duplicates_table(benchmark: Benchmark, workspace: Path, can_read_images: bool) -> pd.DataFrame:
    """Build a row for each image that the benchmark has under two subjects; none unless `can_read_images`."""
    rows = []
    if can_read_images and benchmark.rows_are_images:
        thumbnails = compute_thumbnails(benchmark.faces, workspace)
        for first_index, second_index in find_cross_identity_duplicates(thumbnails, benchmark.faces.labels):
            rows.append((benchmark.paths[first_index], benchmark.paths[second_index]))
    return pd.DataFrame(rows, columns=["path", "same_as"])


def _average_accepted_pairs(scores: BenchmarkScores, model_names: list[str]) -> Tensor:
    """Return each subject's number of accepted genuine pairs, averaged over the models at their own thresholds."""
    counts = [_count_accepted_pairs(scores.scorers[name], scores.get_threshold(name)) for name in model_names]
    return torch.stack(counts).mean(dim=0)


def _count_accepted_pairs(scorer: PairScorer, threshold: float) -> Tensor:
    """Return each subject's number of genuine pairs that score above `threshold`."""
    genuine = scorer.select_listed_pairs(GENUINE_PAIR_TYPES[OVERALL_PROTOCOL])
    is_accepted = (genuine.scores > threshold).double()
    pair_subjects = scorer.pairing.subjects[genuine.pairs[:, 0]]
    return pair_subjects.bincount(is_accepted, len(scorer.all_subjects_mask)).cpu()
