"""The models under evaluation: one input class for each form in which a model can be given."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.data.parsing import score_files
from fgf.data.parsing.npz import convert_to_embeddings, find_embedding_rows, read_npz
from fgf.data.parsing.score_files import ScoreTable, read_scores
from fgf.errors import FgfError
from fgf.evaluation.score_benchmark import ScoreFileBenchmark
from fgf.inference.embed import Embedder
from fgf.metrics.cosine import validate_embeddings
from fgf.models.card import TrainingSet
from fgf.models.face_model import FaceModel
from fgf.models.io.load import ModelFileSettings
from fgf.utils.filesystem import compute_array_digest, compute_file_digest, require_existing_path
from fgf.utils.settings import validate_config

COMPRESSED_SUFFIXES = (".gz", ".tgz", ".bz2", ".xz")


@dataclass(frozen=True)
class Configuration:
    """What the seeds of a study's stage share."""

    name: str
    options: dict[str, Any]  # By dotted key, including `stage` and `strategy`.
    is_intermediate: bool  # Whether later stages of a sequence follow it.


@dataclass(eq=False)
class ModelInput(ABC):
    """A named model. Files are read on first use."""

    name: str
    configuration: Configuration | None = field(default=None, kw_only=True)  # Only a study's stage has one.

    @abstractmethod
    def compute_outputs(self, embedder: Embedder, benchmark: Benchmark, keep_mask: np.ndarray) -> Tensor:
        """Return the input of `benchmark.create_scorer`: (images, dimensions) embeddings, or (pairs,) scores.

        `keep_mask` has an entry for each image of the benchmark as the user gave it, and marks those that
        `benchmark` still has.
        """

    @abstractmethod
    def compute_fingerprint(self) -> str:
        """Return a digest of the weights, embeddings or scores, for the report."""

    def get_lineage(self) -> list[TrainingSet] | None:
        """Return the sets that the model was trained on, in order, or None if they are unknown."""
        return None


@dataclass(eq=False)
class ArrayInput(ModelInput):
    """Embeddings in memory: an array with a row for each image, or a mapping from benchmark names to such arrays."""

    embeddings: Any

    def compute_outputs(self, embedder: Embedder, benchmark: Benchmark, keep_mask: np.ndarray) -> Tensor:
        """Return the rows that `keep_mask` marks."""
        array = self.embeddings.get(benchmark.name) if isinstance(self.embeddings, Mapping) else self.embeddings
        embeddings = convert_to_embeddings(array, self.name)
        if len(embeddings) != len(keep_mask):
            raise FgfError(
                f"{self.name} has {len(embeddings):,} embeddings, but {benchmark.name} has {len(keep_mask):,} images."
            )
        if not keep_mask.all():
            embeddings = embeddings[keep_mask]
        validate_embeddings(embeddings, self.name, benchmark.paths)
        return embeddings

    def compute_fingerprint(self) -> str:
        """Return an empty string: arrays come only from the Python interface, which writes no report."""
        return ""


class NetworkInput(ModelInput):
    """The base of the inputs that fgf runs on the benchmark's images."""

    @abstractmethod
    def get_model(self) -> FaceModel:
        """Return the network."""

    def compute_outputs(self, embedder: Embedder, benchmark: Benchmark, keep_mask: np.ndarray) -> Tensor:
        """Embed the benchmark's images."""
        embeddings = embedder.embed(self.get_model(), self.name)
        validate_embeddings(embeddings, self.name, benchmark.paths)
        return embeddings

    def compute_fingerprint(self) -> str:
        """Return the model's digest."""
        return self.get_model().compute_digest()

    def get_lineage(self) -> list[TrainingSet] | None:
        """Return the lineage on the model's card."""
        return self.get_model().card.lineage


@dataclass(eq=False)
class FaceModelInput(NetworkInput):
    """A model in memory, from `load_model`, `wrap` or `finetune`."""

    model: FaceModel

    def get_model(self) -> FaceModel:
        """Return `model`."""
        return self.model


@dataclass(eq=False)
class FileInput(ModelInput):
    """The base of the inputs that are read from a file."""

    settings: ModelFileSettings

    def get_lineage(self) -> list[TrainingSet] | None:
        """Return the sets that the option `saw` names."""
        if self.settings.saw is None:
            return None
        return [TrainingSet(set=name) for name in self.settings.saw]


@dataclass(eq=False)
class WeightsFileInput(NetworkInput, FileInput):
    """A file of weights. `stage_directory` is set for a study's stage, and holds its training curves."""

    stage_directory: Path | None = None

    @cached_property
    def _model(self) -> FaceModel:
        return self.settings.load_model()

    def get_model(self) -> FaceModel:
        """Load the model on the first call. Its card has the lineage that the option `saw` gives."""
        return self._model


class NpzFileInput(FileInput):
    """An .npz file with the arrays `paths` and `embeddings`."""

    @property
    def path(self) -> Path:
        """The file's path, which must exist."""
        return require_existing_path(self.settings.path)

    @property
    def image_paths(self) -> list[str]:
        """The image path of each row of embeddings."""
        return self._arrays[0]

    @cached_property
    def _arrays(self) -> tuple[list[str], Tensor]:
        for option in ("preprocessing", "factory"):
            if value := getattr(self.settings, option):
                raise FgfError(f"{self.path} holds embeddings, so it takes no {option}, got {value}. Remove it.")
        return read_npz(self.path)

    def compute_outputs(self, embedder: Embedder, benchmark: Benchmark, keep_mask: np.ndarray) -> Tensor:
        """Return the embeddings of the benchmark's images, which are matched by path."""
        image_paths, embeddings = self._arrays
        if image_paths != benchmark.paths:
            embeddings = embeddings[find_embedding_rows(benchmark.paths, image_paths, self.path)]
        validate_embeddings(embeddings, str(self.path), benchmark.paths)
        return embeddings

    def compute_fingerprint(self) -> str:
        """Return the file's digest."""
        return compute_file_digest(self.path)


class ScoreFileInput(FileInput):
    """A file of pair scores, which defines its own benchmark."""

    @cached_property
    def table(self) -> ScoreTable:
        """The file's pairs and scores."""
        settings = self.settings
        impostor_path = require_existing_path(settings.impostor) if settings.impostor else None
        return read_scores(require_existing_path(settings.path), impostor_path, settings.column, settings.distance)

    def compute_outputs(self, embedder: Embedder, benchmark: Benchmark, keep_mask: np.ndarray) -> Tensor:
        """Return the scores in the order of the benchmark's pairs."""
        assert isinstance(benchmark, ScoreFileBenchmark)
        return benchmark.align_scores(self.table, self.name)

    def compute_fingerprint(self) -> str:
        """Return the digest of the scores."""
        return compute_array_digest(self.table.scores)


def create_model_input(source: Any, name: str = "") -> ModelInput:
    """Create the input for `source`: a path, a file's options, a FaceModel, or embeddings. No file is read."""
    if isinstance(source, FaceModel):
        return FaceModelInput(name, source)
    if callable(source):
        raise FgfError(
            f"A {type(source).__name__} does not say what input it takes. Give fgf.wrap(module, size=...) instead."
        )
    if isinstance(source, str | Path):
        source = ModelFileSettings(path=str(source))
    elif isinstance(source, dict) and ("path" in source or "impostor" in source):
        source = validate_config(ModelFileSettings, source)

    if not isinstance(source, ModelFileSettings):
        return ArrayInput(name, source)
    if source.path.lower().endswith(COMPRESSED_SUFFIXES):
        raise FgfError(f"{source.path} is compressed. Extract it, and give the score file or the weights inside it.")
    if _is_score_file(source):
        return ScoreFileInput(name, source)
    if source.path.lower().endswith(".npz"):
        return NpzFileInput(name, source)
    return WeightsFileInput(name, source)


def get_runnable_models(inputs: Sequence[ModelInput]) -> dict[str, FaceModel]:
    """Return the networks among `inputs`, by name."""
    return {
        model_input.name: model_input.get_model() for model_input in inputs if isinstance(model_input, NetworkInput)
    }


def _is_score_file(settings: ModelFileSettings) -> bool:
    if settings.impostor or settings.column or settings.distance is not None:
        return True
    path = Path(settings.path.lower())
    is_bob_file = path.name.startswith("scores-") and not path.suffix  # bob writes scores-dev and scores-eval.
    return is_bob_file or path.suffix in score_files.SUFFIXES
