"""Match benchmark subjects to training identities by name.

A match is accepted only if the normalized names are equal and unambiguous. An approximate match goes to review.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
from anyascii import anyascii
from rapidfuzz import fuzz, process

from fgf.data.names import Match, is_anonymous, normalize_name
from fgf.overlap.matches import Matches

MIN_SIMILARITY = 87  # rapidfuzz's ratio, in percent. No value separates misspellings from different identities.
QUERIES_PER_BATCH = 512


def match_names(
    subjects: Sequence[str], identity_names: Sequence[str], aliases: Mapping[str, Sequence[str]] | None = None
) -> Matches:
    """Match `subjects` to `identity_names`, which has one entry for each identity in the training set.

    `aliases` maps a subject's normalized name to its other spellings.
    """
    names_by_key = defaultdict(list)
    for name in identity_names:
        names_by_key[normalize_name(name)].append(name)

    matches = {}
    unmatched_spellings = []
    for index, subject in enumerate(subjects):
        spellings = [subject, *(aliases or {}).get(normalize_name(subject), ())]
        known_spelling = next((spelling for spelling in spellings if normalize_name(spelling) in names_by_key), None)
        if known_spelling is None:
            unmatched_spellings += [(index, spelling) for spelling in spellings if not is_anonymous(spelling)]
            continue
        equal_names = names_by_key[normalize_name(known_spelling)]
        if len(equal_names) > 1:
            matches[index] = Match(equal_names[0], "shared name", "review")
        else:
            matches[index] = create_accepted_match(subject, equal_names[0])

    candidates = [names[0] for names in names_by_key.values() if not is_anonymous(names[0])]
    approximate_matches = _find_approximate_matches([spelling for _, spelling in unmatched_spellings], candidates)
    for (index, _), match in zip(unmatched_spellings, approximate_matches, strict=True):
        if match:
            matches.setdefault(index, match)
    return matches


def create_accepted_match(subject: str, identity_name: str) -> Match:
    """Return an accepted match whose method states how the two names relate: exact, folded or alias."""
    if identity_name == subject:
        return Match(identity_name, "exact", "accepted")
    if normalize_name(identity_name) == normalize_name(subject):
        return Match(identity_name, "folded", "accepted")
    return Match(identity_name, "alias", "accepted")


def _find_approximate_matches(queries: list[str], names: list[str]) -> list[Match | None]:
    """Return each query's closest name, by shared words or else by spelling, or None if no name is close."""
    if not names:
        return [None] * len(queries)
    name_words = [_split_words(name) for name in names]
    ascii_names = [_transliterate_name(name) for name in names]
    indices_by_word = defaultdict(list)
    for index, words in enumerate(name_words):
        for word in words:
            indices_by_word[word].append(index)

    def find_match(query: str, similarities: np.ndarray) -> Match | None:
        query_words = _split_words(query)
        related_indices = sorted({index for word in query_words for index in indices_by_word.get(word, ())})
        nested_indices = [index for index in related_indices if _are_nested(query_words, name_words[index])]
        if nested_indices:
            best_index = max(nested_indices, key=lambda index: (name_words[index] == query_words, similarities[index]))
            method = "name order" if name_words[best_index] == query_words else "extra words"
            return Match(names[best_index], method, "review")
        if similarities.max() >= MIN_SIMILARITY:
            return Match(names[similarities.argmax()], "spelling", "review")
        return None

    matches: list[Match | None] = []
    for start in range(0, len(queries), QUERIES_PER_BATCH):
        batch = queries[start : start + QUERIES_PER_BATCH]
        ascii_batch = [_transliterate_name(query) for query in batch]
        similarity_matrix = process.cdist(ascii_batch, ascii_names, scorer=fuzz.ratio, dtype=np.uint8, workers=-1)
        matches += map(find_match, batch, similarity_matrix)
    return matches


def _split_words(name: str) -> frozenset[str]:
    """Return the lowercase ASCII words of `name`, splitting camel case too.

    >>> sorted(_split_words("SalmanKhan,_Jr."))
    ['jr', 'khan', 'salman']
    """
    spaced_name = re.sub(r"(?<=[a-z]{3})(?=[A-Z])", " ", anyascii(name).replace("'", ""))
    return frozenset(re.findall(r"[a-z0-9]+", spaced_name.lower()))


def _transliterate_name(name: str) -> str:
    """Return `name` in normalized ASCII, or unchanged if it has no transliteration."""
    return normalize_name(anyascii(name)) or name


def _are_nested(first_words: frozenset[str], second_words: frozenset[str]) -> bool:
    """Return whether one name contains all words of the other, and both have at least two."""
    return min(len(first_words), len(second_words)) >= 2 and (
        first_words <= second_words or second_words <= first_words
    )
