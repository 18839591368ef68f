"""The checks that an evaluation runs before it embeds any image."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from fgf.data.benchmark import Benchmark
from fgf.data.hashes import compute_image_hashes
from fgf.errors import FgfError, format_suggestion
from fgf.evaluation.inputs import ModelInput, ScoreFileInput, get_runnable_models
from fgf.evaluation.settings import EvaluationSettings
from fgf.evaluation.spec import ComparisonSpec
from fgf.models.face_model import FaceModel
from fgf.overlap.matcher import OverlapSource
from fgf.utils.filesystem import require_existing_path


def validate_evaluation(
    benchmarks: dict[str, Benchmark],
    inputs: list[ModelInput],
    specs: list[ComparisonSpec],
    settings: EvaluationSettings,
) -> None:
    """Raise FgfError if `settings` conflict with the models or the benchmarks."""
    _validate_names([model_input.name for model_input in inputs], settings)
    has_fine_tune = any(seed.is_fine_tune for spec in specs for seed in spec.seeds)
    if settings.threshold is not None and not has_fine_tune:
        raise FgfError(
            f"threshold={settings.threshold:g} is the one deployed with the old model, so it needs before and after."
        )
    if any(isinstance(model_input, ScoreFileInput) for model_input in inputs):
        _validate_score_file_settings(settings)
    elif settings.threshold is not None and abs(settings.threshold) > 1:
        raise FgfError(f"threshold={settings.threshold:g} is not valid. It is a cosine, from -1 to 1.")
    for set_name, source in settings.overlap.items():
        _validate_overlap_source(set_name, source)

    runnable_models = get_runnable_models(inputs)
    has_images = all(benchmark.has_images for benchmark in benchmarks.values())
    for model_input in inputs:
        is_runnable = model_input.name in runnable_models
        if is_runnable and not has_images:
            raise FgfError(f"{model_input.name} needs the benchmark's images. Add benchmark.root=DIR.")
        if settings.flip and not is_runnable:
            raise FgfError(f"flip=true needs a model to run, but {model_input.name} is only embeddings.")


def find_training_images(benchmark: Benchmark, models: Mapping[str, FaceModel], workspace: Path) -> np.ndarray:
    """Return a mask of the benchmark's images that any of `models` is known to have been trained on.

    Raises FgfError if that is every image.
    """
    faces = benchmark.faces
    training_mask = np.zeros(len(faces), bool)
    has_hashes = any(len(model.train_image_hashes) for model in models.values())
    image_hashes = compute_image_hashes(faces, workspace) if has_hashes else np.zeros(len(faces), np.int64)
    for name, model in models.items():
        training_mask |= np.isin(image_hashes, model.train_image_hashes)
        # A model may have no image hashes, but its lineage identifies each whole training set by its fingerprint.
        is_training_set = any(
            training_set.images == len(faces) and training_set.fingerprint == faces.fingerprint
            for training_set in model.card.lineage or ()
        )
        if training_mask.all() or is_training_set:
            raise FgfError(f"{name} was trained on the photographs in {faces.source}. Give a benchmark of others.")
    return training_mask


def _validate_names(names: list[str], settings: EvaluationSettings) -> None:
    for name in names:
        if names.count(name) > 1:
            raise FgfError(f"Two models are named {name}. Give each its own name.")
    for members in settings.ensembles:
        for member in members:
            if member not in names:
                suggestion = format_suggestion(member, names)
                raise FgfError(f"ensembles has the member {member!r}, which is not among the models.{suggestion}")


def _validate_score_file_settings(settings: EvaluationSettings) -> None:
    options = {"ensembles": settings.ensembles, "pca": settings.pca}
    face_options = {f"overlap.{set_name}.faces": source.faces for set_name, source in settings.overlap.items()}
    for option, value in [*options.items(), *face_options.items()]:
        if value:
            raise FgfError(f"{option}={value} needs embeddings, which score files do not have.")


def _validate_overlap_source(set_name: str, source: OverlapSource) -> None:
    if source.model and not (source.faces or source.dataset):
        raise FgfError(
            f"overlap.{set_name}.model={source.model} compares faces, so it needs overlap.{set_name}.faces=PATH."
        )
    for path in (source.names, source.dataset, source.faces):
        if isinstance(path, Path):
            require_existing_path(path)
