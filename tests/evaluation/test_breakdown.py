from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import gmean

import fgf
from testbed.builders import write_file
from testbed.embeddings import get_verdict_numbers


def test_conditions_from_subdirectories_equal_bob_measure(bob_reference):
    evaluation = fgf.evaluate([bob_reference.embeddings], bob_reference.paths, bootstrap=100)
    groups = evaluation.groups.set_index("group")
    for name, expected_rates in bob_reference.expected["groups"].items():
        assert [groups.far[name], groups.miss_rate[name]] == pytest.approx(expected_rates, abs=1e-12)
    assert groups.impostor.sum() == evaluation.results.impostor[0]
    disparity = evaluation.disparity.set_index("error").loc["misses"]
    assert disparity.worst == "b"
    assert disparity.ratio == pytest.approx(groups.miss_rate.max() / gmean(groups.miss_rate))


@pytest.mark.parametrize(
    ("header", "delimiter"), [("person,team\n", ","), ("Teams, 2026\n\nPerson;Team\r\n", ";"), ("", ",")]
)
def test_verdict_names_the_regressed_group(bob_reference, header, delimiter):
    lines = [f"P{subject:02}{delimiter}{'red' if subject < 30 else 'Blue'}\n" for subject in range(80)]
    group_file = write_file(Path("groups.csv"), header + "".join(lines))
    before = bob_reference.embeddings
    noise = np.random.default_rng(1).normal(size=before.shape) / 5
    after = np.where(bob_reference.subjects[:, None] < 30, before + noise, before)
    paths = [path.replace("/a/", "/").replace("/b/", "/") for path in bob_reference.paths]
    evaluation = fgf.evaluate(before=before, after=after, benchmark=paths, groups=group_file, bootstrap=200)
    assert get_verdict_numbers(evaluation, "folder")["groups_that_paid"] == ["red"]
    assert "Misses, red" in evaluation.verdict


def test_group_table_without_a_benchmark_subject_raises(bob_reference):
    group_file = write_file(Path("groups.csv"), "Ada,red\nBo,blue\n")
    with pytest.raises(fgf.FgfError, match="no benchmark has such a person"):
        fgf.evaluate([bob_reference.embeddings], bob_reference.paths, groups=group_file)


def test_rfw_group_rates_equal_pandas(real_data):
    score_file = real_data / "scores" / "rfw.csv"
    groups = fgf.evaluate([score_file], bootstrap=100).groups.set_index("group")
    pairs = pd.read_csv(score_file)
    threshold = pairs.query("label == 0").score.nlargest(121).min()  # FAR 1% of 12,000 impostor pairs.
    accept_rates = (pairs.score > threshold).groupby([pairs.label, pairs.group]).mean()
    assert groups.far.to_dict() == pytest.approx(accept_rates[0].to_dict())
    assert groups.miss_rate.to_dict() == pytest.approx((1 - accept_rates[1]).to_dict())
