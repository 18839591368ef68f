"""Which subjects of a held-out benchmark are in a training set of the same study."""

from fgf.data.face_set import FaceSet
from fgf.data.merge import get_identity_keys
from fgf.data.names import Match, is_anonymous, is_published_id, normalize_name
from fgf.errors import FgfError, format_truncated_list
from fgf.overlap.by_name import match_names
from fgf.overlap.identity_list import has_names


def match_within_dataset(subjects: FaceSet, training_faces: FaceSet) -> dict[str, Match]:
    """Match two splits of one dataset by id. The result maps a subject's id to its match."""
    training_ids = set(training_faces.ids)
    return {
        subject_id: Match(name, "lineage", "accepted")
        for subject_id, name in zip(subjects.ids, subjects.identities, strict=True)
        if subject_id in training_ids
    }


def match_across_datasets(subjects: FaceSet, training_faces: FaceSet, same_numbers: bool) -> dict[str, Match]:
    """Match two datasets, which hold different identities except where their names or published ids agree.

    With `same_numbers`, a bare number is the same identity in both.
    """
    matches = {}
    if has_names(subjects.identities) and has_names(training_faces.identities):
        name_matches = match_names(subjects.identities, training_faces.identities)
        matches = {subjects.ids[index]: match for index, match in name_matches.items() if not is_anonymous(match.match)}
    training_keys = zip(training_faces.identities, get_identity_keys(training_faces, same_numbers), strict=True)
    name_by_key = {key: name for name, keys in training_keys for key in keys}
    for subject_id, keys in zip(subjects.ids, get_identity_keys(subjects, same_numbers), strict=True):
        shared_keys = [key for key in keys if key in name_by_key]
        if shared_keys:
            matches.setdefault(subject_id, Match(name_by_key[shared_keys[0]], "id", "accepted"))
    return matches


def reject_ambiguous_numbers(datasets: dict[str, FaceSet]) -> None:
    """Raise if two of `datasets`, which are keyed by role, use the same bare number as an identity."""
    role_by_number: dict[str, str] = {}
    for role, faces in datasets.items():
        names_by_number = {
            normalize_name(name): name for name in faces.identities if is_anonymous(name) and not is_published_id(name)
        }
        shared_numbers = [number for number in names_by_number if number in role_by_number]
        if shared_numbers:
            names = format_truncated_list(names_by_number[number] for number in shared_numbers)
            raise FgfError(
                f"The {role_by_number[shared_numbers[0]]} and the {role} set both have people numbered {names}. Add "
                "data.same_numbers=true if those are the same people, or data.same_numbers=false if they are not."
            )
        role_by_number |= dict.fromkeys(names_by_number, role)
