"""Benchmarks: a face set, and the pairs of its images to compare.

Each module of this package is a benchmark format, and defines:

- `OPTIONS`: the fields of `BenchmarkSettings` that it accepts, in addition to `kind` and `root`.
- `recognises(settings, paths)`: whether `kind="auto"` selects it.
- `read(settings, paths, workspace)`: opens the benchmark.

`paths` are the image paths in a file of embeddings. They define the benchmark if its images are not available.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, Self

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgf.data.conditions import Conditions, get_subdirectory_conditions
from fgf.data.face_set import FaceSet
from fgf.data.names import Match
from fgf.errors import FgfError
from fgf.metrics.identification import Galleries
from fgf.metrics.pairs import OVERALL_PROTOCOL, Pairing
from fgf.metrics.scorers import EmbeddingScorer, PairScorer
from fgf.utils.filesystem import compute_array_digest, compute_digest, require_existing_path
from fgf.utils.plugins import import_submodules
from fgf.utils.settings import Settings, UserPath

MAX_IMAGES = 500_000
MAX_IMAGES_FOR_ALL_PAIRS = 200_000


class BenchmarkSettings(Settings):
    """The options of `benchmark` and `benchmarks.NAME`.

    Attributes:
        kind: The name of a module of this package, or "auto" to detect the format.
        root: The benchmark's directory or file.
        pairs: A list of pairs.
        split: The split to use, if the dataset has several.
        boxes: False states that the images are already cropped to the face.
        mask: Whether to check DFW's protocols against its mask matrix.
        aligned: True states that the images are already aligned.
        subfolders: True states that the top-level directories are the subjects.
        grouped: True states that the paths are GROUP/SUBJECT/IMAGE.
    """

    kind: str = "auto"
    root: UserPath | None = None
    pairs: UserPath | None = None
    split: Literal["test", "train"] = "test"
    boxes: bool = True
    mask: bool = True
    aligned: bool = False
    subfolders: bool = False
    grouped: bool = False


@dataclass(frozen=True, kw_only=True)
class Benchmark:
    """A verification benchmark over all pairs of `faces`. Subclasses define other protocols.

    A pair compares two *rows*. A row is an image, unless `rows_are_images` is false.

    Attributes:
        protocols: Protocol number, as in DFW -> its name, which is empty if there is only one protocol.
        flip: Whether the protocol adds the embedding of each image's mirror image.
        rows_are_images: False if pairs compare templates, or are precomputed scores.
        verdict_far: The FAR of the verdict, if the protocol fixes one.
        scorer_class: The class that `create_scorer` instantiates.
        has_images: False if only the images' paths are known.
        has_ids: Whether the subjects' ids are meaningful outside this benchmark.
        has_subjects: False if the subjects are placeholders, because the real ones are unknown.
        synthetic: Whether the faces are generated.
        is_simulated: Whether fgf drew occlusions on the faces. Such a benchmark is shown, but decides nothing.
        notes: Caveats for the report.
        members: For a held-out benchmark, training set fingerprint -> id of each subject in that set -> its match.
    """

    protocols: ClassVar[dict[int, str]] = {OVERALL_PROTOCOL: ""}
    flip: ClassVar[bool] = False
    rows_are_images: ClassVar[bool] = True
    verdict_far: ClassVar[float | None] = None
    scorer_class: ClassVar[type[PairScorer]] = EmbeddingScorer

    name: str
    faces: FaceSet
    has_images: bool = True
    has_ids: bool = True
    has_subjects: bool = True
    synthetic: bool = False
    is_simulated: bool = False
    notes: tuple[str, ...] = ()
    members: dict[str, dict[str, Match]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        _check_image_count(self.faces, MAX_IMAGES)

    @property
    def subjects(self) -> list[str]:
        """The name of each subject."""
        return self.faces.identities

    @property
    def has_fixed_pairs(self) -> bool:
        """Whether a protocol defines the pairs, so that they do not follow from the labels alone."""
        return type(self).pairing is not Benchmark.pairing

    @property
    def subject_table(self) -> Mapping[str, Mapping[str, str]]:
        """Normalized subject name -> its aliases and its names in published sets, if fgf ships such a table."""
        return {}

    @cached_property
    def paths(self) -> list[str]:
        """The relative path of each image."""
        return self.faces.get_paths()

    @cached_property
    def digest(self) -> str:
        """A hash of the images, labels and pairs."""
        content = self.faces.compute_content_digest() if self.has_images else self.paths
        pairing_digest = compute_array_digest(self.pairing.subjects.numpy(), self.pairing.listed_pairs.numpy())
        return compute_digest(content, pairing_digest)

    @cached_property
    def pairing(self) -> Pairing:
        """The pairs of rows to compare."""
        _check_image_count(self.faces, MAX_IMAGES_FOR_ALL_PAIRS)
        return Pairing.from_subjects(torch.tensor(self.faces.labels, dtype=torch.long))

    @cached_property
    def galleries(self) -> Galleries | None:
        """The gallery and probe rows for identification, or None if two subjects may be the same identity."""
        if not self.has_ids:
            return None
        indices = np.flatnonzero(~self.faces.impersonator_mask)
        indices_by_role = indices[np.argsort(self.faces.get_detail("roles")[indices], kind="stable")]
        subjects = torch.tensor(self.faces.labels, dtype=torch.long)
        return Galleries.from_first_images(subjects, torch.from_numpy(indices_by_role))

    @cached_property
    def conditions(self) -> Conditions:
        """The labels that the benchmark itself gives to each row, by attribute."""
        return get_subdirectory_conditions(self.paths, self.faces.labels)

    def create_scorer(
        self, embeddings: Tensor | Sequence[Tensor], weights: Tensor | None = None, device: torch.device | None = None
    ) -> PairScorer:
        """Create the scorer of this benchmark's pairs, pooling images into templates where the protocol does.

        Args:
            embeddings: (images, dimensions), one row for each image. A sequence of such tensors is an ensemble, whose
                score is the mean of its members' cosines.
            weights: The subjects' bootstrap weights. None gives point estimates only.
            device: Where to score. None is the device of `embeddings`.
        """
        if isinstance(embeddings, Tensor):
            rows = self.pool_embeddings(embeddings)
        else:
            # The cosine of concatenated unit vectors is the mean of their cosines.
            rows = torch.cat([normalize(self.pool_embeddings(member).float()) for member in embeddings], dim=1)
        return self.scorer_class(rows.to(device), self.pairing, weights)

    def pool_embeddings(self, embeddings: Tensor) -> Tensor:
        """Convert one embedding for each image to one for each row. `create_scorer` calls this hook."""
        return embeddings

    def take(self, keep_mask: np.ndarray) -> Self:
        """Return the benchmark with only the images that the boolean `keep_mask` selects."""
        return replace(self, faces=self.faces.take(keep_mask))

    def compute_protocol_metrics(self, listed_scores: Tensor) -> dict[str, float]:
        """Return the protocol's own metrics, such as ten-fold accuracy, from the scores of `pairing.listed_pairs`."""
        return {}

    def open_training_split(self) -> FaceSet:
        """Open the training split that is published with the benchmark, or raise FgfError if it has none."""
        raise FgfError(f"{self.name} has no training split. Use benchmark=dfw, with its root.")


def find_suite_members(settings: BenchmarkSettings) -> dict[str, BenchmarkSettings]:
    """Return file stem -> settings for each .bin file in the directory `settings.root`, or {} if it is no suite."""
    if settings.kind not in ("auto", "bin") or settings.pairs or not (settings.root and settings.root.is_dir()):
        return {}
    return {file.stem: settings.model_copy(update={"root": file}) for file in sorted(settings.root.glob("[!.]*.bin"))}


def expand_suites(sources: Mapping[str, Any]) -> dict[str, Any]:
    """Replace each suite in `sources` with its members, named NAME-STEM. Other values are unchanged."""
    expanded: dict[str, Any] = {}
    for name, source in sources.items():
        members = find_suite_members(source) if isinstance(source, BenchmarkSettings) else {}
        if members:
            expanded |= {f"{name}-{stem}": settings for stem, settings in members.items()}
        else:
            expanded[name] = source
    return expanded


def open_benchmark(settings: BenchmarkSettings, workspace: Path, paths: Sequence[str] = ()) -> Benchmark:
    """Open the benchmark that `settings` describe. `paths`, from a file of embeddings, replace missing images."""
    formats = import_submodules(__name__)
    if settings.root:
        require_existing_path(settings.root)
    kind = settings.kind
    if kind == "auto":
        kind = next((name for name, module in formats.items() if module.recognises(settings, paths)), "folder")
    if kind not in formats:
        raise FgfError(f"There is no benchmark of the kind {kind!r}. The kinds are {', '.join(formats)}.")
    unused_options = settings.model_dump(exclude_defaults=True, exclude={"kind", "root", *formats[kind].OPTIONS})
    if unused_options:
        option, value = next(iter(unused_options.items()))
        raise FgfError(f"A benchmark of the kind {kind} has no use for the option {option}={value}. Remove it.")
    return formats[kind].read(settings, paths, workspace)


def _check_image_count(faces: FaceSet, max_images: int) -> None:
    if len(faces) > max_images:
        raise FgfError(f"{faces.source} has {len(faces):,} images; a benchmark of its kind may have {max_images:,}.")
