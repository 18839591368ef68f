"""Match a benchmark's subjects to a training set, using the strongest available evidence."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.data.datasets.directory_layout import infer_identities
from fgf.data.datasets.factory import open_faces
from fgf.data.face_set import FaceSet
from fgf.data.folders import normalize_path
from fgf.data.names import Match, is_published_id
from fgf.data.parsing.npz import read_npz
from fgf.errors import FgfError
from fgf.inference.embed import Embedder
from fgf.metrics.cosine import validate_embeddings
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.models.card import TrainingSet
from fgf.models.face_model import FaceModel
from fgf.overlap.by_face import LabeledEmbeddings, match_faces
from fgf.overlap.identity_list import has_names, open_if_dataset, read_identity_names, read_mids, strip_id_prefixes
from fgf.overlap.matches import Matches, combine_matches
from fgf.overlap.subject_table import get_subject_table_matches, match_with_aliases
from fgf.utils.filesystem import require_existing_path
from fgf.utils.settings import Settings, UserPath

MAX_IMAGES_PER_IDENTITY = 5
MODEL_RANKING_FARS = [0.001, 0.01, 0.1]  # Models are ranked by their GAR at the first, with the others as tie-breakers.


class OverlapSource(Settings):
    """The user's evidence about one training set: the options under `overlap.NAME`."""

    names: UserPath | list[str] | None = None  # A list of names, or a file or dataset to read them from.
    dataset: UserPath | None = None  # The training set itself, or a list of the MIDs trained on.
    faces: UserPath | None = None  # A dataset or an .npz of embeddings, to match by face.
    model: str | None = None  # The model that compares faces. By default, the most accurate on the benchmark.


def match_lineage(benchmark: Benchmark, training_set: TrainingSet) -> Matches | None:
    """Match by what a model's lineage records of `training_set`, or return None if that is insufficient.

    In order of preference, this uses the benchmark's own record of its split, published IDs, and names.
    """
    subject_ids = benchmark.faces.ids
    matches_by_id = benchmark.members.get(training_set.fingerprint or "")
    if matches_by_id is None:
        trained_ids = strip_id_prefixes(training_set.ids or ())
        if _share_id_scheme(subject_ids, trained_ids):
            matches_by_id = {trained_id: Match(trained_id, "id", "accepted") for trained_id in trained_ids}
    if matches_by_id is not None:
        return {index: matches_by_id[key] for index, key in enumerate(subject_ids) if key in matches_by_id}
    if training_set.names is not None and has_names(training_set.names) and has_names(benchmark.subjects):
        return match_with_aliases(benchmark, training_set.names)
    return None


@dataclass(frozen=True)
class OverlapMatcher:
    """Matches the subjects of one benchmark to training sets.

    Attributes:
        benchmark: The benchmark whose subjects are matched.
        workspace: The directory that caches dataset indexes and embeddings.
        embeddings: Each model's embeddings of the benchmark's images. Only matching by face needs them.
        models: Those of the models that can embed a training set's images.
        device: Where `models` run.
    """

    benchmark: Benchmark
    workspace: Path
    embeddings: dict[str, Tensor] = field(default_factory=dict)
    models: dict[str, FaceModel] = field(default_factory=dict)
    device: torch.device = field(default_factory=torch.get_default_device)

    def match_training_set(self, training_set: TrainingSet, source: OverlapSource) -> Matches | None:
        """Return the subjects' matches in `training_set`, or None if neither it nor `source` has enough evidence."""
        dataset = open_if_dataset(source.dataset, self.workspace) if source.dataset else None
        name_matches = self._match_by_name(training_set, source, dataset)
        faces_path = source.faces
        if faces_path is None and name_matches is None and dataset:
            faces_path = source.dataset
        if faces_path is None:
            return name_matches
        if faces_path.suffix == ".npz":
            face_matches = self._match_npz_faces(faces_path, source.model)
        else:
            face_matches = self._match_dataset_faces(faces_path, source.model)
        return face_matches if name_matches is None else combine_matches(name_matches, face_matches)

    def _match_by_name(
        self, training_set: TrainingSet, source: OverlapSource, dataset: FaceSet | None
    ) -> Matches | None:
        """Match by `source.names`, else the lineage, else `dataset`, else the benchmark's subject table."""
        if isinstance(source.names, list):
            return self._match_name_list(list(dict.fromkeys(source.names)))
        if source.names:
            trained_ids = training_set.ids or self._read_trained_ids(source, dataset)
            return self._match_name_list(read_identity_names(source.names, self.workspace, trained_ids))
        lineage_matches = match_lineage(self.benchmark, training_set)
        if lineage_matches is not None:
            return lineage_matches
        if dataset:
            dataset_lineage = TrainingSet(set=training_set.set, ids=dataset.ids, names=dataset.identities)
            return match_lineage(self.benchmark, dataset_lineage)
        if training_set.ids is None:
            return get_subject_table_matches(self.benchmark, training_set.set)
        return None

    def _match_name_list(self, identity_names: list[str] | None) -> Matches | None:
        if identity_names is None or not self.benchmark.has_ids:
            return None
        if identity_names and has_names(identity_names) != has_names(self.benchmark.subjects):
            return None  # Anonymous IDs can be matched to anonymous IDs, but not to names.
        return match_with_aliases(self.benchmark, identity_names)

    def _read_trained_ids(self, source: OverlapSource, dataset: FaceSet | None) -> list[str] | None:
        """Return the IDs in `source.dataset`, which `dataset` is opened from, or else those in `source.faces`."""
        if dataset:
            return dataset.ids
        if source.dataset and source.dataset.is_file():
            return read_mids(source.dataset)
        if not source.faces:
            return None
        if source.faces.suffix == ".npz":
            _, identity_ids = _read_labeled_embeddings(source.faces)
            return identity_ids
        faces = open_if_dataset(source.faces, self.workspace)
        return faces.ids if faces else None

    def _match_dataset_faces(self, path: Path, requested_model: str | None) -> Matches:
        model_name = max(_select_models(list(self.models), requested_model, path), key=self._compute_ranking_gars)
        faces = open_faces(path, workspace=self.workspace)
        faces = faces.take(faces.rank_within_identity(0) < MAX_IMAGES_PER_IDENTITY)
        embeddings = Embedder(faces, self.workspace, self.device).embed(self.models[model_name], model_name)
        training = LabeledEmbeddings(embeddings, torch.tensor(faces.labels, dtype=torch.long), len(faces.ids))
        return match_faces(self._get_subject_embeddings(model_name), training, faces.identities)

    def _match_npz_faces(self, path: Path, requested_model: str | None) -> Matches:
        training, identity_names = _read_labeled_embeddings(path)
        embedding_size = training.embeddings.shape[1]
        compatible_models = [name for name, rows in self.embeddings.items() if rows.shape[1] == embedding_size]
        # An .npz does not record its model. Try each, because only that model's embeddings produce accepted matches.
        matches_by_model = [
            match_faces(self._get_subject_embeddings(model_name), training, identity_names)
            for model_name in _select_models(compatible_models, requested_model, path)
        ]
        return max(matches_by_model, key=_count_accepted_matches)

    def _compute_ranking_gars(self, model_name: str) -> list[float]:
        scorer = self.benchmark.create_scorer(self.embeddings[model_name])
        rates = scorer.compute_rates(OVERALL_PROTOCOL, MODEL_RANKING_FARS)
        return [float(rate.gar[0]) for rate in rates if not rate.empty_reason]

    def _get_subject_embeddings(self, model_name: str) -> LabeledEmbeddings:
        """Return the model's embeddings of the benchmark, without the impersonators."""
        faces = self.benchmark.faces
        keep_mask = torch.from_numpy(~faces.impersonator_mask)
        labels = torch.tensor(faces.labels, dtype=torch.long)
        return LabeledEmbeddings(self.embeddings[model_name][keep_mask], labels[keep_mask], len(faces.ids))


def _share_id_scheme(subject_ids: list[str], trained_ids: set[str]) -> bool:
    """Return whether all IDs are published IDs of one scheme, which their first letter identifies."""
    if not trained_ids or not all(map(is_published_id, [*trained_ids, *subject_ids])):
        return False
    return subject_ids[0][0] == min(trained_ids)[0]


def _select_models(usable_models: list[str], requested_model: str | None, faces_path: Path) -> list[str]:
    """Return `requested_model` as a list, or all of `usable_models` if it is None. Raise FgfError if none is usable."""
    selected_models = [name for name in usable_models if requested_model in (None, name)]
    if not selected_models:
        description = f"model named {requested_model}" if requested_model else "model"
        raise FgfError(
            f"No {description} can compare the benchmark with {faces_path}. A dataset needs a model file, and an .npz "
            "must come from one of the models under evaluation."
        )
    return selected_models


def _count_accepted_matches(matches: Matches) -> int:
    return sum(match.status == "accepted" for match in matches.values())


def _read_labeled_embeddings(path: Path) -> tuple[LabeledEmbeddings, list[str]]:
    """Return the embeddings in the .npz file `path`, labeled by their image paths, and the name of each label."""
    image_paths, embeddings = read_npz(require_existing_path(path))
    validate_embeddings(embeddings, str(path), image_paths)
    image_paths = list(map(normalize_path, image_paths))
    for image_path in image_paths:
        if "/" not in image_path:
            raise FgfError(f"The paths in {path} should look like person/image.jpg, got {image_path!r}.")
    identity_names, labels = np.unique(infer_identities(image_paths), return_inverse=True)
    return LabeledEmbeddings(embeddings, torch.from_numpy(labels), len(identity_names)), identity_names.tolist()
