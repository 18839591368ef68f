"""Write bob_measure.json: the results of bob.measure on seeded embeddings.

bob.measure needs NumPy 1, so run this in a separate environment:

    pip install bob.measure && python tests/references/bob_measure.py
"""

import json
from pathlib import Path

import numpy as np

SUBJECT_COUNT = 80
IMAGES_PER_SUBJECT = 6
EMBEDDING_SIZE = 24
CONDITION_SUM_BY_CELL = {"a": 0, "a / b": 1, "b": 2}


def generate_embeddings():
    """Return (unit embeddings, subjects, conditions). Condition 1, a subject's last three images, is noisier."""
    rng = np.random.RandomState(0)
    subjects = np.repeat(np.arange(SUBJECT_COUNT), IMAGES_PER_SUBJECT)
    conditions = np.tile(np.arange(IMAGES_PER_SUBJECT) // 3, SUBJECT_COUNT)
    noise = rng.normal(size=(len(subjects), EMBEDDING_SIZE)) * (0.7 + 0.4 * conditions[:, None])
    embeddings = rng.normal(size=(SUBJECT_COUNT, EMBEDDING_SIZE))[subjects] + noise
    return embeddings / np.linalg.norm(embeddings, axis=1, keepdims=True), subjects, conditions


def find_threshold(negative_scores, rate):
    """Return the lowest threshold that at most `rate` of `negative_scores` reach. bob accepts score >= threshold."""
    highest_rejected = np.sort(negative_scores)[-1 - int(rate * len(negative_scores))]
    return np.nextafter(highest_rejected, 2)


def main():
    """Compute the CMC, the FNIRs and each cell's (FAR, miss rate), and write them beside this file."""
    from importlib.metadata import version

    import bob.measure as bob

    embeddings, subjects, conditions = generate_embeddings()
    scores = embeddings @ embeddings.T
    is_same_subject = subjects[:, None] == subjects
    enrolled_rows = np.arange(0, len(embeddings), IMAGES_PER_SUBJECT)
    probe_rows = np.setdiff1d(np.arange(len(embeddings)), enrolled_rows)

    def search_gallery(gallery_rows):
        """Return (non-mate scores, mate scores or None) for each probe."""
        searches = []
        for probe_row in probe_rows:
            probe_scores = scores[probe_row, gallery_rows]
            is_mate = is_same_subject[probe_row, gallery_rows]
            searches.append((probe_scores[~is_mate], probe_scores[is_mate] if is_mate.any() else None))
        return searches

    def compute_fnir(gallery_rows, fpir):
        searches = search_gallery(gallery_rows)
        non_mated_scores = [non_mate_scores.max() for non_mate_scores, mate_scores in searches if mate_scores is None]
        threshold = find_threshold(non_mated_scores, fpir)
        assert bob.false_alarm_rate(searches, threshold) == fpir
        return 1 - bob.detection_identification_rate(searches, threshold)

    is_pair = np.triu(np.ones_like(is_same_subject), 1)
    threshold = find_threshold(scores[is_pair & ~is_same_subject], 0.01)
    cell_rates = {}
    for cell, condition_sum in CONDITION_SUM_BY_CELL.items():
        is_in_cell = is_pair & (conditions[:, None] + conditions == condition_sum)
        impostor_scores = scores[is_in_cell & ~is_same_subject]
        cell_rates[cell] = bob.farfrr(impostor_scores, scores[is_in_cell & is_same_subject], threshold)

    galleries = enrolled_rows[::2], enrolled_rows[1::2]
    reference = {
        "version": version("bob.measure"),
        "cmc": bob.cmc(search_gallery(enrolled_rows))[:20].tolist(),
        "fnir": {fpir: np.mean([compute_fnir(rows, fpir) for rows in galleries]) for fpir in (0.1, 0.01)},
        "groups": cell_rates,
    }
    Path(__file__).with_suffix(".json").write_text(json.dumps(reference, indent=1) + "\n")


if __name__ == "__main__":
    main()
