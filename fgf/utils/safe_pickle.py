"""Load pickles of built-in values and NumPy arrays without executing any code that they reference."""

import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from fgf.errors import FgfError

# Training checkpoints store their options in classes of these packages. The classes are never imported or called.
METADATA_MODULE_PREFIXES = ("argparse.", "pathlib.", "pytorch_lightning.", "lightning.", "numpy.")


class PickleStub:
    """Replaces a pickled object that fgf does not need, and discards its arguments and state."""

    def __init__(self, *_: object, **__: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        pass


class _DtypeProxy:
    """Replaces `numpy.dtype`, whose pickled state can describe raw pointers."""

    def __init__(self, type_code: str, *_: object) -> None:
        self.dtype = np.dtype(type_code)
        if self.dtype.kind not in "biuf":
            raise pickle.UnpicklingError(f"it holds an array of {self.dtype}, not of numbers")

    def __setstate__(self, state: tuple) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _ArrayProxy:
    """Replaces `numpy.ndarray`, and builds a numeric array from the pickled state."""

    def __init__(self, *_: object) -> None:
        self.array = np.empty(0)

    def __setstate__(self, state: tuple) -> None:
        *_, shape, dtype, is_fortran_order, data = state
        self.array = _create_array(data, dtype, shape, "F" if is_fortran_order else "C")


def _create_array(data: str | bytes, dtype: _DtypeProxy, shape: tuple = (), order: Any = "C") -> np.ndarray:
    return np.frombuffer(convert_to_bytes(data), dtype.dtype).reshape(shape, order=order).copy()


def convert_to_bytes(data: Any) -> bytes:
    """Convert a buffer, or a Python 2 byte string that was unpickled as Latin-1 text, to bytes."""
    return data.encode("latin-1") if isinstance(data, str) else bytes(memoryview(data))


# (top-level package, name) -> replacement
_ALLOWED_GLOBALS = {
    ("collections", "OrderedDict"): OrderedDict,
    ("_codecs", "encode"): lambda text, _: convert_to_bytes(text),
    ("numpy", "dtype"): _DtypeProxy,
    ("numpy", "ndarray"): _ArrayProxy,
    ("numpy", "_reconstruct"): _ArrayProxy,
    ("numpy", "_frombuffer"): _create_array,
    ("numpy", "scalar"): lambda dtype, data: _create_array(data, dtype),
}


class RestrictedUnpickler(pickle.Unpickler):
    """An unpickler that resolves only `OrderedDict` and numeric NumPy arrays."""

    def __init__(self, file: BinaryIO) -> None:
        super().__init__(file, encoding="latin-1")

    def find_class(self, module: str, name: str) -> Any:
        """Return the safe replacement for the global `module.name`, or raise UnpicklingError."""
        replacement = _ALLOWED_GLOBALS.get((module.split(".")[0], name))
        if replacement is None:
            raise pickle.UnpicklingError(f"it would run {module}.{name}")
        return replacement


def _unwrap_arrays(value: Any, depth: int = 2) -> Any:
    """Replace array proxies with their arrays, in up to `depth` levels of containers."""
    if depth and isinstance(value, dict):
        return {key: _unwrap_arrays(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list | tuple):
        return [_unwrap_arrays(item, depth - 1) for item in value]
    return value.array if isinstance(value, _ArrayProxy) else value


def load_restricted_pickle(path: Path) -> Any:
    """Load the pickle at `path`. Raise FgfError if it is corrupt, or references any other class or function."""
    with path.open("rb") as file:
        try:
            return _unwrap_arrays(RestrictedUnpickler(file).load())
        except Exception as error:  # A corrupt pickle can raise almost any exception.
            raise FgfError(f"{path} is refused: it is not a complete pickle of plain data ({error}).") from error
