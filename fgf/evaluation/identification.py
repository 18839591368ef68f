"""Every model's 1:N identification results on one benchmark."""

from functools import cached_property

import torch
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.metrics.changes import MIN_SUBJECTS
from fgf.metrics.contrasts import Contrast
from fgf.metrics.identification import Galleries, IdentificationScorer
from fgf.metrics.intervals import compute_effective_subject_count, sample_prior_errors
from fgf.metrics.scorers import EmbeddingScorer, PairScorer

MAX_RANK = 20
MAX_DEFAULT_SEARCH_SIZE = 10**8  # Probes times enrolled subjects. A larger search needs identify=true.
FPIRS = (0.1, 0.01, 0.001)  # The fractions of non-mated probes that exceed the threshold.
RANK = "rank"
FNIR = "fnir"

type Measure = tuple[str, float]  # (RANK, k) or (FNIR, FPIR)

RANK_ONE: Measure = (RANK, 1)


class Identification:
    """Searches each model's probes in the gallery of the same or another model, and caches the results."""

    def __init__(self, galleries: Galleries, scorers: dict[str, PairScorer]) -> None:
        self.galleries = galleries
        self._scorers = scorers
        self._measures: dict[tuple[str, str], dict[Measure, Tensor]] = {}

    @cached_property
    def probes_per_subject(self) -> Tensor:
        """The number of mated probes of each subject."""
        row_subjects = next(iter(self._scorers.values())).pairing.subjects.cpu()
        probe_subjects = row_subjects[self.galleries.probes]
        is_mated = torch.isin(probe_subjects, row_subjects[self.galleries.enrolled])
        return probe_subjects[is_mated].bincount()

    @property
    def probe_count(self) -> int:
        """The number of mated probes."""
        return int(self.probes_per_subject.sum())

    @property
    def enrolled_count(self) -> int:
        """The number of gallery entries among which a mate is ranked: the larger gallery's, if they are separate."""
        galleries = self.galleries
        return (
            max(len(galleries.first), len(galleries.second)) if galleries.ranks_separately else len(galleries.enrolled)
        )

    def compute_measures(self, probe_model: str, gallery_model: str) -> dict[Measure, Tensor]:
        """Return the bootstrap samples of each measure; none if the two models' embeddings differ in size."""
        key = probe_model, gallery_model
        if key not in self._measures:
            self._measures[key] = self._run_search(self._scorers[probe_model], self._scorers[gallery_model])
        return self._measures[key]

    def compute_change(self, before: str, after: str, measure: Measure, use_old_gallery: bool) -> Contrast | None:
        """Return the measure of the model `after` minus that of `before`.

        With `use_old_gallery`, both search the gallery of `before`. The result is then None if their embeddings
        differ in size.
        """
        measures_after = self.compute_measures(after, before if use_old_gallery else after)
        if not measures_after:
            return None
        difference = measures_after[measure] - self.compute_measures(before, before)[measure]
        prior_after, prior_before = sample_prior_errors(difference, 1 / self.probe_count)
        subject_count = compute_effective_subject_count(self.probes_per_subject)
        return Contrast(difference + prior_after - prior_before, subject_count)

    def _run_search(self, probes: PairScorer, gallery: PairScorer) -> dict[Measure, Tensor]:
        assert isinstance(probes, EmbeddingScorer) and isinstance(gallery, EmbeddingScorer)
        if probes.embeddings.shape != gallery.embeddings.shape:
            return {}
        scorer = IdentificationScorer(
            probes.embeddings.cpu(),
            gallery.embeddings.cpu(),
            self.galleries,
            probes.pairing.subjects.cpu(),
            probes.weights.cpu(),
        )
        measures: dict[Measure, Tensor] = {}
        for rank in range(1, min(MAX_RANK, self.enrolled_count) + 1):
            measures[RANK, rank] = scorer.compute_rank_rate(rank)
        for fpir in FPIRS:
            if (tpir := scorer.compute_tpir(fpir)) is not None:
                measures[FNIR, fpir] = 1 - tpir
        return measures


def select_galleries(benchmark: Benchmark, identify: bool | None) -> tuple[Galleries | None, list[str]]:
    """Return the galleries to search, or None to skip identification, and a note on any unexpected skip.

    `identify` is the user's option; None enables identification unless the search is large.
    """
    if identify is False:
        return None, []
    galleries = benchmark.galleries
    if not galleries or len(galleries.enrolled) < MIN_SUBJECTS or not len(galleries.probes):
        return None, ["Identification is left out: it needs several people, each known by name."] if identify else []
    if not identify and len(galleries.probes) * len(galleries.enrolled) > MAX_DEFAULT_SEARCH_SIZE:
        return None, ["Identification is left out, because it takes long at this size. identify=true adds it."]
    return galleries, []
