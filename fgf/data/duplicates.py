"""Find copies of an image, including resized and re-encoded ones, by comparing thumbnails."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from fgf.data import images
from fgf.data.cache import Arrays, load_or_build_arrays
from fgf.data.face_set import FaceSet, UnreadableImageError
from fgf.data.hashes import compute_image_hashes
from fgf.utils.console import report_progress, track_progress
from fgf.utils.filesystem import compute_array_digest
from fgf.utils.system import get_cpu_count

THUMBNAIL_VERSION = 2  # Increment it when the same image would give another thumbnail.
THUMBNAIL_SIDE = 16
# Copies pass both tests. The first alone would also accept studio images from one session.
MIN_EDGE_CORRELATION = 0.97
MAX_PIXEL_DIFFERENCE = 7  # Of 255, after the mean difference is subtracted.
BLOCK_SIZE = 2048


def compute_thumbnails(faces: FaceSet, workspace: Path) -> np.ndarray:
    """Return (images, 16, 16) grayscale thumbnails, cached in `workspace`. An unreadable image gives zeros."""

    def build_thumbnails() -> Arrays:
        thumbnails = []
        with (
            ThreadPoolExecutor(get_cpu_count()) as pool,
            report_progress("Searching for duplicate images", len(faces)) as advance,
        ):
            for thumbnail in pool.map(lambda index: _compute_thumbnail(faces, index), range(len(faces))):
                thumbnails.append(thumbnail)
                advance(1)
        return {"thumbnails": np.array(thumbnails, np.float16)}

    key = THUMBNAIL_VERSION, compute_array_digest(compute_image_hashes(faces, workspace))
    return load_or_build_arrays(workspace, "thumbnails", key, build_thumbnails, always=True)["thumbnails"]


def find_near_duplicates(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Return (pairs, 2) indices: each thumbnail of `queries` that copies one of `references`, and that reference."""
    return _match_thumbnails(queries, references, labels=None)


def find_cross_identity_duplicates(thumbnails: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Return (pairs, 2) indices of `thumbnails` that are copies under different `labels`, the lower label first."""
    return _match_thumbnails(thumbnails, thumbnails, labels)


def _match_thumbnails(queries: np.ndarray, references: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    reference_edges = _compute_edge_vectors(references).T
    candidates = [np.empty((0, 2), int)]
    for start in track_progress("Comparing images", range(0, len(queries), BLOCK_SIZE)):
        block = slice(start, start + BLOCK_SIZE)
        correlations = _compute_edge_vectors(queries[block]) @ reference_edges
        if labels is not None:
            np.putmask(correlations, labels[block, None] >= labels, 0)
        rows = np.flatnonzero(correlations.max(axis=1) > MIN_EDGE_CORRELATION)
        candidates.append(np.stack([rows + start, correlations[rows].argmax(axis=1)], axis=1))
    pairs = np.concatenate(candidates)
    differences = queries[pairs[:, 0]].astype(np.float32) - references[pairs[:, 1]]
    differences -= differences.mean(axis=(1, 2), keepdims=True)
    return pairs[np.abs(differences).max(axis=(1, 2)) <= MAX_PIXEL_DIFFERENCE]


def _compute_edge_vectors(thumbnails: np.ndarray) -> np.ndarray:
    """Return each thumbnail's Laplacian as a unit vector, or zeros for a uniform image.

    The Laplacian removes low frequencies, in which any two portraits are similar.
    """
    pixels = thumbnails.astype(np.float32)
    neighbor_sums = pixels[:, :-2, 1:-1] + pixels[:, 2:, 1:-1] + pixels[:, 1:-1, :-2] + pixels[:, 1:-1, 2:]
    edges = (4 * pixels[:, 1:-1, 1:-1] - neighbor_sums).reshape(len(pixels), -1)
    norms = np.linalg.norm(edges, axis=1, keepdims=True)
    return edges / np.where(norms > 1, norms, np.inf)


def _compute_thumbnail(faces: FaceSet, index: int) -> np.ndarray:
    shape = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    try:
        with faces.wrap_read_errors(index):
            image = images.open_image(faces.read_bytes(index))
            size = np.array(images.get_upright_size(image))
            image, scale = images.decode_scaled(image, 6 * THUMBNAIL_SIDE / size.min())
            # The size of a JPEG that is decoded at a reduced scale is rounded up, so exclude the padding.
            width, height = np.minimum(size * scale, image.size)
            return np.asarray(image.convert("F").resize(shape, images.BILINEAR, box=(0, 0, width, height)))
    except UnreadableImageError:
        return np.zeros(shape)
