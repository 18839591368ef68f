"""Read the named tensors of a publisher's weight file, in any container. No code in the file is ever run."""

import re
import warnings
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor

from fgf.errors import FgfError, format_truncated_list
from fgf.models.io import legacy_torch
from fgf.models.io.export_mark import read_safetensors_mark, read_trailer_mark
from fgf.models.io.unsupported_formats import CONVERSION_ADVICE, check_pickle_header
from fgf.utils.safe_pickle import METADATA_MODULE_PREFIXES, PickleStub, load_restricted_pickle

type Tensors = dict[str, Tensor]
type Container = Literal["torch", "pickle", "safetensors"]

HEADER_BYTES = 256
# The keys under which training scripts save a state dict, in order of preference.
WRAPPER_KEYS = ("state_dict", "state_dict_backbone", "net_state_dict", "model_state_dict", "model", "net", "backbone")


@dataclass(frozen=True)
class Checkpoint:
    """The tensors of the weight file at `path`, by name."""

    path: Path
    container: Container
    tensors: Tensors
    wrapper: str | None = None  # In a training checkpoint, the key of `tensors`.
    entries: dict[str, Any] = field(default_factory=dict)  # In a training checkpoint, every top-level entry.
    export_mark: str | None = None  # Set if fgf exported the file.

    def prefix_of(self, *names: str) -> str | None:
        """Return the prefix, such as "module." or "", under which all `names` are tensors, or None if there is none."""
        first_name = names[0]
        candidates = [name.removesuffix(first_name) for name in self.tensors if f".{name}".endswith(f".{first_name}")]
        prefixes = [prefix for prefix in candidates if all(prefix + name in self.tensors for name in names)]
        if len(prefixes) > 1:
            raise FgfError(
                f"{self.path} holds several networks: {format_truncated_list(prefixes)}. Save the one to use by itself."
            )
        return prefixes[0] if prefixes else None

    def under(self, prefix: str) -> Tensors:
        """Return the tensors whose names start with `prefix`, with that prefix removed."""
        return select_by_prefix(self.tensors, prefix)


def select_by_prefix(tensors: Tensors, prefix: str) -> Tensors:
    """Return those of `tensors` whose names start with `prefix`, with that prefix removed."""
    return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}


def strip_wrapper_modules(name: str) -> str:
    """Remove what DataParallel and torch.compile add to a tensor's `name` or prefix.

    >>> strip_wrapper_modules("module.features._orig_mod.fc.weight")
    'features.fc.weight'
    """
    return re.sub(r"\b(module|_orig_mod)\.", "", name)


def is_batch_counter(name: str) -> bool:
    """Return whether the tensor `name` is a BatchNorm's batch counter, which weight files may omit."""
    return name.endswith("num_batches_tracked")


def read_header(path: Path) -> bytes:
    """Return the first bytes of the file `path`, which identify its format."""
    with path.open("rb") as file:
        return file.read(HEADER_BYTES)


def is_safetensors(header: bytes) -> bool:
    """Return whether `header` starts a safetensors file: an 8-byte length, and then a JSON object."""
    return header[8:9] == b"{"


def read_checkpoint(path: Path) -> Checkpoint:
    """Read a safetensors file, a torch.save file of any version, or a pickle of NumPy arrays."""
    header = read_header(path)
    if is_safetensors(header):
        try:
            return Checkpoint(path, "safetensors", load_file(path), export_mark=read_safetensors_mark(path))
        except SafetensorError as error:
            raise FgfError(f"{path} is truncated or damaged: {error}") from error
    is_zip_archive = header.startswith(b"PK")
    if not is_zip_archive:
        check_pickle_header(path, header)
    container: Container = "torch" if is_zip_archive or legacy_torch.MAGIC_NUMBER in header else "pickle"
    content = _load_torch_file(path, is_zip_archive) if container == "torch" else load_restricted_pickle(path)
    if not isinstance(content, dict):
        raise FgfError(f"{path} holds a {type(content).__name__}, not a state dict.")
    wrapper = next((key for key in WRAPPER_KEYS if isinstance(content.get(key), dict)), None)
    state_dict = content[wrapper] if wrapper else content
    tensors = {
        str(name): torch.as_tensor(value)
        for name, value in state_dict.items()
        if isinstance(value, Tensor | np.ndarray)
    }
    return Checkpoint(path, container, tensors, wrapper, content if wrapper else {}, read_trailer_mark(path))


def _load_torch_file(path: Path, is_zip_archive: bool) -> object:
    try:
        return _load_torch_archive(path) if is_zip_archive else legacy_torch.load_legacy_torch(path)
    except FgfError:
        raise
    except Exception as error:  # A damaged file can raise nearly anything.
        unsafe_global = re.search(r"(?:GLOBAL|would run) (\S+)", str(error))
        if unsafe_global and "MainModel" in unsafe_global[1]:
            raise FgfError(
                f"{path} is Oxford's October 2018 export, a pickled program. Use the same model's plain "
                "weights instead: the *_dag.pth, senet50_256.pth or *_weight.pkl file."
            ) from error
        if unsafe_global:
            reason = f"loading it would run {unsafe_global[1]}"
        else:
            reason = "it is truncated, or not a file of plain tensors"
        raise FgfError(f"{path} is refused: {reason}. fgf loads only complete state dicts.") from error


def _load_torch_archive(path: Path) -> object:
    _check_archive_members(path)
    unsafe_globals = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    stubs = [
        (type("PickleStub", (PickleStub,), {}), name)
        for name in unsafe_globals
        if name.startswith(METADATA_MODULE_PREFIXES)
    ]
    with warnings.catch_warnings(action="ignore"), torch.serialization.safe_globals(stubs):  # type: ignore[arg-type]
        return torch.load(path, map_location="cpu", weights_only=True)


def _check_archive_members(path: Path) -> None:
    """Raise unless the zip archive `path` was written by torch.save."""
    with zipfile.ZipFile(path) as archive:
        member_names = archive.namelist()
    if any(name.endswith("/constants.pkl") for name in member_names):
        raise FgfError(
            f"{path} is TorchScript, which is a program, so fgf does not load it. If you trust it, export it as ONNX "
            "with a torch that still loads TorchScript, or save its state_dict() and name its class as the factory."
        )
    if not any(name.endswith("data.pkl") for name in member_names):
        members = format_truncated_list(member_names) or "nothing"
        raise FgfError(f"{path} is an archive of {members}. Unpack it, and give the model's file. {CONVERSION_ADVICE}")
