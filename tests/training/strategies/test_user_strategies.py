"""Strategies that a user defines."""

import sys
from types import ModuleType

import pytest

import fgf
from fgf.study.models import load_study_models
from fgf.study.workspace import find_study
from fgf.training.strategies import Strategy
from testbed.builders import write_file, write_identity_directories
from testbed.programs import has_same_weights, train_tiny_stage

STRATEGY_SOURCE = """
from fgf.training.strategies import Strategy

class Shrink(Strategy):
    strength: float

    def loss(self, step):
        return self.strength * step.features.square().mean()
"""


def test_strategy_from_a_config_directory_trains_again_when_its_code_changes(naive_stage, tmp_path, monkeypatch):
    workspace = naive_stage.parent
    write_file(tmp_path / "my_strategies.py", STRATEGY_SOURCE)
    write_file(tmp_path / "my_conf/strategy/shrink.yaml", "shrink: {_target_: my_strategies.Shrink, strength: 1.0}")
    monkeypatch.syspath_prepend(tmp_path)
    options = ["strategy=shrink", "--config-dir", "my_conf"]
    first_stage = train_tiny_stage(workspace, *options)
    assert first_stage.name.startswith("finetune-shrink-")
    assert not has_same_weights(first_stage, naive_stage)

    write_file(tmp_path / "my_strategies.py", STRATEGY_SOURCE.replace("square()", "abs().square().sqrt()"))
    del sys.modules["my_strategies"]
    assert not has_same_weights(train_tiny_stage(workspace, *options), first_stage)
    models, _ = load_study_models(find_study(workspace, None), workspace)
    assert {"finetune-shrink", first_stage.name} <= {model.name for model in models}


def test_strategy_without_a_source_file_is_keyed_by_its_code(run_finetune, monkeypatch):
    notebook = ModuleType("notebook")
    monkeypatch.setitem(sys.modules, "notebook", notebook)
    digests = []
    for source in (STRATEGY_SOURCE, STRATEGY_SOURCE.replace("square()", "abs()")):
        exec(source, vars(notebook))
        digests.append(run_finetune(notebook.Shrink(strength=1.0), steps=3).compute_digest())
    assert digests[0] != digests[1]


def test_reference_faces_share_no_identity_with_the_general_benchmark(pretrain_stage, tmp_path):
    new = write_identity_directories(tmp_path / "new", [letter * 5 for letter in "abcdefghijkl"])
    general_names = [letter * 5 for letter in "mnopqrstuvwx"]
    general = write_identity_directories(tmp_path / "general", general_names, first_identity=20)
    reference_sets = []

    class RecordReference(Strategy):
        needs_reference = True

        def prepare(self, setup):
            reference_sets.append(setup.reference)

    with pytest.raises(fgf.FgfError, match="needs general faces"):
        fgf.finetune(pretrain_stage, new, strategy=RecordReference(), steps=1)
    model = fgf.finetune(pretrain_stage, new, fgf.open_faces(general), RecordReference(), steps=1)
    (reference,) = reference_sets
    assert len(reference.ids) == 2
    assert set(reference.ids).isdisjoint(model.benchmarks["general"].subjects)
