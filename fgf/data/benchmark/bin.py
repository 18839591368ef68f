"""InsightFace's .bin files: pickled pairs of aligned images, without names."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fgf.data.benchmark import BenchmarkSettings
from fgf.data.benchmark.pairs import PairListBenchmark, label_connected_components
from fgf.data.face_set import FaceSet
from fgf.data.stores import MemoryStore
from fgf.errors import FgfError
from fgf.metrics.tenfold import find_best_insightface_threshold
from fgf.utils.safe_pickle import convert_to_bytes, load_restricted_pickle

OPTIONS = {"aligned"}


class BinBenchmark(PairListBenchmark):
    """A list of pairs with InsightFace's protocol: mirror images are added, and thresholds come from its grid."""

    flip = True
    fit_threshold = staticmethod(find_best_insightface_threshold)


def recognises(settings: BenchmarkSettings, paths: Sequence[str]) -> bool:
    """Return whether `settings.root` is a .bin file."""
    return settings.root is not None and settings.root.suffix == ".bin"


def read(settings: BenchmarkSettings, paths: Sequence[str], workspace: Path) -> BinBenchmark:
    """Open the .bin file `settings.root`. A subject is a group of images that genuine pairs or equal bytes connect."""
    file = settings.root
    if not file:
        raise FgfError("benchmark=bin needs its file. Add benchmark.root=FILE.")
    if not file.stat().st_size:
        raise FgfError(f"{file} is empty. Download or copy it again.")
    content = load_restricted_pickle(file)
    try:
        buffers, flags = content
        images = list(map(convert_to_bytes, buffers))
        is_genuine = np.array(flags, bool)
        pairs = np.arange(len(images)).reshape(len(is_genuine), 2)
    except (TypeError, ValueError) as error:
        raise FgfError(f"{file} is not an InsightFace benchmark: a list of images and a list of flags.") from error
    if not images:
        raise FgfError(f"{file} has no pairs: its lists of images and flags are empty.")
    first_row_by_image: dict[bytes, int] = {}
    copy_edges = [(row, first_row_by_image.setdefault(image, row)) for row, image in enumerate(images)]
    labels = label_connected_components(len(images), np.concatenate([pairs[is_genuine], copy_edges]))
    ids = [str(label) for label in range(labels.max() + 1)]
    faces = FaceSet(file, MemoryStore(images), labels, ids, ids).mark_aligned()
    return BinBenchmark(name=file.stem, faces=faces, has_ids=False, pairs=pairs, same=is_genuine)
