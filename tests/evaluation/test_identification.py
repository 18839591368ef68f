import numpy as np
import pytest

import fgf
from testbed.embeddings import rotate_embeddings


def test_identification_equals_bob_measure(bob_reference):
    table = fgf.evaluate([bob_reference.embeddings], bob_reference.paths, bootstrap=100).identification
    assert table.query("measure == 'rank'").estimate.tolist() == pytest.approx(bob_reference.expected["cmc"], abs=1e-12)
    fnirs = {str(row.at): row.estimate for row in table.query("measure == 'fnir'").itertuples()}
    assert fnirs == pytest.approx(bob_reference.expected["fnir"], abs=1e-12)
    assert table.estimate.between(table.low, table.high).all()
    assert (table.low < table.high).all()


def test_rotated_model_keeps_rank_one_only_with_its_own_gallery(bob_reference):
    before = bob_reference.embeddings
    evaluation = fgf.evaluate(
        before=before, after=rotate_embeddings(before), benchmark=bob_reference.paths, bootstrap=200
    )
    rank_one = evaluation.identification.query("measure == 'rank' and at == 1 and model == 'after'").set_index(
        "gallery"
    )
    assert rank_one.change["after"] == 0
    assert rank_one.finding.to_dict() == {"after": "inconclusive", "before": "negative"}


def test_constant_embeddings_identify_no_probe(bob_reference):
    table = fgf.evaluate([np.ones_like(bob_reference.embeddings)], bob_reference.paths, bootstrap=0).identification
    assert table.groupby("measure").estimate.agg(set).to_dict() == {"rank": {0}, "fnir": {1}}
