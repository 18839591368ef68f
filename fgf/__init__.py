"""Measure and prevent catastrophic forgetting in face verification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fgf.errors import FgfError

if TYPE_CHECKING:
    from fgf.data.datasets.factory import open_faces
    from fgf.evaluation.api import evaluate
    from fgf.inference.export import export
    from fgf.metrics.metric import GarAtFar, gar_at_far
    from fgf.models.custom import wrap
    from fgf.models.io.load import load_model
    from fgf.study.finetune import finetune
    from fgf.training.callbacks.verification import VerificationCallback
    from fgf.training.datamodule import FaceDataModule
    from fgf.training.lightning_module import FaceLightningModule

__version__ = "0.3.0"
__all__ = [
    "FaceDataModule",
    "FaceLightningModule",
    "FgfError",
    "GarAtFar",
    "VerificationCallback",
    "evaluate",
    "export",
    "finetune",
    "gar_at_far",
    "load_model",
    "open_faces",
    "wrap",
]

# Each name is imported on first use, because torch and Lightning take seconds to load.
_MODULE_BY_NAME = {
    "FaceDataModule": "fgf.training.datamodule",
    "FaceLightningModule": "fgf.training.lightning_module",
    "GarAtFar": "fgf.metrics.metric",
    "VerificationCallback": "fgf.training.callbacks.verification",
    "evaluate": "fgf.evaluation.api",
    "export": "fgf.inference.export",
    "finetune": "fgf.study.finetune",
    "gar_at_far": "fgf.metrics.metric",
    "load_model": "fgf.models.io.load",
    "open_faces": "fgf.data.datasets.factory",
    "wrap": "fgf.models.custom",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'fgf' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)
