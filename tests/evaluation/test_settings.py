import pytest

import fgf
from testbed.embeddings import ROW_SUBJECTS, generate_embeddings, get_verdict_numbers


@pytest.mark.parametrize(
    ("before_noise", "options", "expected_far"),
    [(0.75, {}, 1e-4), (1.2, {}, 1e-3), (3, {}, 1e-2), (0.75, {"fars": [1e-3]}, 1e-3), (0.75, {"far": 0.05}, 0.05)],
)
def test_verdict_far_depends_only_on_the_before_model(before_noise, options, expected_far):
    before = generate_embeddings(before_noise)
    for after_noise in (0.1, 5):
        after = generate_embeddings(after_noise)
        evaluation = fgf.evaluate(before=before, after=after, benchmark=ROW_SUBJECTS, bootstrap=0, **options)
        assert get_verdict_numbers(evaluation)["far"] == expected_far
    if not options:
        assert evaluation.results.far_target.min() == 1e-5
