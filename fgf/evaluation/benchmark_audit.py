"""The label audit of a benchmark, and how much its findings change the result."""

from dataclasses import dataclass, replace

import numpy as np
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.data.label_decisions import LabelDecisions
from fgf.evaluation.label_issues import LabelIssues, describe_issues, find_label_issues
from fgf.evaluation.scores import BenchmarkScores
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.utils.formatting import format_far_exponent, format_list, format_rate


@dataclass(frozen=True, eq=False)
class BenchmarkAudit:
    """A benchmark's findings, and each compared model's miss rate at `far`, with and without their images."""

    issues: LabelIssues
    far: float
    miss_rates: dict[str, tuple[float, float]]

    @property
    def note(self) -> str:
        """The findings and their effect in two sentences, which name no subject."""
        changes = [
            f"from {format_rate(rate)} to {format_rate(clean_rate)} for {name}"
            for name, (rate, clean_rate) in self.miss_rates.items()
        ]
        effect = (
            f" Without the images concerned, misses at FAR {format_far_exponent(self.far)} go {format_list(changes)}."
        )
        return f"{describe_issues(self.issues.table)}; see label_issues.csv.{effect if changes else ''}"


def audit_benchmark(
    scores: BenchmarkScores, embeddings: dict[str, Tensor], decisions: LabelDecisions
) -> BenchmarkAudit | None:
    """Audit with the first of the models in `embeddings`. Return None if there is no finding, or no label to audit."""
    benchmark = scores.benchmark
    if not (benchmark.rows_are_images and benchmark.has_ids and benchmark.has_subjects) or benchmark.is_simulated:
        return None
    issues = find_label_issues(benchmark.faces, next(iter(embeddings.values())), "benchmark", decisions)
    if issues.table.empty:
        return None
    keep_mask = ~issues.suspect_mask
    clean_benchmark = benchmark.take(keep_mask)
    miss_rates = {}
    for name, model_embeddings in embeddings.items():
        scorer = scores.scorers[name]
        clean_scorer = clean_benchmark.create_scorer(model_embeddings[keep_mask], device=scorer.weights.device)
        rate, clean_rate = (one.compute_rate(OVERALL_PROTOCOL, scores.verdict_far) for one in (scorer, clean_scorer))
        if not rate.empty_reason and not clean_rate.empty_reason:
            miss_rates[name] = (1 - float(rate.gar[0]), 1 - float(clean_rate.gar[0]))
    return BenchmarkAudit(issues, scores.verdict_far, miss_rates)


def apply_label_decisions(benchmark: Benchmark, decisions: LabelDecisions) -> tuple[Benchmark, np.ndarray]:
    """Return `benchmark` with the accepted labels, and a mask of the images to keep.

    Where a protocol fixes the pairs, an image cannot change its subject, and is left out.
    """
    faces = benchmark.faces
    if not benchmark.rows_are_images:
        return benchmark, np.ones(len(faces), bool)
    relabeled_faces, keep_mask = decisions.relabel(faces)
    if relabeled_faces is faces:
        return benchmark, keep_mask
    if benchmark.has_fixed_pairs:
        is_unchanged = np.array(faces.ids)[faces.labels] == np.array(relabeled_faces.ids)[relabeled_faces.labels]
        return benchmark, keep_mask & is_unchanged
    return replace(benchmark, faces=relabeled_faces), keep_mask
