"""Determine which directory level is the identity: identity/image, identity/condition/image or split/identity/image."""

import re
from collections.abc import Iterable, Sequence
from itertools import takewhile

from fgf.errors import FgfError, format_truncated_list

SPLIT_NAME_PATTERNS = {
    "train": r"(vggface2_)?train(ing)?",
    "test": r"(vggface2_)?test(ing)?",
    "val": r"val(id(ation)?)?|dev|eval",
}
MIN_UNAMBIGUOUS_IDENTITIES = 20  # This many top-level directories are identities, unless names show otherwise.
VERSION = 2  # Part of the key of a cached index. Increment it when a layout that was accepted no longer is.

# Dev and Val are omitted, because they are also given names.
NON_IDENTITY_PATTERN = re.compile(
    r"(?i:(train(ing)?|test(ing)?|valid(ation)?|eval|unsorted|unlabell?ed|unknown|misc|others?)"
    r"([ _-]?(set|data|images|faces))?)|val"
)
GROUP_NAME_PATTERN = re.compile(r"[a-z]|(group|part|batch|fold|shard|split|set|site|team)[ _-]?\w{1,3}", re.IGNORECASE)
FULL_NAME_PATTERN = re.compile(r"[^\W\d_]{2,}([ _-][^\W\d_]+\.?)+")
NUMBER_PATTERN = re.compile(r"\d+")
SUBJECT_ID_PATTERN = re.compile(r"(s|p|n|id|subject|person|identity)[ _-]?\d+|m\.\w+", re.IGNORECASE)


def parse_split_name(name: str) -> str | None:
    """Return "train", "test" or "val" if the directory or file stem `name` denotes that split, or else None."""
    return next((split for split, pattern in SPLIT_NAME_PATTERNS.items() if re.fullmatch(pattern, name.lower())), None)


def check_identity_level(directories: Sequence[Sequence[str]], source_name: str) -> None:
    """Raise FgfError if the second directory level, and not the first, could be the identities.

    `directories` has the directory components of each image's path. `source_name` identifies the set in the message.
    """
    top_names = {parts[0] for parts in directories}
    nested_directories = [tuple(parts[:2]) for parts in directories if len(parts) > 1]
    if len(nested_directories) <= len(directories) / 2:
        return
    subdirectories = set(nested_directories)
    parent_names = {parent for parent, _ in subdirectories}
    subdirectory_names = {name for _, name in subdirectories}
    # Conditions, such as frontal and profile, are few, and recur under each identity.
    has_conditions = len(top_names) >= max(len(subdirectory_names), 3)
    if has_conditions or len(subdirectories) == len(parent_names):
        return
    has_many_parents = len(top_names) >= MIN_UNAMBIGUOUS_IDENTITIES and len(parent_names) > len(top_names) / 2
    if has_many_parents and not _has_group_names(top_names, subdirectory_names):
        return
    raise FgfError(
        f"{source_name} has nested directories, and either level could be the identities: "
        f"{format_truncated_list(sorted(top_names))}, or {format_truncated_list(sorted(subdirectory_names))}.\n"
        "Give the directory that has one subdirectory for each identity. If this is that directory, set "
        "subfolders=true for the set. For a benchmark of group/person/image, set grouped=true."
    )


def check_identity_names(names: Iterable[str], source_name: str) -> None:
    """Raise FgfError if one of the identities' directory `names` denotes a split or unlabeled images."""
    if suspect_names := sorted(filter(NON_IDENTITY_PATTERN.fullmatch, names)):
        raise FgfError(
            f"{source_name} has {format_truncated_list(f'{name}/' for name in suspect_names)} beside the identities' "
            "directories. Move it elsewhere, or if it is one identity, set subfolders=true for the set."
        )


def count_common_directories(components: Sequence[Sequence[str]]) -> int:
    """Return how many leading components all paths share, excluding the last component of each."""
    levels = zip(*(parts[:-1] for parts in components), strict=False)
    return len(list(takewhile(lambda names: len(set(names)) == 1, levels)))


def infer_identities(paths: Sequence[str], subfolders: bool = False) -> list[str]:
    """Return the identity of each of `paths`, which use forward slashes and have an unknown root.

    The identity is the first directory after the common prefix and any split name. `subfolders` skips the check that
    this level is unambiguous.

    >>> infer_identities(["data/train/al/1.jpg", "data/test/bo/1.jpg"])
    ['al', 'bo']
    """
    directories = [path.split("/")[:-1] for path in paths]
    prefix_length = count_common_directories(directories)
    directories = [parts[prefix_length:] for parts in directories]
    directories = [parts[1:] if len(parts) > 1 and parse_split_name(parts[0]) else parts for parts in directories]
    if not subfolders:
        check_identity_level(directories, "The list of paths")
        check_identity_names({parts[0] for parts in directories}, "The list of paths")
    return [parts[0] for parts in directories]


def _has_group_names(top_names: set[str], subdirectory_names: set[str]) -> bool:
    """Return whether the names suggest group/identity/image, rather than identity/video/image."""

    def compute_match_fraction(names: set[str], *patterns: re.Pattern[str]) -> float:
        return sum(any(pattern.fullmatch(name) for pattern in patterns) for name in names) / len(names)

    if compute_match_fraction(top_names, GROUP_NAME_PATTERN) > 0.5:
        return True
    identity_patterns = FULL_NAME_PATTERN, SUBJECT_ID_PATTERN
    top_fraction = compute_match_fraction(top_names, *identity_patterns, NUMBER_PATTERN)
    return top_fraction <= 0.5 < compute_match_fraction(subdirectory_names, *identity_patterns)
