"""The exception that users see without a traceback, and helpers that format its messages."""

from collections.abc import Iterable
from difflib import get_close_matches


class FgfError(ValueError):
    """Invalid input. The message names the file or option, the cause and the fix."""


def format_suggestion(word: str, choices: Iterable[str]) -> str:
    """Return a sentence, with a leading space, that suggests the choice closest to `word`, or "" if none is close.

    >>> format_suggestion("cosfce", ["arcface", "cosface"])
    ' Did you mean cosface?'
    """
    close_matches = get_close_matches(word, list(choices), n=1)
    return f" Did you mean {close_matches[0]}?" if close_matches else ""


def format_truncated_list(items: Iterable[object], limit: int = 3) -> str:
    """Join the first `limit` of `items` with commas, and count the rest.

    >>> format_truncated_list("abcde")
    'a, b, c and 2 more'
    """
    texts = [str(item) for item in items]
    suffix = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + suffix


def summarize_error(error: BaseException) -> str:
    """Return the first line of the message of `error`, or its type's name if the message is empty."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
