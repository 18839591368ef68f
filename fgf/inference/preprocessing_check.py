"""Detect wrong preprocessing with no knowledge of the model, by comparing it with the usual alternatives."""

from itertools import product
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fgf.data.cache import Arrays, load_or_build_arrays
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.inference.behavior import compute_behavior_key
from fgf.inference.embed import create_crops, embed_batches
from fgf.models.card import Preprocessing
from fgf.models.face_model import FaceModel
from fgf.models.optimization import optimize_for_inference
from fgf.utils.console import track_progress

MAX_IDENTITY_COUNT = 32
MIN_IDENTITY_COUNT = 12
MAX_IMAGES_PER_IDENTITY = 3
NORMALIZATIONS = [  # (mean, std)
    ((127.5,) * 3, (127.5,) * 3),
    ((0.0,) * 3, (255.0,) * 3),
    ((0.0,) * 3, (1.0,) * 3),
    ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    ((123.675, 116.28, 103.53), (1.0,) * 3),
]
# An alternative is clearly better if it exceeds all three limits.
MIN_SEPARATION = 2.0
MIN_SEPARATION_RATIO = 1.02
MIN_T_STATISTIC = 3.5  # Of a paired test over identities.


def check_preprocessing(model: FaceModel, name: str, faces: FaceSet, workspace: Path, device: torch.device) -> None:
    """Raise if another channel order or normalisation separates the identities in `faces` clearly better.

    The check is skipped if the preprocessing is trusted, or `faces` has too few identities. `name` names the model in
    the error. Results are cached in `workspace`.
    """
    if model.is_preprocessing_trusted:
        return
    sample = _sample_faces(faces)
    if sample is None:
        return
    candidates = _list_candidates(model.preprocessing)

    def compute_arrays() -> Arrays:
        return {"separations": _measure_candidates(model, candidates, sample, workspace, device)}

    key = (compute_behavior_key(model, workspace), sample.compute_content_digest(), NORMALIZATIONS)
    arrays = load_or_build_arrays(workspace, "preprocessing", key, compute_arrays, always=True)
    separations = np.nan_to_num(arrays["separations"])  # (candidates, identities)
    mean_separations = separations.mean(axis=1)
    best_index = int(mean_separations.argmax())
    current_separation = mean_separations[0]
    best_separation = mean_separations[best_index]
    gains = separations[best_index] - separations[0]
    is_significant = gains.mean() > MIN_T_STATISTIC * gains.std(ddof=1) / np.sqrt(len(gains))
    if is_significant and best_separation > max(MIN_SEPARATION_RATIO * current_separation, MIN_SEPARATION):
        options = _format_options(candidates[best_index])
        raise FgfError(
            f"{name} separates identities clearly better with other preprocessing: genuine scores are then "
            f"{best_separation:.1f} standard deviations above impostor scores, not {current_separation:.1f}.\n"
            f"Give it '{{path:FILE,preprocessing:{{{options}}}}}', or add check:false there if you are sure."
        )


def _sample_faces(faces: FaceSet) -> FaceSet | None:
    """Return a fixed sample of identities with at least two images each, or None if there are too few."""
    if faces.impersonator_mask.any():
        faces = faces.take(~faces.impersonator_mask)
    eligible_labels = np.flatnonzero(np.bincount(faces.labels) > 1)
    sampled_labels = np.random.default_rng(0).permutation(eligible_labels)[:MAX_IDENTITY_COUNT]
    if len(sampled_labels) < MIN_IDENTITY_COUNT:
        return None
    faces = faces.take(np.isin(faces.labels, sampled_labels))
    return faces.take(faces.rank_within_identity(0) < MAX_IMAGES_PER_IDENTITY)


def _list_candidates(current: Preprocessing) -> list[Preprocessing]:
    """Return `current`, followed by every other combination of a usual normalisation and a channel order."""
    candidates = [current]
    for (mean, std), bgr in product(NORMALIZATIONS, (current.bgr, not current.bgr)):
        candidate = current.model_copy(update={"mean": mean, "std": std, "bgr": bgr})
        if candidate != current:
            candidates.append(candidate)
    return candidates


def _measure_candidates(
    model: FaceModel, candidates: list[Preprocessing], faces: FaceSet, workspace: Path, device: torch.device
) -> np.ndarray:
    """Return each identity's separation under each candidate, as (candidates, identities)."""
    images = create_crops(faces, model.preprocessing, workspace).load(range(len(faces)), errors={})
    labels = torch.tensor(faces.labels)
    backbone = optimize_for_inference(model, device).backbone
    separations = []
    for candidate in track_progress("Checking the preprocessing", candidates):
        candidate_model = FaceModel(backbone, model.card.model_copy(update={"preprocessing": candidate})).to(device)
        embeddings = embed_batches(candidate_model.features, [images], device).cpu()
        separations.append(_compute_separations(embeddings, labels).numpy())
    return np.array(separations)


def _compute_separations(embeddings: Tensor, labels: Tensor) -> Tensor:
    """Return each identity's mean genuine score, as a z-score in the distribution of all impostor scores."""
    scores = embeddings.double() @ embeddings.double().T
    same_identity_mask = labels[:, None] == labels
    genuine_mask = same_identity_mask & ~torch.eye(len(labels), dtype=torch.bool)
    impostor_scores = scores[~same_identity_mask]
    mean_genuine_scores = scores.where(genuine_mask, 0).sum(dim=1) / genuine_mask.sum(dim=1)
    image_separations = (mean_genuine_scores - impostor_scores.mean()) / impostor_scores.std()
    return labels.bincount(image_separations) / labels.bincount()


def _format_options(preprocessing: Preprocessing) -> str:
    """Format the normalisation and channel order in Hydra's override syntax."""
    bgr = str(preprocessing.bgr).lower()
    return f"mean:{list(preprocessing.mean)},std:{list(preprocessing.std)},bgr:{bgr}".replace(" ", "")
