"""The cosine thresholds to deploy a model with, and the rule that selects the FAR of the recommended one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fgf.data.benchmark import Benchmark
from fgf.data.hashes import compute_image_hashes
from fgf.inference.embed import Embedder
from fgf.metrics.operating_points import DEFAULT_FAR, DEFAULT_FARS, MIN_FALSE_ACCEPTS, MIN_GAR, STRICTER_FARS
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.metrics.scorers import PairScorer
from fgf.models.face_model import FaceModel
from fgf.utils.system import select_device

CANDIDATE_FARS = (*DEFAULT_FARS, *STRICTER_FARS)


@dataclass(frozen=True)
class Thresholds:
    """A model's thresholds on one benchmark, for a system that embeds each image once."""

    by_far: dict[float, float]  # In descending order of FAR. It lacks a FAR that the benchmark is too small for.
    recommended_far: float
    # At the recommended FAR with each mirror image's embedding added, if the benchmark's protocol does that.
    with_flip: float | None = None


def select_verdict_far(benchmark: Benchmark, fars: Sequence[float], baselines: Sequence[PairScorer]) -> float:
    """Return the lowest of `fars` at which every baseline has MIN_FALSE_ACCEPTS false accepts and MIN_GAR.

    A FAR that the benchmark's protocol fixes takes precedence.
    """
    if benchmark.verdict_far:
        return benchmark.verdict_far
    for far in sorted(fars):
        rates = [baseline.compute_rate(OVERALL_PROTOCOL, far) for baseline in baselines]
        has_enough_false_accepts = all(rate.impostor_count * far >= MIN_FALSE_ACCEPTS for rate in rates)
        if rates and has_enough_false_accepts and all(rate.gar[0] >= MIN_GAR for rate in rates):
            return far
    return DEFAULT_FAR


def compute_thresholds(model: FaceModel, benchmark: Benchmark, workspace: Path, far: float | None) -> Thresholds | None:
    """Return the thresholds on the images of `benchmark` that `model` was not trained on, or None if there are none.

    `far` is the recommended FAR. None selects it by the verdict's rule, with `model` as the baseline.
    """
    if len(model.train_image_hashes):
        keep_mask = ~np.isin(compute_image_hashes(benchmark.faces, workspace), model.train_image_hashes)
        if not keep_mask.any():
            return None
        benchmark = benchmark if keep_mask.all() else benchmark.take(keep_mask)
    keep_norm = not benchmark.rows_are_images  # Templates are pooled from unnormalised embeddings.
    embedder = Embedder(benchmark.faces, workspace, select_device("auto"), keep_norm=keep_norm)
    scorer = benchmark.create_scorer(embedder.embed(model, "the export"))
    impostor_count = int(scorer.compute_impostor_weight(OVERALL_PROTOCOL)[0])
    supported_fars = [candidate for candidate in CANDIDATE_FARS if candidate * impostor_count >= MIN_FALSE_ACCEPTS]
    far = far or select_verdict_far(benchmark, supported_fars, [scorer])
    by_far = _compute_thresholds_by_far(scorer, sorted({DEFAULT_FAR, far, *supported_fars}, reverse=True))
    if not benchmark.flip:
        return Thresholds(by_far, far)
    embedder.flip = True
    flip_scorer = benchmark.create_scorer(embedder.embed(model, "the export and mirror images"))
    return Thresholds(by_far, far, _compute_thresholds_by_far(flip_scorer, [far]).get(far))


def _compute_thresholds_by_far(scorer: PairScorer, fars: list[float]) -> dict[float, float]:
    rates = scorer.compute_rates(OVERALL_PROTOCOL, fars)
    return {far: float(rate.threshold[0]) for far, rate in zip(fars, rates, strict=True) if not rate.empty_reason}
