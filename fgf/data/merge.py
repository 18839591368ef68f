"""Merge face sets that may share identities."""

from collections import Counter
from pathlib import Path

import numpy as np

from fgf.data.face_set import FaceSet
from fgf.data.names import is_anonymous, is_published_id, normalize_name
from fgf.data.stores import ConcatStore


def merge_face_sets(sets: dict[str, FaceSet], same_numbers: bool = False) -> FaceSet:
    """Concatenate `sets` in order. Identities that share a key of `get_identity_keys` get one label.

    The result's ids and paths are prefixed with the keys of `sets`. A single set is returned unchanged.
    """
    if len(sets) == 1:
        return next(iter(sets.values()))
    label_by_key: dict[str, int] = {}
    ids: list[str] = []
    identities = []
    labels = []
    rows = []
    row_offset = 0
    for set_name, faces in sets.items():
        merged_labels = []
        identity_keys = get_identity_keys(faces, same_numbers)
        for identity_id, name, keys in zip(faces.ids, faces.identities, identity_keys, strict=True):
            label = next((label_by_key[key] for key in keys if key in label_by_key), len(ids))
            if label == len(ids):
                ids.append(f"{set_name}/{identity_id}")
                identities.append(ids[-1] if is_anonymous(name) else name)
            label_by_key |= dict.fromkeys(keys, label)
            merged_labels.append(label)
        labels.append(np.array(merged_labels, np.int32)[faces.labels])
        rows.append(faces.get_store_rows() + row_offset)
        row_offset += len(faces.store)

    detail_names = {name for faces in sets.values() for name in faces.details}
    return FaceSet(
        source=Path(" and ".join(str(faces.source) for faces in sets.values())),
        store=ConcatStore({set_name: faces.store for set_name, faces in sets.items()}),
        labels=np.concatenate(labels),
        ids=ids,
        identities=identities,
        details={name: np.concatenate([faces.get_detail(name) for faces in sets.values()]) for name in detail_names},
        rows=np.concatenate(rows),
    )


def get_identity_keys(faces: FaceSet, same_numbers: bool) -> list[list[str]]:
    """Return the keys that match each identity across sets: its published id, and its name if unique in `faces`.

    A bare number, such as 017, is a key only with `same_numbers`, which states that the sets share their numbering.
    """
    normalized_names = list(map(normalize_name, faces.identities))
    name_counts = Counter(normalized_names)
    identity_keys = []
    for identity_id, name, normalized_name in zip(faces.ids, faces.identities, normalized_names, strict=True):
        keys = []
        if is_published_id(identity_id) or (same_numbers and is_anonymous(identity_id)):
            keys.append(f"id {identity_id.lower()}")
        if not is_anonymous(name) and name_counts[normalized_name] == 1:
            keys.append(normalized_name)
        identity_keys.append(keys)
    return identity_keys
