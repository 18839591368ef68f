"""Face models from a user's own network. Its code is imported only when the user names it."""

import importlib
import inspect
import runpy
import sys
import uuid
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from types import CodeType
from typing import Any

import torch
from torch import Tensor, nn

from fgf.errors import FgfError, summarize_error
from fgf.models.card import CUSTOM_FAMILY, Architecture, Card, Preprocessing, resolve_preprocessing
from fgf.models.face_model import FaceModel, copy_network
from fgf.utils.filesystem import compute_digest, compute_file_digest, require_existing_path

type ChannelValues = float | Sequence[float]


class Function(nn.Module):
    """Adapts a plain function to a module. It can be evaluated, but has no weights to train or to export."""

    def __init__(self, function: Callable[[Tensor], Any]) -> None:
        super().__init__()
        # deepcopy does not copy a closure, so copies of this module share `function`, even a callable object.
        self.function = lambda pixels: function(pixels)

    def forward(self, pixels: Tensor) -> Any:
        """Call the function on the normalised `pixels`."""
        return self.function(pixels)


def wrap(
    module: nn.Module | Callable[[Tensor], Any],
    size: int | tuple[int, int] = 112,
    mean: ChannelValues = 127.5,
    std: ChannelValues = 127.5,
    bgr: bool = False,
    aligned: bool | None = None,
) -> FaceModel:
    """Create a face model from any module or function that maps a batch of images to embeddings.

    Args:
        module: Receives (pixels - mean) / std, as (N, 3, H, W). A module is copied.
        size: The side of a square input, or its height and width.
        mean: For RGB pixels from 0 to 255: one value, or one for each channel.
        std: Likewise.
        bgr: Whether to reverse the channels after normalising them.
        aligned: Whether `module` takes aligned faces. By default, it does if its input is 112 pixels high.

    >>> model = wrap(nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten()), size=(112, 96), std=128)
    >>> model(torch.zeros(5, 3, 112, 96, dtype=torch.uint8)).shape
    torch.Size([5, 12])
    """
    if not callable(module) or isinstance(module, type):
        raise FgfError(f"module must be a torch module or a function, got {module!r}.")
    overrides: dict[str, Any] = {"size": size, "mean": mean, "std": std, "bgr": bgr}
    if aligned is not None:
        overrides["aligned"] = aligned
    network = copy_network(module).float().cpu() if isinstance(module, nn.Module) else Function(module)
    return create_custom_model(network, resolve_preprocessing(overrides, None, "The module"))


def create_custom_model(network: nn.Module, preprocessing: Preprocessing) -> FaceModel:
    """Create an eval-mode face model around `network`, and check that it embeds a dummy batch."""
    card = Card(architecture=Architecture(family=CUSTOM_FAMILY), preprocessing=preprocessing, lineage=None)
    model = FaceModel(network, card).eval()
    model.is_preprocessing_trusted = False
    _check_forward_pass(model)
    # Hash after the forward pass, which materialises lazy layers.
    code_digest = _compute_code_digest(network)
    architecture = Architecture(family=CUSTOM_FAMILY, name=type(network).__name__, args={"code": code_digest})
    model.card = card.model_copy(update={"architecture": architecture})
    return model


@torch.no_grad()
def _check_forward_pass(model: FaceModel) -> None:
    pixels = model.create_dummy_batch()
    try:
        embeddings = model.features(pixels)
    except Exception as error:  # The user's code can raise anything.
        reason = summarize_error(error)
        raise FgfError(f"The network fails on images of size {model.preprocessing.shape}: {reason}") from error
    if len(embeddings) != len(pixels):
        raise FgfError(
            f"The network returns shape {tuple(embeddings.shape)} for {len(pixels)} images. It must return one row "
            "for each image."
        )


def _compute_code_digest(network: nn.Module) -> str:
    """Hash the network's source code and configuration, so that no stage or embedding of another version is reused."""
    source_digests = set()
    scalar_attributes = []
    for layer in network.modules():
        if isinstance(layer, Function | torch.jit.ScriptModule):
            return uuid.uuid4().hex  # Its dependencies are unknown, so it never matches.
        if not type(layer).__module__.startswith("torch."):
            source_digests.add(_compute_source_digest(inspect.unwrap(type(layer).forward).__code__))
        for name, value in vars(layer).items():
            if isinstance(value, int | float | str) and name != "training":
                scalar_attributes.append((name, value))
    return compute_digest(sorted(source_digests), repr(network), scalar_attributes)


def _compute_source_digest(code: CodeType) -> str:
    """Hash the file that defines `code`, or its bytecode if there is no file, as in a notebook."""
    path = Path(code.co_filename)
    if path.is_file():
        return compute_file_digest(path)
    return compute_digest(code.co_code, code.co_names, code.co_consts)


def build_from_factory(factory: str, args: dict[str, Any]) -> nn.Module:
    """Import `factory`, and call it with the keyword arguments `args`.

    `factory` is FILE.py:NAME, or MODULE.NAME for a module on the import path or in the working directory.
    """
    location, _, name = factory.rpartition(":" if ":" in factory else ".")
    is_file = location.endswith(".py")
    import_directory = str(Path(location).parent if is_file else Path.cwd())
    sys.path.append(import_directory)
    try:
        if is_file:
            namespace = runpy.run_path(str(require_existing_path(location)))
        else:
            namespace = vars(importlib.import_module(location))
        network = namespace[name](**args)
    except Exception as error:  # The user's code can raise anything.
        raise FgfError(
            f"The factory {factory} fails: {error!r}.\nWrite MODULE.NAME for a module in the working directory or on "
            "PYTHONPATH, or else FILE.py:NAME. Its arguments go in args:{KEY:VALUE}."
        ) from error
    finally:
        with suppress(ValueError):
            sys.path.remove(import_directory)
    if not isinstance(network, nn.Module):
        raise FgfError(f"The factory {factory} must return a torch module, got a {type(network).__name__}.")
    return network
