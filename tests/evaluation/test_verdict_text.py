"""The verdict's first screen."""

import re

import pytest

import fgf
from testbed.embeddings import ROW_SUBJECTS, compute_pair_scores, compute_threshold, generate_embeddings

MAX_SCREEN_LINES = 24


def find_row(verdict, measure):
    """Return the table's cells from `measure` on."""
    return re.split(r"\s{2,}", re.search(f"{measure}.*", verdict)[0])


def test_table_has_the_miss_rates_and_their_ratio():
    before = generate_embeddings(0.9)
    after = generate_embeddings(1.0)
    verdict = fgf.evaluate(before=before, after=after, benchmark=ROW_SUBJECTS, far=0.001, bootstrap=200).verdict
    miss_rates = []
    for embeddings in (before, after):
        genuine_scores, impostor_scores = compute_pair_scores(embeddings)
        miss_rates.append((genuine_scores <= compute_threshold(impostor_scores, 0.001)).mean())

    _, before_cell, after_cell, ratio_cell, finding = find_row(verdict, "Misses at FAR 1e-3")
    assert [float(cell.rstrip("%")) / 100 for cell in (before_cell, after_cell)] == pytest.approx(miss_rates, rel=5e-3)
    assert ratio_cell.startswith(f"{miss_rates[1] / miss_rates[0]:.2f} [")
    assert finding == "worse"
    assert verdict.startswith("FAIL: after is worse than before on embeddings.")
    assert verdict.rstrip().endswith("Next: keep the old model.")
    assert len(verdict.splitlines()) <= MAX_SCREEN_LINES


def test_ratio_with_no_old_error_is_shown_as_counts():
    before = generate_embeddings(0.1)
    after = generate_embeddings(1.0)
    verdict = fgf.evaluate(before=before, after=after, benchmark=ROW_SUBJECTS, bootstrap=200).verdict
    assert re.fullmatch(r"0 to [\d,]+ of 2,500", find_row(verdict, "Misses at FAR")[3])
    assert not re.search(r"inf|\d{1,3}(,\d{3}){2}", verdict)


def test_insufficient_data_names_the_benchmark_and_a_larger_size():
    before = generate_embeddings(1.0)[:100]
    after = generate_embeddings(1.01)[:100]
    evaluation = fgf.evaluate(before=before, after=after, benchmark=ROW_SUBJECTS[:100], bootstrap=200)
    assert evaluation.verdict.startswith("INSUFFICIENT DATA")
    assert int(re.search(r"Next: test about (\d+) subjects on embeddings", evaluation.verdict)[1]) > 20
    assert not evaluation.notes  # Nobody asked about the old set, so its absence needs no note.


def test_failure_on_false_accepts_alone_asks_for_a_new_threshold():
    before = generate_embeddings(1.0)
    after = generate_embeddings(0.95, offset=0.3)
    evaluation = fgf.evaluate(before=before, after=after, benchmark=ROW_SUBJECTS, bootstrap=200)
    new_threshold = evaluation.numbers["models"]["after"]["new_threshold"]
    assert f"do not deploy it at the old threshold. It needs {new_threshold:.3f}." in evaluation.verdict


def test_model_at_chance_level_gets_a_note():
    models = {"random": generate_embeddings(100.0), "trained": generate_embeddings(1.0)}
    (note,) = fgf.evaluate(models, ROW_SUBJECTS, bootstrap=0).notes
    assert note.startswith("The EER of random is above 40%")
