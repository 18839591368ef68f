"""The words and numbers that label a pair as genuine or impostor."""

import re
from functools import lru_cache

PAIR_LABELS = {
    **dict.fromkeys(("1", "+1", "true", "yes", "same", "genuine", "match", "mated", "target"), True),
    **dict.fromkeys(("0", "-1", "false", "no", "diff", "different", "impostor", "imposter"), False),
    **dict.fromkeys(("nonmatch", "non-match", "nonmated", "non-mated", "nontarget"), False),
}


@lru_cache  # A file repeats a few labels millions of times.
def parse_pair_label(text: str) -> bool | None:
    """Return True for a genuine pair's label, False for an impostor pair's, and None for any other text.

    >>> parse_pair_label("1.0e+00"), parse_pair_label("Impostor"), parse_pair_label("0.5")
    (True, False, None)
    """
    normalized = text.lower().replace("\u2212", "-")
    return PAIR_LABELS.get(re.sub(r"([.,]0+)?(e\+?0+)?$", "", normalized, count=1))
