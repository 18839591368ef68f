import numpy as np
import pytest

from fgf import FgfError
from fgf.evaluation.naming import resolve_models
from fgf.evaluation.spec import ModelRoles

ARRAY = np.ones((2, 2))


def test_default_name_is_the_file_stem_then_the_role_then_the_index(role_files):
    inputs, specs = resolve_models([ARRAY], {"before": role_files["before"], "after": ARRAY, "control": None})
    assert [model_input.name for model_input in inputs] == ["model1", "b", "after"]
    assert [spec.seeds for spec in specs] == [(ModelRoles(before="b", after="after"),)]


def test_role_refers_to_a_listed_model_by_name_stem_or_path(role_files):
    models = {"first": role_files["before"], "second": role_files["after"], "third": role_files["control"]}
    inputs, specs = resolve_models(models, {"before": "first", "after": "a", "control": "c.npz"})
    assert len(inputs) == 3
    assert specs[0].first_seed == ModelRoles(before="first", after="second", control="third")


@pytest.mark.parametrize(
    ("sources_by_role", "message"),
    [({}, "no model to evaluate"), ({"after": ARRAY}, "needs two of before, after and control, got only after")],
)
def test_incomplete_roles_raise(sources_by_role, message):
    with pytest.raises(FgfError, match=message):
        resolve_models([], sources_by_role)
