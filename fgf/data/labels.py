"""Datasets whose labels do not come from their layout: no labels yet, or a table of them."""

import csv
import io
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from fgf.data import folders
from fgf.data.face_set import FaceSet
from fgf.data.parsing.manifests import read_manifest
from fgf.errors import FgfError
from fgf.utils.filesystem import write_text

UNASSIGNED = "unassigned"  # In a table of labels, it leaves an image out.


def format_pseudo_label(set_name: str, number: int) -> str:
    """Return the id of a cluster, by which `has_pseudo_labels` recognizes it in a table that the user gives back."""
    return f"{set_name}_cluster_{number:04d}"


def has_pseudo_labels(faces: FaceSet) -> bool:
    """Return whether any identity of `faces` is a cluster that fgf found."""
    return any(re.search(r"_cluster_\d{4,}$", identity_id) for identity_id in faces.ids if "_cluster_" in identity_id)


def open_unlabeled_images(root: Path) -> FaceSet:
    """Open every image below `root`, with one identity for each. Subdirectories mean nothing."""
    paths = sorted(filter(folders.is_image, folders.walk_files(root))) if root.is_dir() else []
    if not paths:
        raise FgfError(f"{root} is not a directory with images.")
    return folders.from_index(root, folders.index_paths(paths, paths, exact_labels=True))


def open_with_label_table(root: Path, file: Path) -> FaceSet:
    """Open the images below `root` that the table `file` assigns to an identity."""
    rows = [row for row in zip(*read_manifest(file), strict=True) if row[1].lower() != UNASSIGNED]
    if not rows:
        raise FgfError(f"{file} assigns no image to a person.")
    paths, identity_ids = zip(*rows, strict=True)
    if not (root / paths[0]).is_file():
        raise FgfError(f"{file} lists {paths[0]}, which is not in {root}.")
    return folders.from_index(root, folders.index_paths(paths, identity_ids))


def write_label_table(file: Path, paths: Sequence[str], identity_ids: Sequence[str]) -> None:
    """Write a table that `open_with_label_table` reads, sorted by identity."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerow(["path", "person"])
    for identity_id, path in sorted(zip(identity_ids, paths, strict=True)):
        writer.writerow([f"./{path}", identity_id])  # The prefix keeps a spreadsheet from taking it for a formula.
    write_text(file, buffer.getvalue())


def label_each_image(faces: FaceSet) -> FaceSet:
    """Return `faces` with an identity for each image."""
    ids = [f"image {index}" for index in range(len(faces))]
    return replace(faces, labels=np.arange(len(faces), dtype=np.int32), ids=ids, identities=ids)


def relabel_faces(faces: FaceSet, identity_ids: Sequence[str]) -> FaceSet:
    """Return `faces` with the identity id of each image replaced. An id that `faces` has keeps its name."""
    name_by_id = dict(zip(faces.ids, faces.identities, strict=True))
    unique_ids, labels = np.unique(identity_ids, return_inverse=True)
    ids = unique_ids.tolist()
    identities = [name_by_id.get(identity_id, identity_id) for identity_id in ids]
    return replace(faces, labels=labels.astype(np.int32), ids=ids, identities=identities)
