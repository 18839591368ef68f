"""Matching by name."""

import csv

import numpy as np
import pytest

from fgf.overlap.by_name import match_names


@pytest.mark.parametrize(
    ("subject", "identity_names", "expected"),
    [
        ("Zoe_OAsh", ["Zoë O'Ash"], ("folded", "accepted")),
        ("Ash_Zoe", ["Zoe Ash"], ("name order", "review")),
        ("Zoe_Ash", ["Zoe Ash, Jr."], ("extra words", "review")),
        ("Zoe_Ashford", ["Zoe Ashfort"], ("spelling", "review")),
        ("Zoe", ["Zoe", "Zoe"], ("shared name", "review")),
        ("Zoe_Ash", ["Bo Ash"], None),
        ("王伟", ["王薇"], ("name order", "review")),
        ("王伟", ["王 伟"], ("folded", "accepted")),
        ("n000012", ["n000013"], None),
    ],
)
def test_match_method_and_status(subject, identity_names, expected):
    match = match_names([subject], identity_names).get(0)
    actual = (match.how, match.status) if match else None
    assert actual == expected


def test_real_name_pairs_have_no_false_accept_and_high_recall(real_data):
    with (real_data / "names" / "name_pairs.tsv").open(encoding="utf-8") as file:
        pairs = list(csv.DictReader(file, delimiter="\t"))
    statuses_by_verdict = {"same": [], "different": []}
    for pair in pairs:
        identity_names = [pair["name_b"]]
        if pair["list_a"] == pair["list_b"]:  # Both names are in the same list.
            identity_names.append(pair["name_a"])
        match = match_names([pair["name_a"]], identity_names).get(0)
        statuses_by_verdict[pair["verdict"]].append(match.status if match else None)
    assert "accepted" not in statuses_by_verdict["different"]
    assert np.mean([status is not None for status in statuses_by_verdict["same"]]) >= 0.9
