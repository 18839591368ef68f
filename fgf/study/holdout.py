"""A held-out benchmark as a study's record stores it."""

from typing import Self

import numpy as np

from fgf.data.benchmark import Benchmark
from fgf.data.face_set import FaceSet
from fgf.data.names import Match
from fgf.errors import FgfError
from fgf.utils.settings import Settings


class HoldoutRecord(Settings):
    """The images of a held-out benchmark, and which of its subjects were trained on."""

    role: str  # Of the dataset that it came from.
    paths: dict[str, list[str]]  # By subject id.
    digest: str
    members: dict[str, dict[str, Match]]  # As in Benchmark.

    @classmethod
    def from_benchmark(cls, role: str, benchmark: Benchmark) -> Self:
        """Describe `benchmark`, which was held out from the dataset that has `role`."""
        faces = benchmark.faces
        paths: dict[str, list[str]] = {subject_id: [] for subject_id in faces.ids}
        for label, path in zip(faces.labels, benchmark.paths, strict=True):
            paths[faces.ids[label]].append(path)
        return cls(role=role, paths=paths, digest=faces.compute_content_digest(), members=benchmark.members)

    def open_benchmark(self, name: str, full_dataset: FaceSet) -> Benchmark:
        """Select the recorded images from `full_dataset`."""
        recorded_paths = {path for paths in self.paths.values() for path in paths}
        faces = full_dataset.take(np.isin(full_dataset.ids, list(self.paths))[full_dataset.labels])
        faces = faces.take(np.array([faces.get_path(index) in recorded_paths for index in range(len(faces))], bool))
        verify_holdout_digest(faces, self.digest)
        return Benchmark(name=name, faces=faces, members=self.members)


def verify_holdout_digest(faces: FaceSet, expected_digest: str) -> None:
    """Raise unless `faces` are the images that a study held out."""
    if faces.compute_content_digest() != expected_digest:
        raise FgfError(
            f"{faces.source} has changed since the study was trained, so its held-out photographs cannot be found. "
            "Restore it, train again, or give benchmark.root=DIR."
        )
