"""Combine matches by name and by face, and apply the user's decisions to them."""

from dataclasses import replace
from pathlib import Path

from fgf.data.names import Match, is_anonymous, normalize_name
from fgf.data.parsing.text import read_named_columns
from fgf.errors import FgfError, format_suggestion

DECISION_COLUMNS = ("subject", "set", "status")
DECISION_BY_STATUS = {
    **dict.fromkeys(["accepted", "accept", "same", "yes"], "accepted"),
    **dict.fromkeys(["rejected", "reject", "different", "no"], "rejected"),
    "review": "review",
}

type Matches = dict[int, Match]  # By subject index. A subject that is not in the training set has no entry.
type Decisions = dict[str, dict[str, str]]  # Normalized set name -> normalized subject -> "accepted" or "rejected".


def combine_matches(name_matches: Matches, face_matches: Matches) -> Matches:
    """Return `face_matches`, updated with the evidence of `name_matches`.

    A name match that the face confirms is accepted. An accepted name match without an accepted face match goes to
    review, as a namesake. A name match under review that the face does not confirm is dropped.
    """
    combined = dict(face_matches)
    for subject, name_match in name_matches.items():
        face_match = face_matches.get(subject)
        is_face_accepted = face_match is not None and face_match.status == "accepted"
        if face_match is not None and _is_confirmed(name_match, face_match):
            combined[subject] = Match(name_match.match, f"{name_match.how} and face", "accepted")
        elif name_match.status == "accepted" and not is_face_accepted:
            combined[subject] = Match(name_match.match, "namesake", "review")
    return combined


def read_decisions(path: Path, subjects: list[str]) -> Decisions:
    """Read the user's decisions from `path`, an edited copy of overlap.csv. `subjects` lists the valid subjects."""
    subject_keys = set(map(normalize_name, subjects))
    decisions: Decisions = {}
    for line_number, (subject, set_name, status) in read_named_columns(path, DECISION_COLUMNS, "overlap.csv"):
        location = f"{path}, line {line_number}"
        subject_key = normalize_name(subject)
        decision = DECISION_BY_STATUS.get(normalize_name(status))
        if decision is None:
            raise FgfError(f"{location}: the status must be accepted, rejected or review, not {status!r}.")
        if subject_key not in subject_keys:
            raise FgfError(f"{location}: the benchmark has no {subject!r}.{format_suggestion(subject, subjects)}")
        set_decisions = decisions.setdefault(normalize_name(set_name), {})
        if decision == "review":
            continue
        if set_decisions.get(subject_key, decision) != decision:
            raise FgfError(f"{location}: {subject} is both accepted and rejected for {set_name}.")
        set_decisions[subject_key] = decision
    return decisions


def apply_decisions(matches: Matches, set_decisions: dict[str, str], subjects: list[str]) -> Matches:
    """Return a copy of `matches` with one training set's entry of `Decisions` applied."""
    updated_matches = dict(matches)
    if not set_decisions:
        return updated_matches
    for index, subject in enumerate(subjects):
        decision = set_decisions.get(normalize_name(subject))
        match = matches.get(index, Match("", "", "review"))
        if decision == "rejected":
            updated_matches.pop(index, None)
        elif decision == "accepted" and match.status != "accepted":
            updated_matches[index] = replace(match, how="user", status="accepted")
    return updated_matches


def _is_confirmed(name_match: Match, face_match: Match) -> bool:
    """Return whether both matches name one identity. If the face's identity has no name, one must be accepted."""
    if normalize_name(face_match.match) == normalize_name(name_match.match):
        return True
    return is_anonymous(face_match.match) and "accepted" in (face_match.status, name_match.status)
