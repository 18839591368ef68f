"""Score a fine-tune on validation identities, which are in no benchmark and were not trained on."""

from dataclasses import dataclass, replace
from pathlib import Path

import torch

from fgf.data import splits
from fgf.data.face_set import FaceSet
from fgf.inference.embed import Embedder
from fgf.metrics import smoothed
from fgf.metrics.smoothed import SmoothedScores
from fgf.models.face_model import FaceModel
from fgf.study.settings import Budget
from fgf.study.stage_names import TRIAL
from fgf.study.stages import Stage

MAX_VALIDATION_IMAGES = 4000
ROUNDING_TOLERANCE = 1e-6
USABLE_BUDGET_FRACTION = 0.5  # The remainder is a margin for the bias of selecting the best trial.


@dataclass(frozen=True)
class ErrorRatios:
    """A model's errors on general faces, as multiples of the old model's."""

    misses: float = 1.0
    false_accepts: float = 1.0
    gallery: float = 1.0

    def __str__(self) -> str:
        return (
            f"on general faces, {self.misses:.2f} times the misses, {self.false_accepts:.2f} the false accepts "
            f"and {self.gallery:.2f} the gallery's misses"
        )

    def compute_excess(self, budget: Budget) -> float:
        """Return the largest fraction by which a ratio exceeds its usable budget, or 0 if none does."""
        fractions_of_limit = (
            self.misses / (1 + USABLE_BUDGET_FRACTION * budget.misses),
            self.false_accepts / (1 + USABLE_BUDGET_FRACTION * (budget.false_accepts - 1)),
            self.gallery / (1 + USABLE_BUDGET_FRACTION * budget.gallery),
        )
        return max(max(fractions_of_limit) - 1 - ROUNDING_TOLERANCE, 0)


class Validator:
    """Compares models with `before` on the validation identities in `faces`."""

    def __init__(self, faces: FaceSet, before: FaceModel, workspace: Path, device: torch.device) -> None:
        faces = faces.take(faces.rank_within_identity(0) < MAX_VALIDATION_IMAGES // len(faces.ids))
        self._embedder = Embedder(faces, workspace, device)
        self._subjects = torch.tensor(faces.labels)
        self._old_embeddings = self._embedder.embed(before, "the old model")
        self._old_scores = SmoothedScores.from_embeddings(self._old_embeddings, self._old_embeddings, self._subjects)

    def compute_gain(self, model: FaceModel) -> float:
        """Return the change in GAR."""
        embeddings = self._embedder.embed(model, "the trial")
        scores = SmoothedScores.from_embeddings(embeddings, embeddings, self._subjects)
        old_miss_rate, miss_rate = smoothed.compute_miss_rates(self._old_scores, scores)
        return old_miss_rate - miss_rate

    def compute_error_ratios(self, model: FaceModel) -> ErrorRatios:
        """Return the errors of `model` relative to the old model's."""
        embeddings = self._embedder.embed(model, "the trial")
        scores = SmoothedScores.from_embeddings(embeddings, embeddings, self._subjects)
        gallery_scores = SmoothedScores.from_embeddings(embeddings, self._old_embeddings, self._subjects)
        old_miss_rate, miss_rate = smoothed.compute_miss_rates(self._old_scores, scores)
        return ErrorRatios(
            misses=miss_rate / old_miss_rate,
            false_accepts=smoothed.compute_false_accept_ratio(self._old_scores, scores),
            gallery=smoothed.compute_deployed_miss_ratio(self._old_scores, gallery_scores),
        )


def create_trial_stage(stage: Stage) -> tuple[Stage, FaceSet]:
    """Return the fine-tune `stage` without its validation identities, and their faces."""
    (task,) = stage.tasks
    training, validation = splits.split_validation(task.faces)
    changes = {
        "ids": training.ids,
        "names": training.identities,
        "images": len(training),
        "fingerprint": training.fingerprint,
    }
    trial_task = replace(task, faces=training, training_set=task.training_set.model_copy(update=changes))
    return replace(stage, name=TRIAL, tasks=[trial_task]), validation


def compute_objective(gain: float, ratios: ErrorRatios, budget: Budget) -> float:
    """Return a sweeper's objective, for which lower is better: minus the gain within `budget`, or else the excess."""
    excess = ratios.compute_excess(budget)
    return excess + max(-gain, 0) if excess else -gain
