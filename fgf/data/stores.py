"""Storage backends for the encoded images of a face set."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np

MAX_IMAGE_BYTES = 2**27


class ImageStore(Protocol):
    """Random access to encoded images, by row."""

    def __len__(self) -> int: ...

    def read_bytes(self, row: int) -> bytes:
        """Return the encoded image at `row`."""

    def get_path(self, row: int) -> str:
        """Return the name of the image at `row`, relative to the dataset's root."""

    def get_paths(self, rows: np.ndarray) -> list[str]:
        """Return `get_path` of each of `rows`."""
        return list(map(self.get_path, rows.tolist()))

    def get_files(self, rows: np.ndarray) -> Iterable[Path]:
        """Return the files that contain the images at `rows`. Images in memory have none."""


@dataclass(frozen=True)
class FileStore(ImageStore):
    """One file for each image. Paths are packed into arrays, because each DataLoader worker would copy a list."""

    root: Path
    characters: np.ndarray  # uint8: the concatenated UTF-8 paths.
    offsets: np.ndarray  # (images + 1,) boundaries of the paths in `characters`.

    @classmethod
    def from_paths(cls, root: Path, paths: Iterable[str]) -> Self:
        """Create a store from `paths`, which are relative to `root`."""
        paths = list(paths)
        characters = "".join(paths).encode(errors="surrogateescape")
        if characters.isascii():
            byte_counts = [len(path) for path in paths]
        else:
            byte_counts = [len(path.encode(errors="surrogateescape")) for path in paths]
        return cls(root, np.frombuffer(characters, np.uint8), np.cumsum([0, *byte_counts]))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def read_bytes(self, row: int) -> bytes:
        """Read the file at `row`, unless it exceeds `MAX_IMAGE_BYTES`."""
        with (self.root / self.get_path(row)).open("rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_IMAGE_BYTES:
                raise ValueError("it is larger than 128 MiB, the limit for an image")
            return file.read()

    def get_path(self, row: int) -> str:
        """Return the path at `row`, relative to `root`."""
        return self.characters[self.offsets[row] : self.offsets[row + 1]].tobytes().decode(errors="surrogateescape")

    def get_paths(self, rows: np.ndarray) -> list[str]:
        """Return `get_path` of each of `rows`, several times faster than separate calls."""
        characters = self.characters.tobytes()
        spans = zip(self.offsets[rows].tolist(), self.offsets[rows + 1].tolist(), strict=True)
        return [characters[start:end].decode(errors="surrogateescape") for start, end in spans]

    def get_files(self, rows: np.ndarray) -> Iterable[Path]:
        """Return the file of each of `rows`."""
        return (self.root / self.get_path(row) for row in rows)


@dataclass(frozen=True)
class MemoryStore(ImageStore):
    """Encoded images in memory."""

    images: Sequence[bytes]

    def __len__(self) -> int:
        return len(self.images)

    def read_bytes(self, row: int) -> bytes:
        """Return the encoded image at `row`."""
        return self.images[row]

    def get_path(self, row: int) -> str:
        """Return the row number, since these images have no names."""
        return str(row)

    def get_files(self, rows: np.ndarray) -> list[Path]:
        """Return an empty list."""
        return []


@dataclass(frozen=True)
class ConcatStore(ImageStore):
    """The concatenation of several named stores."""

    stores: dict[str, ImageStore]

    def __len__(self) -> int:
        return sum(map(len, self.stores.values()))

    def read_bytes(self, row: int) -> bytes:
        """Read from the store that contains `row`."""
        name, local_row = self._locate_row(row)
        return self.stores[name].read_bytes(local_row)

    def get_path(self, row: int) -> str:
        """Return the image's path, prefixed with the name of its store."""
        name, local_row = self._locate_row(row)
        return f"{name}/{self.stores[name].get_path(local_row)}"

    def get_files(self, rows: np.ndarray) -> Iterable[Path]:
        """Yield the files of `rows`, grouped by store."""
        for store in self.stores.values():
            yield from store.get_files(rows[(rows >= 0) & (rows < len(store))])
            rows = rows - len(store)

    def _locate_row(self, row: int) -> tuple[str, int]:
        for name, store in self.stores.items():
            if row < len(store):
                return name, row
            row -= len(store)
        raise IndexError(row)
