"""Safely read the files that torch.save wrote before torch 1.6, which torch itself loads only by running their code.

A file contains three header pickles, a pickle of its content, a pickle of its storages' keys, and then the storages.
"""

import pickle
from dataclasses import dataclass
from io import BufferedReader
from pathlib import Path
from typing import Any, BinaryIO

import torch
from torch import Tensor

from fgf.utils.safe_pickle import METADATA_MODULE_PREFIXES, PickleStub, RestrictedUnpickler

MAGIC_NUMBER = b"\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19"
HEADER_PICKLE_COUNT = 3
STORAGE_DTYPES = {
    "DoubleStorage": torch.float64,
    "FloatStorage": torch.float32,
    "HalfStorage": torch.float16,
    "BFloat16Storage": torch.bfloat16,
    "LongStorage": torch.int64,
    "IntStorage": torch.int32,
    "ShortStorage": torch.int16,
    "CharStorage": torch.int8,
    "ByteStorage": torch.uint8,
    "BoolStorage": torch.bool,
}
STUBBED_CLASSES = ("torch.Size", "torch.device", "collections.Counter", "__builtin__.set", "builtins.set")


def load_legacy_torch(path: Path) -> object:
    """Return the content of the file `path`, with a stub in place of each object of a training script's metadata."""
    with path.open("rb") as file:
        for _ in range(HEADER_PICKLE_COUNT):
            RestrictedUnpickler(file).load()
        unpickler = _ContentUnpickler(file)
        content = unpickler.load()
        storage_keys = RestrictedUnpickler(file).load()
        storages = {key: _read_storage(file, unpickler.dtype_by_storage_key[key]) for key in storage_keys}
    return _materialize_tensors(content, storages)


@dataclass
class _TensorReference:
    """A placeholder for a tensor, so that the pickle never has access to a real one."""

    storage_key: str
    offset: int
    shape: tuple[int, ...]
    stride: tuple[int, ...]


def _create_tensor_reference(
    storage: tuple[str, int], offset: int, shape: tuple, stride: tuple, *_: object
) -> _TensorReference:
    storage_key, storage_offset = storage
    return _TensorReference(storage_key, storage_offset + offset, shape, stride)


class _ContentUnpickler(RestrictedUnpickler):
    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file)
        self.dtype_by_storage_key: dict[str, torch.dtype] = {}

    def find_class(self, module: str, name: str) -> Any:
        qualified_name = f"{module}.{name}"
        if module in ("torch", "torch.cuda") and name in STORAGE_DTYPES:
            return STORAGE_DTYPES[name]
        if qualified_name in ("torch._utils._rebuild_tensor", "torch._utils._rebuild_tensor_v2"):
            return _create_tensor_reference
        if qualified_name == "torch._utils._rebuild_parameter":
            return lambda tensor_reference, *_: tensor_reference
        if qualified_name in STUBBED_CLASSES or qualified_name.startswith(METADATA_MODULE_PREFIXES):
            return PickleStub
        return super().find_class(module, name)

    def persistent_load(self, persistent_id: Any) -> tuple[str, int]:
        """Return a storage's key, and its offset if it is a view of a larger storage."""
        _, dtype, storage_key, _, _, view_metadata = persistent_id
        self.dtype_by_storage_key[storage_key] = dtype
        return storage_key, view_metadata[1] if view_metadata else 0


def _read_storage(file: BufferedReader, dtype: torch.dtype) -> Tensor:
    element_count = int.from_bytes(file.read(8), "little")
    storage = torch.empty(element_count, dtype=dtype)
    byte_count = file.readinto(storage.view(torch.uint8).numpy().data)
    if byte_count != storage.nbytes:
        raise pickle.UnpicklingError(f"a storage has {byte_count} of its {storage.nbytes} bytes")
    return storage


def _materialize_tensors(value: object, storages: dict[str, Tensor], max_depth: int = 2) -> object:
    """Replace references with tensors. A model's tensors are in a dict, or in a dict of dicts."""
    if isinstance(value, _TensorReference):
        return storages[value.storage_key].as_strided(value.shape, value.stride, value.offset)
    if max_depth and isinstance(value, dict):
        return {key: _materialize_tensors(item, storages, max_depth - 1) for key, item in value.items()}
    return value
