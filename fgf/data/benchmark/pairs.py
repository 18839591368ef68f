"""A list of pairs, with ten-fold accuracy."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fgf.data import folders
from fgf.data.benchmark import Benchmark, BenchmarkSettings, open_benchmark
from fgf.data.datasets import cfp
from fgf.data.datasets.factory import find_dataset
from fgf.data.parsing.pair_lists import PairList, read_pairs
from fgf.data.parsing.pair_subjects import infer_subject_names
from fgf.errors import FgfError, format_truncated_list
from fgf.metrics.pairs import Pairing
from fgf.metrics.tenfold import FOLD_COUNT, compute_tenfold_accuracy, find_best_threshold
from fgf.utils.notes import PrivateNote

OPTIONS = {"pairs", "boxes", "aligned"}


@dataclass(frozen=True, kw_only=True)
class PairListBenchmark(Benchmark):
    """A benchmark that compares only the listed `pairs`."""

    fit_threshold = staticmethod(find_best_threshold)

    pairs: np.ndarray  # (pairs, 2) image indices
    same: np.ndarray  # (pairs,) whether each is genuine, like the `issame` of LFW and InsightFace.
    is_complete: bool = True  # Whether it has every pair of the list, which the folds require.

    @cached_property
    def pairing(self) -> Pairing:
        """The listed pairs, in order."""
        subjects = torch.tensor(self.faces.labels, dtype=torch.long)
        return Pairing.from_list(subjects, torch.tensor(self.pairs), torch.tensor(self.same))

    def take(self, keep_mask: np.ndarray) -> Self:
        """Return the benchmark with only the images that `keep_mask` selects, and the pairs of two such images."""
        pair_mask = keep_mask[self.pairs].all(axis=1)
        new_indices = keep_mask.cumsum() - 1
        return replace(
            self,
            faces=self.faces.take(keep_mask),
            pairs=new_indices[self.pairs[pair_mask]],
            same=self.same[pair_mask],
            is_complete=bool(pair_mask.all()),
        )

    def compute_protocol_metrics(self, listed_scores: Tensor) -> dict[str, float]:
        """Return the mean and standard deviation of the ten-fold accuracy, or {} if the list is incomplete."""
        if len(self.same) < FOLD_COUNT or not self.is_complete:
            return {}
        accuracies = compute_tenfold_accuracy(listed_scores.cpu(), torch.tensor(self.same), self.fit_threshold)
        return {"accuracy": float(accuracies.mean()), "accuracy_std": float(accuracies.std(correction=0))}


def recognises(settings: BenchmarkSettings, paths: Sequence[str]) -> bool:
    """Return whether `settings.pairs` is given."""
    return settings.pairs is not None


def read(settings: BenchmarkSettings, paths: Sequence[str], workspace: Path) -> Benchmark:
    """Open the list `settings.pairs`, or else pairs.txt in or next to `settings.root`."""
    root = settings.root
    file = settings.pairs
    if not file and root:
        file = folders.find_file(r"pairs\.txt", [root, root.parent])
    if not file:
        raise FgfError("No pairs.txt was found. Add benchmark.pairs=FILE.")
    if cfp.find_root(file):
        return open_benchmark(settings.model_copy(update={"kind": "cfp"}), workspace)
    return create_pair_benchmark(file.stem, read_pairs(file), root, settings)


def create_pair_benchmark(
    name: str, pair_list: PairList, root: Path | None, settings: BenchmarkSettings
) -> PairListBenchmark:
    """Create the benchmark of `pair_list`, whose images are under `root`, or unavailable if that is None.

    Pairs with a missing image are dropped, with a note.
    """
    unique_paths, image_indices = np.unique(pair_list.paths, return_inverse=True)
    paths = unique_paths.tolist()
    pairs = image_indices.reshape(-1, 2)
    is_genuine = np.array(pair_list.is_genuine)
    names = pair_list.get_subjects(paths) if pair_list.get_subjects else infer_subject_names(paths, pairs, is_genuine)
    subjects = names or [str(label) for label in label_connected_components(len(paths), pairs[is_genuine])]

    exists_mask = np.ones(len(paths), bool)
    if root:
        root = _find_image_root(root, paths)
        if pair_list.has_assumed_suffixes:
            paths = _resolve_suffixes(root, paths)
        exists_mask = np.array([(root / path).is_file() for path in paths])

    benchmark = PairListBenchmark(
        name=name,
        faces=folders.from_index(root or Path(), folders.index_paths(paths, subjects)),
        has_images=bool(root),
        has_ids=bool(names),
        pairs=pairs,
        same=is_genuine,
    )
    if not exists_mask.all():
        benchmark = _drop_missing_images(benchmark, exists_mask)
    faces = folders.add_lfw_regions(benchmark.faces) if settings.boxes else benchmark.faces
    return replace(benchmark, faces=faces.apply_crop_flags(settings.boxes, settings.aligned))


def label_connected_components(node_count: int, edges: np.ndarray) -> np.ndarray:
    """Return each node's component in the graph with (edges, 2) `edges`. Over genuine pairs, these are subjects."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    _, labels = connected_components(coo_array((np.ones(len(edges)), edges.T), shape=(node_count, node_count)))
    return labels


def _find_image_root(root: Path, paths: list[str]) -> Path:
    """Return `root` or its train split if that has any of `paths`, and otherwise its test split."""
    if any((root / path).exists() for path in paths):
        return root
    with suppress(FgfError):  # There may be no train split.
        train_root = find_dataset(root, "train")
        if any((train_root / path).exists() for path in paths):
            return train_root
    return find_dataset(root, "test")


def _resolve_suffixes(root: Path, paths: list[str]) -> list[str]:
    """Replace each of `paths` that does not exist with an image that differs only in its suffix, if there is one."""
    path_by_key: dict[str, str] = {}
    for subject in set(folders.get_top_directories(paths)):
        if (root / subject).is_dir():
            for file in filter(folders.is_image, folders.walk_files(root / subject)):
                path_by_key[folders.get_path_key(f"{subject}/{file}")] = f"{subject}/{file}"
    return [path if (root / path).exists() else path_by_key.get(folders.get_path_key(path), path) for path in paths]


def _drop_missing_images(benchmark: PairListBenchmark, exists_mask: np.ndarray) -> PairListBenchmark:
    missing_paths = format_truncated_list(np.array(benchmark.paths)[~exists_mask])
    pair_mask = exists_mask[benchmark.pairs].all(axis=1)
    if not pair_mask.any():
        raise FgfError(f"{benchmark.faces.source} lacks the images that {benchmark.name} lists: {missing_paths}.")
    summary = (
        f"Only {pair_mask.sum():,} of the list's {len(pair_mask):,} pairs are scored, so the figures cannot be "
        "compared with published ones. The others lack an image"
    )
    note = PrivateNote(f"{summary}: {missing_paths}.", f"{summary}.")
    keep_mask = np.isin(np.arange(len(exists_mask)), benchmark.pairs[pair_mask])
    return replace(benchmark.take(keep_mask), notes=(note,))
