"""Normalize and classify the names and ids of identities."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from anyascii import anyascii

MID_PATTERN = re.compile(r"m\.[0-9a-z_]+")  # A Freebase machine id, as MS-Celeb-1M uses.
VGGFACE2_ID_PATTERN = re.compile(r"n\d{6}")
# An optional set prefix, and then a number with a short prefix, an MID, or a hash or UUID.
_ANONYMOUS_PATTERN = re.compile(r"(\w+/)?([a-z]{0,8}[ ._-]?\d+|m\.[0-9a-z_]+|[0-9a-f-]{16,})", re.IGNORECASE)


@dataclass(frozen=True)
class Match:
    """The identity in a training set that matches a benchmark subject. Study records store these fields."""

    match: str  # The identity's name in the training set.
    how: str  # The evidence, such as "exact", "alias" or "face".
    status: Literal["accepted", "review"]


def normalize_name(name: str) -> str:
    """Remove case, accents, spaces and punctuation from `name`.

    Non-Latin letters are not transliterated, because that would merge different names.

    >>> normalize_name("Goran_Višnjić")
    'goranvisnjic'
    >>> normalize_name("王伟") == normalize_name("王薇")
    False
    """
    if not name.isascii():
        name = "".join(map(_transliterate_character, unicodedata.normalize("NFKC", name)))
    return re.sub(r"[\x00-/:-@\[-`{-\x7f]", "", name.casefold()) or name  # Non-alphanumeric ASCII.


def _transliterate_character(character: str) -> str:
    """Convert `character` to ASCII, unless it is a letter of a non-Latin script."""
    is_letter = unicodedata.category(character) in ("Lu", "Ll", "Lo", "Mc", "Mn")
    is_latin = unicodedata.name(character, "").startswith(("LATIN", "COMBINING"))
    return character if is_letter and not is_latin else anyascii(character)


def is_published_id(identity_id: str) -> bool:
    """Return whether `identity_id` is a VGGFace2 id or an MID, which denotes the same identity in every set."""
    identity_id = identity_id.lower()
    return bool(MID_PATTERN.fullmatch(identity_id) or VGGFACE2_ID_PATTERN.fullmatch(identity_id))


def is_anonymous(name: str) -> bool:
    """Return whether `name` is only an id, such as n000002, m.0107_f or 17."""
    return _ANONYMOUS_PATTERN.fullmatch(name) is not None
