"""A reference for IJB-C's 1:1 protocol in pandas and scikit-learn, independent of fgf."""

import numpy as np
import pandas as pd
from sklearn.metrics import roc_curve

FARS = [1e-2, 1e-3, 1e-4, 1e-5, 1e-6]
PAIRS_PER_BATCH = 100_000


def compute_gars(root, npz_path):
    """Return the GAR at each of FARS, from the metadata under `root` and the image embeddings in `npz_path`."""

    def read_table(name):
        return pd.read_csv(root / "meta" / f"ijbc_{name}.txt", sep=" ", header=None)

    images = read_table("face_tid_mid")  # Columns: file name, template ID, media ID.
    pairs = read_table("template_pair_label").to_numpy()  # Columns: two template IDs, label.
    detection_scores = read_table("name_5pts_score")[11].to_numpy(np.float32)

    weighted_embeddings = np.load(npz_path)["embeddings"] * detection_scores[:, None]
    media_means = pd.DataFrame(weighted_embeddings).groupby([images[1], images[2]]).mean()
    template_sums = media_means.groupby(level=0).sum()
    templates = template_sums.to_numpy(copy=True)
    templates = np.ascontiguousarray(templates / np.linalg.norm(templates, axis=1, keepdims=True))

    first_rows, second_rows = (template_sums.index.get_indexer(pairs[:, side]) for side in (0, 1))
    scores = []
    for start in range(0, len(pairs), PAIRS_PER_BATCH):
        batch = slice(start, start + PAIRS_PER_BATCH)
        scores.append((templates[first_rows[batch]] * templates[second_rows[batch]]).sum(axis=1))
    fars, gars, _ = roc_curve(pairs[:, 2], np.concatenate(scores), drop_intermediate=False)
    return [gars[fars <= target_far].max() for target_far in FARS]
