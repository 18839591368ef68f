"""The subsets of a benchmark's subjects."""

from fgf.data.names import Match
from fgf.overlap.membership import Membership

MATCH = Match("name", "exact", "accepted")


def test_union_of_sets_is_covered_only_by_all_of_them():
    membership = Membership(5, {"old": {0: MATCH}, "a": {1: MATCH, 2: MATCH}, "b": {2: MATCH, 3: MATCH}})
    subsets = membership.build_subsets(membership.build_groups(["old"], ["a", "b"]))
    assert subsets["a+b_only"].set_labels == {"a", "b"}

    def list_covered_subsets(set_labels):
        return [name for name, subset in subsets.items() if subset.is_covered_by(set_labels)]

    assert list_covered_subsets(["old", "a"]) == ["old", "a", "a&b", "old_only"]
    assert list_covered_subsets(["a", "b"]) == ["a", "b", "a&b", "a+b_only"]
