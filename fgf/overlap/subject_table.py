"""Match subjects with the subject table that fgf ships for a benchmark.

The table has a row for each subject, with its aliases and a column for each known training set. That column holds the
set's spelling of the subject, prefixed with "?" if the match is uncertain, and is empty if the set lacks the subject.
"""

from fgf.data.benchmark import Benchmark
from fgf.data.names import Match, normalize_name
from fgf.overlap.by_name import create_accepted_match, match_names
from fgf.overlap.matches import Matches

MIN_LISTED_FRACTION = 0.9  # Of a benchmark's subjects, for the table to apply to it.


def match_with_aliases(benchmark: Benchmark, identity_names: list[str]) -> Matches:
    """Match the subjects of `benchmark` to `identity_names`, using the aliases in its subject table, if it has one."""
    aliases = {subject: row["aliases"].split("|") for subject, row in benchmark.subject_table.items() if row["aliases"]}
    return match_names(benchmark.subjects, identity_names, aliases)


def get_subject_table_matches(benchmark: Benchmark, set_name: str) -> Matches | None:
    """Return the table's matches for the training set `set_name`.

    Return None if the table has no column for it, or if `benchmark` has the same layout as the table's benchmark but
    other subjects.
    """
    rows = [benchmark.subject_table.get(normalize_name(subject), {}) for subject in benchmark.subjects]
    if sum(set_name in row for row in rows) < MIN_LISTED_FRACTION * len(rows):
        return None
    matches = {}
    for index, (subject, row) in enumerate(zip(benchmark.subjects, rows, strict=True)):
        if not row:
            matches[index] = Match("", "not in the shipped list", "review")
        elif row[set_name].startswith("?"):
            matches[index] = Match(row[set_name].removeprefix("?"), "spelling", "review")
        elif row[set_name]:
            matches[index] = create_accepted_match(subject, row[set_name])
    return matches
