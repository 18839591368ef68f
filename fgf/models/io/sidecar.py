"""What an export says about its origin: a mark inside the file, and a sidecar file beside it.

The exported file is deployed, so its mark has only the preprocessing. Everything that identifies the training data is
in the sidecar, which the file's digest ties to it.
"""

import base64
from contextlib import suppress
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import ValidationError, field_validator

from fgf.models.card import Card, Preprocessing
from fgf.models.face_model import FaceModel
from fgf.utils.filesystem import compute_file_digest, write_text
from fgf.utils.settings import Settings

SIDECAR_SUFFIX = ".fgf.json"
HASH_DTYPE = np.dtype("<i8")
MISSING_SIDECAR_NOTE = (
    f"This model is, or was fine-tuned from, an export whose sidecar ({SIDECAR_SUFFIX}) is missing or belongs to "
    "another file. Its training images cannot be left out, so a benchmark that includes them overstates its accuracy."
)


class ExportMark(Settings):
    """The part of an exported file that shows that fgf wrote it."""

    preprocessing: Preprocessing

    @classmethod
    def parse(cls, text: str | None) -> Self | None:
        """Return the mark whose JSON is `text`, or None if `text` is None or invalid."""
        with suppress(ValidationError):
            return cls.model_validate_json(text or "")
        return None


class Sidecar(Settings):
    """The content of FILE.fgf.json."""

    format: Literal[1] = 1
    file_digest: str
    card: Card
    is_preprocessing_trusted: bool
    is_complete: bool  # False if the model descends from an export that was loaded without its sidecar.
    train_image_hashes: str  # Base64 of HASH_DTYPE values.

    @field_validator("train_image_hashes")
    @classmethod
    def _validate_hashes(cls, text: str) -> str:
        _decode_hashes(text)
        return text

    @classmethod
    def describe_export(cls, model: FaceModel, file: Path) -> Self:
        """Describe `model`, which was exported to `file`."""
        return cls(
            file_digest=compute_file_digest(file),
            card=model.card.model_copy(update={"loss": None, "classes": None}),  # The classifier is not exported.
            is_preprocessing_trusted=model.is_preprocessing_trusted,
            is_complete=MISSING_SIDECAR_NOTE not in model.notes,
            train_image_hashes=base64.b64encode(model.train_image_hashes.astype(HASH_DTYPE).tobytes()).decode(),
        )

    @classmethod
    def read(cls, sidecar_path: Path) -> Self | None:
        """Return the content of `sidecar_path`, or None if it is missing, unreadable or not a sidecar."""
        with suppress(OSError, ValidationError):
            return cls.model_validate_json(sidecar_path.read_bytes())
        return None

    def write(self, sidecar_path: Path) -> None:
        """Write `sidecar_path` atomically."""
        write_text(sidecar_path, self.model_dump_json(indent=2) + "\n")


def get_sidecar_path(path: Path) -> Path:
    """Return the path of the sidecar of the export `path`."""
    return path.with_name(path.name + SIDECAR_SUFFIX)


def find_sidecar(path: Path) -> Sidecar | None:
    """Return the sidecar that has the digest of the file `path`. It is beside `path`, or beside a symlink's target."""
    for location in dict.fromkeys([path.absolute(), path.resolve()]):
        sidecar = Sidecar.read(get_sidecar_path(location))
        if sidecar and sidecar.file_digest == compute_file_digest(path):
            return sidecar
    return None


def restore_training_history(model: FaceModel, sidecar: Sidecar | None) -> None:
    """Give the loaded export `model` the history in `sidecar`, or else an unknown lineage and a note that says so."""
    if sidecar is None:
        model.card = model.card.model_copy(update={"lineage": None})
    else:
        model.card = model.card.model_copy(update={"lineage": sidecar.card.lineage, "steps": sidecar.card.steps})
        model.train_image_hashes = _decode_hashes(sidecar.train_image_hashes)
        model.is_preprocessing_trusted = sidecar.is_preprocessing_trusted
    if sidecar is None or not sidecar.is_complete:
        model.notes = (MISSING_SIDECAR_NOTE,)


def _decode_hashes(text: str) -> np.ndarray:
    return np.frombuffer(base64.b64decode(text, validate=True), HASH_DTYPE).astype(np.int64)
