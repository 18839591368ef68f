"""Notes on what an evaluation omitted or could not determine."""

from collections.abc import Iterator, Mapping

import pandas as pd
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.data.conditions import Conditions
from fgf.evaluation.scores import BenchmarkScores
from fgf.metrics.curves import RocCurve
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.overlap.lineage import Lineages
from fgf.overlap.matcher import OverlapSource
from fgf.overlap.membership import Membership
from fgf.utils.formatting import format_list

MIN_MATCHED_FRACTION = 0.02  # A name list that matches fewer of the subjects is probably the wrong list.
PLACEHOLDER_SETS = ("old", "new")
CHANCE_LEVEL_EER = 0.4
NORM_SAMPLE_SIZE = 1000
NORM_TOLERANCE = 1e-3


def generate_image_notes(excluded_count: int, duplicates: pd.DataFrame, detections: pd.DataFrame) -> Iterator[str]:
    """Yield notes on the `excluded_count` training images, on duplicates and on face detection problems."""
    if excluded_count:
        yield f"{excluded_count:,} photographs are left out, because a model was trained on them."
    if len(duplicates):
        yield f"{len(duplicates):,} photographs are in the benchmark under two people; duplicates.csv lists them."
    problem_counts = detections.problem.value_counts()
    if count := problem_counts.get("no face"):
        yield f"No face was detected in {count:,} photographs, so their middle was used; see detections.csv."
    if count := problem_counts.get("several faces"):
        yield f"{count:,} photographs have several faces of like size. The most central was used; see detections.csv."
    if count := problem_counts.get("rotated"):
        yield f"{count:,} rotated photographs have no EXIF orientation, and were turned upright; see detections.csv."


def generate_chance_level_notes(scores: BenchmarkScores) -> Iterator[str]:
    """Yield a note on the models that can hardly tell genuine pairs from impostor pairs."""
    names = [name for name, curves in scores.roc_curves.items() if _is_near_chance(curves.get(OVERALL_PROTOCOL))]
    if names:
        yield (
            f"The EER of {format_list(names)} is above {CHANCE_LEVEL_EER:.0%}, which is near chance. Check that the "
            "labels are identities, and not attributes or batches; that the model is a trained face model with the "
            "right preprocessing; and that the rows of any embeddings or scores are in the labels' order."
        )


def _is_near_chance(curve: RocCurve | None) -> bool:
    return curve is not None and curve.eer > CHANCE_LEVEL_EER


def generate_norm_notes(benchmark: Benchmark, outputs: Mapping[str, Tensor]) -> Iterator[str]:
    """Yield a note for each model whose embeddings are normalized, if the benchmark pools them into templates."""
    if benchmark.rows_are_images:
        return
    for name, output in outputs.items():
        if output.ndim != 2:  # The scores of a score file.
            continue
        norms = output[:NORM_SAMPLE_SIZE].norm(dim=1)
        if ((norms - 1).abs() < NORM_TOLERANCE).all():
            yield f"The embeddings of {name} all have length 1. Templates pool better from embeddings as they come."


def generate_overlap_notes(
    lineages: Lineages, membership: Membership, required_sets: list[str], sources: Mapping[str, OverlapSource]
) -> Iterator[str]:
    """Yield notes on sets with unknown members, on name lists with few matches, and on matches under review.

    `required_sets` are the labels that the comparison needs, whether or not `lineages` has them.
    """
    for label in dict.fromkeys([*lineages.training_sets, *required_sets]):
        set_name = lineages.training_sets[label].set if label in lineages.training_sets else label
        if label not in membership.matches:
            # "old" and "new" are placeholders for sets that nobody named. They matter once the user asks about overlap.
            if set_name not in PLACEHOLDER_SETS or sources:
                yield _format_unknown_set_note(label, set_name)
        elif set_name in sources and sources[set_name].names:
            match_count = int(membership.get_accepted_mask([label]).sum())
            if match_count < max(MIN_MATCHED_FRACTION * membership.subject_count, 1):
                yield (
                    f"The names given for the set {label!r} match almost nobody ({match_count} of "
                    f"{membership.subject_count:,} subjects), so the rest count as unseen. Is it the right list?"
                )
    if review_count := int(membership.get_review_mask(list(membership.matches)).sum()):
        yield (
            f"Subjects in no group because their match is under review: {review_count}. To settle them, copy "
            "overlap.csv, set their status to accepted or rejected, and add decisions=FILE."
        )


def generate_unlabeled_image_notes(conditions: Conditions) -> Iterator[str]:
    """Yield a note for each attribute of the user's group table that some images have no label for."""
    for attribute, labels in conditions.items():
        if unlabeled_count := int((labels == "").sum()):
            yield f"{unlabeled_count:,} of {len(labels):,} photographs have no {attribute}, and count in no group."


def generate_empty_cell_notes(benchmark: Benchmark, rates: pd.DataFrame) -> Iterator[str]:
    """Yield a note for each distinct `empty_reason` in `rates`, with the protocols and subsets that it applies to."""
    for reason, rows in rates.dropna(subset="empty_reason").groupby("empty_reason", sort=False):
        locations = []
        for protocol, subsets in rows.groupby("protocol").subset.unique().items():
            prefix = f"protocol {protocol}: " if len(benchmark.protocols) > 1 else ""
            locations.append(prefix + ", ".join(subsets))
        yield f"Cells with {reason} are empty ({'; '.join(locations)})."


def _format_unknown_set_note(label: str, set_name: str) -> str:
    note = (
        f"Who is in the set {label!r} is unknown, so what depends on it is left out. To supply it, add "
        f"overlap.{set_name}.names=FILE (a name list) or overlap.{set_name}.faces=PATH (the set, or its .npz)."
    )
    if set_name == "msceleb":
        note += (
            " Top1M_MidList.Name.tsv also needs overlap.msceleb.dataset=PATH (the TSV, its folders or a clean list)."
        )
    return note
