from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pyeer.eer_stats import calculate_roc

import fgf
from fgf.cli import evaluate
from testbed.builders import write_file
from testbed.embeddings import compute_sklearn_gar


def generate_scores(scale=1.0):
    """Return 300 genuine and 2,000 impostor scores."""
    rng = np.random.default_rng(0)
    return scale * rng.normal(2.5, size=300), scale * rng.normal(size=2000)


def format_four_column_line(is_genuine, score):
    subject = int(abs(score) * 1e6) % 40
    other_subject = subject if is_genuine else (subject + 1) % 40
    return f"p{subject} p{other_subject} x {score}"


LINE_FORMATTERS = {
    "bob": lambda is_genuine, score: f"{1 if is_genuine else -1} {score}",
    "table": lambda is_genuine, score: f"{score},{is_genuine}",
    "semicolons": lambda is_genuine, score: f"{str(is_genuine).upper()};{score}".replace(".", ","),
    "four columns": format_four_column_line,
}
HEADER_LINES = {"table": ["Similarity,Label"], "semicolons": ["Our run", "same;score"]}
GENUINE, IMPOSTOR = generate_scores()
DEGRADED_GENUINE = GENUINE - np.random.default_rng(1).random(len(GENUINE))


@pytest.fixture
def expected_miss_ratio():
    miss_rate_after = 1 - compute_sklearn_gar(DEGRADED_GENUINE, IMPOSTOR, 0.01)
    return miss_rate_after / (1 - compute_sklearn_gar(GENUINE, IMPOSTOR, 0.01))


@pytest.fixture
def two_column_file():
    columns = {
        "label": [1] * len(GENUINE) + [0] * len(IMPOSTOR),
        "before": [*GENUINE, *IMPOSTOR],
        "after": [*DEGRADED_GENUINE, *IMPOSTOR],
    }
    pd.DataFrame(columns).to_csv("both.csv", index=False)
    return "both.csv"


@pytest.mark.parametrize("scale", [1e-12, 1, 300])
@pytest.mark.parametrize("file_format", LINE_FORMATTERS)
def test_score_file_rates_equal_scikit_learn_and_pyeer(file_format, scale):
    genuine, impostor = generate_scores(scale)
    format_line = LINE_FORMATTERS[file_format]
    lines = [
        *HEADER_LINES.get(file_format, []),
        *(format_line(False, score) for score in impostor),
        *(format_line(True, score) for score in genuine),
    ]
    evaluation = fgf.evaluate([write_file(Path("scores.txt"), "\n".join(lines))], bootstrap=0)
    assert evaluation.results.gar.tolist() == [compute_sklearn_gar(genuine, impostor, far) for far in (0.01, 0.001)]
    _, false_match_rates, false_non_match_rates = calculate_roc(list(genuine), list(impostor))
    expected_eer = np.maximum(false_match_rates, false_non_match_rates).min()
    assert evaluation.summary.eer[0] == pytest.approx(expected_eer, abs=1e-12)
    has_subjects = file_format == "four columns"
    assert any("assume" in note for note in evaluation.notes) != has_subjects


def test_score_files_before_and_after_get_a_verdict_and_a_report(run_expecting_error, expected_miss_ratio):
    for stem, scores in {"g": GENUINE, "worse": DEGRADED_GENUINE, "i": IMPOSTOR, "short": IMPOSTOR[1:]}.items():
        write_file(Path(f"{stem}.txt"), "".join(f"pair{index} {score}\n" for index, score in enumerate(scores)))
    before = "before={genuine:g.txt,impostor:i.txt}"
    evaluate.main([before, "after={genuine:worse.txt,impostor:i.txt}", "out=out", "logger=csv", "bootstrap=200"])
    ratio = pd.read_csv("out/contrasts.csv").query("quantity == 'miss_ratio'").iloc[0]
    assert ratio.estimate == pytest.approx(expected_miss_ratio)
    assert ratio.finding == "worse"
    verdict = Path("out/verdict.txt").read_text()
    assert verdict.startswith("FAIL: worse is worse than g on scores.")
    assert "gallery" not in verdict
    assert Path("out/report.html").exists()
    assert "same pairs" in run_expecting_error(evaluate, before, "after={genuine:worse.txt,impostor:short.txt}")


def test_identical_scores_in_another_row_order_lose_no_pair():
    pairs = pd.DataFrame({"label": [1] * len(GENUINE) + [0] * len(IMPOSTOR), "score": [*GENUINE, *IMPOSTOR]})
    pairs["path1"] = [f"{index}.jpg" for index in pairs.index]
    pairs["path2"] = [f"{index + len(pairs)}.jpg" for index in pairs.index]
    pairs.to_csv("before.csv", index=False)
    pairs.sample(frac=1, random_state=0).to_csv("after.csv", index=False)
    numbers = fgf.evaluate(before="before.csv", after="after.csv", bootstrap=0).numbers
    assert numbers["models"]["after"]["benchmarks"]["scores"]["flips"]["genuine_lost"] == 0


def test_one_file_with_before_and_after_columns_is_a_comparison(two_column_file, expected_miss_ratio):
    contrasts = fgf.evaluate([two_column_file], bootstrap=0).contrasts
    assert contrasts.query("quantity == 'miss_ratio'").estimate.iloc[0] == pytest.approx(expected_miss_ratio)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pca": 8}, "pca=8 needs embeddings"),
        ({"benchmark": "lfw"}, "both.csv has scores of its own pairs, so it takes no benchmark"),
    ],
)
def test_score_file_rejects_options_that_need_images(two_column_file, options, message):
    with pytest.raises(fgf.FgfError, match=message):
        fgf.evaluate([two_column_file], **options)


def test_score_file_cannot_be_compared_with_embeddings(two_column_file):
    with pytest.raises(fgf.FgfError, match="cannot be compared with after, which is not a score file"):
        fgf.evaluate(before={"path": two_column_file, "column": "before"}, after=np.ones((2, 2)))


def test_distances_are_negated_if_labeled_and_rejected_otherwise():
    lines = "".join([*(f"1,{-score}\n" for score in GENUINE), *(f"0,{-score}\n" for score in IMPOSTOR)])
    evaluation = fgf.evaluate([write_file(Path("labeled.csv"), f"label,distance\n{lines}")], bootstrap=0)
    assert evaluation.results.gar[0] == compute_sklearn_gar(GENUINE, IMPOSTOR, 0.01)
    with pytest.raises(fgf.FgfError, match="distance:true"):
        fgf.evaluate([write_file(Path("unlabeled.csv"), lines)])
