"""IJB-B and IJB-C, as InsightFace distributes them. Pairs compare templates, each pooled from several images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import torch
from torch import Tensor

from fgf.data import folders
from fgf.data.benchmark import Benchmark, BenchmarkSettings
from fgf.data.benchmark.pairs import label_connected_components
from fgf.data.conditions import Conditions
from fgf.data.face_set import FaceSet
from fgf.data.parsing.columns import read_columns
from fgf.data.stores import FileStore
from fgf.errors import FgfError
from fgf.metrics.identification import Galleries
from fgf.metrics.pairs import Pairing

OPTIONS: set[str] = set()
PAIRS_FILE_PATTERN = r"ijb._template_pair_label\.txt"
LANDMARKS_FILE_PATTERN = r"ijb._name_5pts_score\.txt"
TEMPLATES_FILE_PATTERN = r"ijb._face_tid_mid\.txt"
IDENTIFICATION_FILE_PATTERNS = (
    r"ijb._1N_gallery_[GS]1\.csv",
    r"ijb._1N_gallery_[GS]2\.csv",
    r"ijb._1N_probe_mixed\.csv",
)
MAX_TEMPLATE_ID = 10**8  # Limits the size of the lookup table from id to row.


@dataclass(frozen=True, kw_only=True)
class IjbBenchmark(Benchmark):
    """A benchmark whose rows are templates."""

    flip = True
    rows_are_images = False

    template_rows: np.ndarray  # (images,) the row of each image's template.
    media_ids: np.ndarray  # (images,) the still image or video that each image comes from.
    detection_scores: np.ndarray  # (images,)
    template_pairing: Pairing
    template_galleries: Galleries | None

    @cached_property
    def pairing(self) -> Pairing:
        """The listed pairs of templates."""
        return self.template_pairing

    @cached_property
    def galleries(self) -> Galleries | None:
        """The templates of the 1:N lists, or None without those lists."""
        return self.template_galleries

    @cached_property
    def conditions(self) -> Conditions:
        """Empty, since templates have no labels."""
        return {}

    def pool_embeddings(self, embeddings: Tensor) -> Tensor:
        """Weight by detection score, average within each media, and sum within each template.

        The embeddings are not normalized first, so one with a larger norm has more weight. Pooling runs on the CPU, so
        that its result does not depend on the device.
        """
        if len(embeddings) != len(self.faces):
            raise FgfError(f"There are {len(embeddings):,} embeddings for {len(self.faces):,} images.")
        media_keys = self.template_rows * (self.media_ids.max() + 1) + self.media_ids
        _, media_indices, frame_counts = np.unique(media_keys, return_inverse=True, return_counts=True)
        weights = self.detection_scores / frame_counts[media_indices]
        order = self.template_rows.argsort(kind="stable")
        offsets = np.searchsorted(self.template_rows[order], np.arange(len(self.template_pairing.subjects)))
        templates = torch.nn.functional.embedding_bag(
            torch.from_numpy(order),
            embeddings.cpu(),
            torch.from_numpy(offsets),
            mode="sum",
            per_sample_weights=torch.from_numpy(weights[order]).to(embeddings.dtype),
        )
        return templates.to(embeddings.device)

    def take(self, keep_mask: np.ndarray) -> Self:
        """Return the benchmark with only the images that `keep_mask` selects. Each template must keep an image."""
        if len(np.unique(self.template_rows[keep_mask])) < len(self.template_pairing.subjects):
            raise FgfError(f"A model was trained on every image of a template of {self.name}. Give another benchmark.")
        return replace(
            self,
            faces=self.faces.take(keep_mask),
            template_rows=self.template_rows[keep_mask],
            media_ids=self.media_ids[keep_mask],
            detection_scores=self.detection_scores[keep_mask],
        )


def recognises(settings: BenchmarkSettings, paths: Sequence[str]) -> bool:
    """Return whether `settings.root` has IJB's list of pairs in meta/."""
    if settings.pairs or not settings.root:
        return False
    return folders.find_file(PAIRS_FILE_PATTERN, [settings.root / "meta"]) is not None


def read(settings: BenchmarkSettings, paths: Sequence[str], workspace: Path) -> IjbBenchmark:
    """Open the directory `settings.root`, which has meta/ and optionally loose_crop/."""
    root = settings.root
    if not root:
        raise FgfError("benchmark=ijb needs the directory that contains meta/. Add benchmark.root=DIR.")
    pairs_file = _require_metadata_file(root, PAIRS_FILE_PATTERN)
    landmarks_file = _require_metadata_file(root, LANDMARKS_FILE_PATTERN)
    templates_file = _require_metadata_file(root, TEMPLATES_FILE_PATTERN)

    file_names, *coordinates, detection_scores = read_columns(landmarks_file, [str] + [float] * 11)
    _, image_template_ids, media_ids = read_columns(templates_file, [str, int, int])
    if len(image_template_ids) != len(file_names):
        raise FgfError(
            f"{templates_file} has {len(image_template_ids):,} lines for {len(file_names):,} images. "
            "Is a list truncated?"
        )
    template_ids, template_rows = np.unique(image_template_ids, return_inverse=True)
    genuine_pairs, impostor_pairs = _read_template_pairs(pairs_file, template_ids)
    template_subjects, galleries = _read_subjects(root, template_ids, genuine_pairs)

    ids = [str(subject) for subject in range(template_subjects.max() + 1)]
    landmarks = np.stack(coordinates, axis=1).astype(np.float32).reshape(-1, 5, 2)
    store = _create_store(root, file_names.tolist())
    pairing = Pairing.from_long_list(
        torch.from_numpy(template_subjects).long(), torch.from_numpy(genuine_pairs), torch.from_numpy(impostor_pairs)
    )
    return IjbBenchmark(
        name=pairs_file.name[:4].lower(),  # "ijbb" or "ijbc"
        faces=FaceSet(root, store, template_subjects[template_rows], ids, ids, {"landmarks": landmarks}),
        has_images=store.root.is_dir(),
        has_ids=False,
        template_rows=template_rows,
        media_ids=media_ids.astype(np.int64),
        detection_scores=detection_scores,
        template_pairing=pairing,
        template_galleries=galleries,
    )


def _require_metadata_file(root: Path, pattern: str) -> Path:
    file = folders.find_file(pattern, [root / "meta"])
    if not file:
        glob = pattern.replace("ijb.", "ijb*").replace("\\", "")
        raise FgfError(f"{root / 'meta'} has no {glob}.")
    return file


def _create_store(root: Path, file_names: list[str]) -> FileStore:
    if re.search(r"[/\\:]", "".join(file_names)):
        raise FgfError(f"The lists in {root / 'meta'} should name files in loose_crop, with no directory.")
    return FileStore.from_paths(root / "loose_crop", file_names)


def _read_template_pairs(file: Path, template_ids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the genuine and the impostor pairs, each as (pairs, 2) int32 template rows."""
    *id_columns, labels = read_columns(file, [int, int, int])
    pairs = torch.stack([_find_template_rows(template_ids, ids, file) for ids in id_columns], dim=1).numpy()
    if labels.min() < 0 or labels.max() > 1:
        raise FgfError(f"{file} should have two templates, and 1 or 0, on each line.")
    # A boolean mask selects from a vector faster than from a matrix, so each pair is viewed as one int64.
    packed_pairs = pairs.view(np.int64)[:, 0]
    impostor_pairs = packed_pairs[labels == 0].view(np.int32).reshape(-1, 2)
    return pairs[np.flatnonzero(labels)], impostor_pairs


def _find_template_rows(template_ids: np.ndarray, requested_ids: np.ndarray, file: Path) -> Tensor:
    """Return the int32 index in the sorted `template_ids` of each of `requested_ids`, which were read from `file`."""
    if min(template_ids[0], requested_ids.min()) < 0 or template_ids[-1] > MAX_TEMPLATE_ID:
        raise FgfError(f"{file}: templates should be numbered from 0 to {MAX_TEMPLATE_ID:,}.")
    row_by_id = np.full(template_ids[-1] + 2, -1, np.int32)  # The last entry stands for all larger ids.
    row_by_id[template_ids] = np.arange(len(template_ids))
    clipped_ids = requested_ids.clip(max=len(row_by_id) - 1)
    rows = torch.from_numpy(row_by_id).index_select(0, torch.from_numpy(clipped_ids))
    if rows.min() < 0:
        unknown_id = requested_ids[int(rows.argmin())]
        raise FgfError(f"{file} names the template {unknown_id}, which has no image. Is a list truncated?")
    return rows


def _read_subjects(
    root: Path, template_ids: np.ndarray, genuine_pairs: np.ndarray
) -> tuple[np.ndarray, Galleries | None]:
    """Return each template's subject, and the galleries of the 1:N lists if `root` has those.

    Two templates have the same subject if genuine pairs or subject ids in the 1:N lists connect them.
    """
    if not any(folders.find_file(pattern, [root / "meta"]) for pattern in IDENTIFICATION_FILE_PATTERNS):
        return label_connected_components(len(template_ids), genuine_pairs), None
    rows_by_list = []
    subject_ids_by_list = []
    for pattern in IDENTIFICATION_FILE_PATTERNS:
        file = _require_metadata_file(root, pattern)
        listed_ids, subject_ids = read_columns(file, [int, int], is_csv=True)
        rows_by_list.append(_find_template_rows(template_ids, listed_ids, file).long())
        subject_ids_by_list.append(subject_ids)

    # Connect each listed template to the first one with its subject id.
    rows = torch.cat(rows_by_list).numpy()
    _, first_indices, subjects = np.unique(np.concatenate(subject_ids_by_list), return_index=True, return_inverse=True)
    subject_edges = np.stack([rows, rows[first_indices][subjects]], axis=1)
    template_subjects = label_connected_components(len(template_ids), np.concatenate([genuine_pairs, subject_edges]))
    first, second, probes = (list_rows.unique() for list_rows in rows_by_list)
    return template_subjects, Galleries(first, second, probes, ranks_separately=True)
