"""Published weight files, recognised by their tensors.

Each module of this package is a layout. Its `read(checkpoint)` returns the `Weights`, under the names that fgf's
backbone has for them, or None for a checkpoint of another layout. It must return the backbone's tensors themselves,
not copies or views: export finds their original names by object identity.
"""

from dataclasses import dataclass, field

from fgf.models.card import Card
from fgf.models.io.checkpoint import Checkpoint, Tensors
from fgf.utils.plugins import import_submodules


@dataclass(frozen=True)
class Weights:
    """A recognised checkpoint: the model's card, its backbone's state dict, and its classifier if it has one."""

    card: Card
    backbone: Tensors
    classifier: Tensors = field(default_factory=dict)
    is_preprocessing_assumed: bool = False  # Whether other publishers use these names with other preprocessing.
    channel_order_ambiguity: str | None = None  # Why the user must specify `bgr`, if the content does not.


def recognize_weights(checkpoint: Checkpoint) -> Weights | None:
    """Return the weights that the first matching layout reads from `checkpoint`, or None if no layout matches."""
    for layout in import_submodules(__name__).values():
        if weights := layout.read(checkpoint):
            return weights
    return None
