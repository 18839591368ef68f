"""Remove a benchmark's subjects from a training set."""

import numpy as np

from fgf.data.benchmark import Benchmark
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.overlap.identity_list import has_names
from fgf.overlap.subject_table import match_with_aliases


def exclude_benchmark_subjects(faces: FaceSet, benchmark: Benchmark) -> FaceSet:
    """Return `faces` without the identities whose name matches a subject of `benchmark`, even approximately."""
    if faces.source != benchmark.faces.source and not (has_names(faces.identities) and has_names(benchmark.subjects)):
        raise FgfError(
            f"{faces.source} or the benchmark has no names, so the identities that they share cannot be excluded. "
            "Match them with overlap.NAME.faces=PATH, and give the matches in overlap.csv as an exclude list."
        )
    remaining_labels = list(range(len(faces.ids)))
    # Each pass finds only one match for a subject, and a subject may match several identities.
    while matches := match_with_aliases(benchmark, [faces.identities[label] for label in remaining_labels]):
        matched_names = {match.match for match in matches.values()}
        remaining_labels = [label for label in remaining_labels if faces.identities[label] not in matched_names]
    return faces.take(np.isin(faces.labels, remaining_labels))
