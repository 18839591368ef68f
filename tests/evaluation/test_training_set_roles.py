"""Which training sets a comparison treats as old and as new."""

import numpy as np
import pytest

import fgf


@pytest.mark.parametrize(
    ("before_sets", "after_sets", "expected_old", "expected_new"),
    [(["vggface2"], None, "vggface2", "new"), (None, ["vggface2"], "old", "vggface2"), (None, None, "old", "new")],
)
def test_no_set_is_both_old_and_new(pretrain_stage, demo, before_sets, after_sets, expected_old, expected_new):
    def create_model_input(training_sets):
        if training_sets is None:  # An array of embeddings has no lineage.
            return np.random.default_rng(0).normal(size=(len(fgf.open_faces(demo / "dfw")), 8))
        return {"path": str(pretrain_stage), "saw": training_sets}

    models = {"before": create_model_input(before_sets), "after": create_model_input(after_sets)}
    evaluation = fgf.evaluate(**models, benchmark=demo / "dfw", bootstrap=0)
    (comparison,) = evaluation.primary_verdict.comparisons.values()
    assert comparison.subject_groups.old_name == expected_old
    assert comparison.subject_groups.new_name == expected_new
