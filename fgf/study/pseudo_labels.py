"""Pseudo-labels for a directory of unlabelled faces, from clusters of the old model's embeddings."""

from pathlib import Path

import numpy as np
import torch

from fgf.data.face_set import FaceSet
from fgf.data.labels import UNASSIGNED, format_pseudo_label, relabel_faces, write_label_table
from fgf.errors import FgfError
from fgf.inference.embed import Embedder
from fgf.metrics.clustering import cluster_identities
from fgf.models.face_model import FaceModel
from fgf.utils.console import log_message
from fgf.utils.filesystem import compute_digest

MIN_CLUSTER_SIZE = 3
MAX_IMAGES = 200_000


def assign_pseudo_labels(faces: FaceSet, role: str, model: FaceModel, workspace: Path, device: torch.device) -> FaceSet:
    """Return the images of `faces` that are in a cluster, with an identity for each cluster, and write their table."""
    if len(faces) > MAX_IMAGES:
        raise FgfError(f"{faces.source} has {len(faces):,} images, and labels=cluster takes {MAX_IMAGES:,}.")
    embeddings = Embedder(faces, workspace, device, allows_unreadable=True).embed(model, "the old model")
    is_readable = embeddings[:, 0].isfinite().numpy()
    if not is_readable.any():
        raise FgfError(f"None of the {len(faces):,} images of {faces.source} can be read.")
    clusters = cluster_identities(embeddings[is_readable]).numpy()
    identity_ids = np.full(len(faces), UNASSIGNED, object)
    identity_ids[is_readable] = _name_clusters(clusters, role)
    labeled_faces = relabel_faces(faces, identity_ids.tolist()).take(identity_ids != UNASSIGNED)
    if len(labeled_faces.ids) < 2:
        raise FgfError(
            f"The {len(faces):,} images of {faces.source} form {len(labeled_faces.ids)} clusters of {MIN_CLUSTER_SIZE} "
            "or more, and training takes two. labels=cluster needs several images of each of several people."
        )

    paths = faces.get_paths()
    file = workspace / "pseudo_labels" / f"{role}-{compute_digest(paths, identity_ids.tolist())[:10]}.csv"
    if not file.exists():  # The user may have edited it.
        write_label_table(file, paths, identity_ids.tolist())
    log_message(
        f"{len(labeled_faces):,} of {len(faces):,} images are in {len(labeled_faces.ids):,} clusters. To correct "
        f"these pseudo-labels, edit {file} and give it as labels=FILE."
    )
    return labeled_faces


def _name_clusters(clusters: np.ndarray, role: str) -> list[str]:
    """Number the clusters by descending size. The images of a small one are unassigned."""
    sizes = np.bincount(clusters)
    ranks = np.argsort(np.argsort(-sizes, kind="stable"))
    return [
        format_pseudo_label(role, int(ranks[cluster]) + 1) if sizes[cluster] >= MIN_CLUSTER_SIZE else UNASSIGNED
        for cluster in clusters
    ]
