import pytest

import fgf
from fgf import FgfError


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ensembles": [["b", "x"]]}, "ensembles has the member 'x', which is not among the models"),
        ({"ensembles": "all"}, "ensembles=all needs two or more models, got 1"),
        ({"threshold": 0.3}, "threshold=0.3 .* needs before and after"),
        ({"threshold": 3, "before": "b", "after": "a.npz"}, "threshold=3 is not valid"),
        ({"flip": True}, "flip=true needs a model to run, but b is only embeddings"),
        ({"overlap": {"old": {"model": "b"}}}, "overlap.old.model=b compares faces, so it needs overlap.old.faces"),
        ({"overlap": {"old": "missing.txt"}}, "missing.txt does not exist"),
        ({"before": "b", "after": {"path": "a.npz", "name": "b"}}, "Two models are named b"),
    ],
)
def test_conflicting_options_raise(role_files, options, message):
    with pytest.raises(FgfError, match=message):
        fgf.evaluate([role_files["before"]], **options)
