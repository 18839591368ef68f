"""Combining matches, and the user's decisions."""

import pytest

from fgf import FgfError
from fgf.data.names import Match
from fgf.overlap.matches import apply_decisions, combine_matches, read_decisions
from testbed.builders import write_file

SUBJECTS = ["Al", "Bo", "Cy"]


def test_face_matches_confirm_approximate_names_and_flag_namesakes():
    name_matches = {
        0: Match("Al", "spelling", "review"),
        1: Match("Bo", "spelling", "review"),
        2: Match("Cy", "exact", "accepted"),
    }
    face_matches = {0: Match("Al", "face", "review"), 3: Match("17", "face", "accepted")}
    assert combine_matches(name_matches, face_matches) == {
        0: Match("Al", "spelling and face", "accepted"),
        2: Match("Cy", "namesake", "review"),
        3: face_matches[3],
    }


def test_decisions_accept_and_reject_matches_under_review(tmp_path):
    matches = dict.fromkeys(range(3), Match("x", "spelling", "review"))
    path = write_file(
        tmp_path / "decisions.csv",
        "Reviewed\r\nSubject;Set;Match;Status\r\nal;old;x;Accepted\r\nBo;old;x;rejected\r\nCy;old;x;review\r\n",
    )
    actual = apply_decisions(matches, read_decisions(path, SUBJECTS)["old"], SUBJECTS)
    assert actual == {0: Match("x", "user", "accepted"), 2: matches[2]}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("subject,set,status\nAl,old,maybe\n", "line 2: the status .* not 'maybe'"),
        ("subject,set,status\nDee,old,yes\n", "line 2: the benchmark has no 'Dee'"),
        ("subject,set,status\nAl,old,yes\nAl,old,no\n", "line 3: Al is both accepted and rejected for old"),
        ("Al,old,yes\n", "needs a header with subject, set and status"),
    ],
)
def test_invalid_decisions_are_rejected(tmp_path, text, message):
    with pytest.raises(FgfError, match=message):
        read_decisions(write_file(tmp_path / "decisions.csv", text), SUBJECTS)
