"""Notes that name subjects or paths, which a report with faces=false must not show."""

from typing import Self


class PrivateNote(str):
    """A note's text, with an `anonymous` version that names no subject and no path."""

    anonymous: str

    def __new__(cls, text: str, anonymous: str = "") -> Self:
        note = super().__new__(cls, text)
        note.anonymous = anonymous
        return note


def anonymize_note(note: str) -> str:
    """Return `note` without subjects' names and paths."""
    return note.anonymous if isinstance(note, PrivateNote) else note
