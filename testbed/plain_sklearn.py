"""A reference for DFW's GARs in NumPy and scikit-learn, independent of fgf.

Usage: python -m testbed.plain_sklearn MODEL.npz ...
"""

import sys

import numpy as np
from sklearn.metrics import roc_curve

FARS = [0.01, 0.001]
MASK_CODES_BY_PROTOCOL = {1: ([1], [3]), 2: ([2], [4]), 3: ([1, 2], [3, 4])}  # (genuine, impostor)


def build_dfw_mask(paths):
    """Return the upper triangle of DFW's mask matrix for the image `paths`, built from its definition."""
    _, subjects = np.unique([path.split("/")[-2] for path in paths], return_inverse=True)
    roles = np.array([_parse_role(path) for path in paths])
    shows_subject = roles != "I"
    is_same_subject = subjects[:, None] == subjects
    has_no_impersonator = shows_subject[:, None] & shows_subject
    has_one_impersonator = shows_subject[:, None] != shows_subject
    is_normal_and_validation = (roles == "N")[:, None] & (roles == "V")
    mask = np.zeros(is_same_subject.shape, np.int8)
    mask[has_no_impersonator] = 4
    mask[is_same_subject & has_no_impersonator] = 2
    mask[is_same_subject & has_one_impersonator] = 3
    mask[is_same_subject & (is_normal_and_validation | is_normal_and_validation.T)] = 1
    return np.triu(mask, 1)


def compute_sklearn_roc(is_genuine, scores):
    """Return (FARs, GARs) at every distinct score."""
    return roc_curve(is_genuine, scores, drop_intermediate=False)[:2]


def compute_gars(embeddings, mask, compute_roc=compute_sklearn_roc):
    """Return the GAR for each protocol and each of FARS, in that order."""
    unit_embeddings = embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True)
    is_used = mask > 0
    scores = (unit_embeddings @ unit_embeddings.T)[is_used]
    codes = mask[is_used]
    results = []
    for genuine_codes, impostor_codes in MASK_CODES_BY_PROTOCOL.values():
        is_in_protocol = np.isin(codes, genuine_codes + impostor_codes)
        fars, gars = compute_roc(np.isin(codes[is_in_protocol], genuine_codes), scores[is_in_protocol])
        results += [float(gars[fars <= target_far].max()) for target_far in FARS]
    return results


def _parse_role(path):
    """Return I (impersonator), D (disguised), V (validation) or N (normal)."""
    stem = path.split("/")[-1].rsplit(".", 1)[0]
    if "_I_" in stem:
        return "I"
    if "_h_" in stem:
        return "D"
    return "V" if stem.endswith("_a") else "N"


if __name__ == "__main__":
    dfw_mask = build_dfw_mask(np.load(sys.argv[1])["paths"].tolist())
    for npz_path in sys.argv[1:]:
        print(npz_path, compute_gars(np.load(npz_path)["embeddings"], dfw_mask))
