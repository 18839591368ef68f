"""The subject table that fgf ships for DFW."""

import pytest

from fgf.data.benchmark import BenchmarkSettings, open_benchmark
from fgf.data.names import Match
from fgf.overlap.by_name import match_names
from fgf.overlap.identity_list import read_identity_names
from fgf.overlap.subject_table import get_subject_table_matches, match_with_aliases


def select_accepted(matches):
    return {subject: match for subject, match in matches.items() if match.status == "accepted"}


@pytest.mark.parametrize(
    ("set_name", "file_name", "count_without_aliases"),
    [("vggface2", "identity_meta.csv", 122), ("vggface", "vggface_names.txt", 207)],
)
def test_table_agrees_with_the_published_name_lists(real_data, tmp_path, set_name, file_name, count_without_aliases):
    benchmark = open_benchmark(BenchmarkSettings(root=real_data / "dfw"), tmp_path)
    identity_names = read_identity_names(real_data / "names" / file_name, tmp_path)
    assert len(select_accepted(match_names(benchmark.subjects, identity_names))) == count_without_aliases
    expected = select_accepted(match_with_aliases(benchmark, identity_names))
    assert select_accepted(get_subject_table_matches(benchmark, set_name)) == expected


@pytest.mark.parametrize(
    ("subject", "expected"), [("Oprah", {0: Match("Oprah_Winfrey", "alias", "accepted")}), ("Amber_Otter", None)]
)
def test_table_applies_only_to_dfw_subjects(tmp_path, subject, expected):
    benchmark = open_benchmark(BenchmarkSettings(kind="dfw"), tmp_path, [f"{subject}/{subject}.jpg"])
    assert get_subject_table_matches(benchmark, "vggface2") == expected
