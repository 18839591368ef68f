"""What a model file records about the data that it was trained on."""

from dataclasses import dataclass

import numpy as np

from fgf.data.face_set import FaceSet
from fgf.models.card import TrainingSet
from fgf.models.face_model import FaceModel


@dataclass(frozen=True)
class Provenance:
    """The datasets of one training run, and the hashes of their images, which no evaluation may score."""

    training_sets: list[TrainingSet]
    image_hashes: np.ndarray

    def record_in(self, model: FaceModel) -> None:
        """Append this run to the lineage of `model`."""
        earlier_sets = [TrainingSet(set="old")] if model.card.lineage is None else model.card.lineage
        model.card = model.card.model_copy(update={"lineage": [*earlier_sets, *self.training_sets]})
        model.train_image_hashes = np.union1d(model.train_image_hashes, self.image_hashes)


def describe_training_set(faces: FaceSet, name: str) -> TrainingSet:
    """Return the lineage entry for training on `faces`."""
    return TrainingSet(
        set=name, ids=faces.ids, names=faces.identities, images=len(faces), fingerprint=faces.fingerprint
    )
