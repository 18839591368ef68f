"""The format 2 workspace in tests/stored/, which commit 55c673a wrote, must stay usable.

commands.json maps each finished command to its stage's key, and each evaluation's directory to its study. A failure
here means that users' finished stages would be trained again, or would no longer open.
"""

import json
import shutil
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file

import fgf
from fgf.cli import train
from fgf.models.io.model_file import CARD_KEY, save_model
from fgf.study.workspace import StageRecord, StudyRecord
from testbed.programs import get_latest_stage, has_same_weights
from tests.stored.faces import RECIPE, write_faces
from tests.stored.workspaces import STORED_DIRECTORY, load_state_at_step, unpack_workspace
from tests.study.custom_study import evaluate_latest_study, read_table

COMMANDS = json.loads((STORED_DIRECTORY / "format2" / "commands.json").read_text())
INTERRUPTED_STEP = 9
COLLAPSED_MODEL = "joint"  # Its cosines are all about 1, so their order depends on the CPU's rounding.
# The stored tables measure these at each benchmark's own threshold, and not at one threshold for all benchmarks.
REDEFINED_QUANTITIES = {"false_accept_ratio", "deployed_miss_ratio", "gallery_miss_ratio"}
INTERVAL_COLUMNS = {"low", "high", "finding"}  # The stored tables have bootstrap=0, and so no intervals.


@pytest.fixture(scope="module")
def stored_faces(tmp_path_factory):
    return write_faces(tmp_path_factory.mktemp("faces"))


@pytest.fixture
def stored_workspace(stored_faces, tmp_path):
    """The stored workspace as runs/, with its datasets at faces/, where the stored commands expect them."""
    (tmp_path / "faces").symlink_to(stored_faces)
    return unpack_workspace("format2", tmp_path / "runs", tmp_path / "faces")


def list_stages_and_studies(workspace):
    return sorted([*workspace.glob("*/model.safetensors"), *workspace.glob("studies/*.json")])


def select_comparable_values(table, stored_table):
    """Return the part of `table` that must equal the same part of `stored_table`. Later releases add quantities."""
    if "quantity" in table:
        table = table[table.quantity.isin(set(stored_table.quantity) - REDEFINED_QUANTITIES)]
    if "model" in table:
        table = table[table.model != COLLAPSED_MODEL]
    columns = [column for column in stored_table if column not in REDEFINED_QUANTITIES | INTERVAL_COLUMNS]
    return table[columns].reset_index(drop=True)


@pytest.mark.parametrize(("command", "stage_key"), COMMANDS["finished"].items(), ids=COMMANDS["finished"].values())
def test_finished_command_finds_its_stage_and_trains_nothing(stored_workspace, monkeypatch, capsys, command, stage_key):
    monkeypatch.setattr("fgf.study.runner.train_stage", Mock(side_effect=AssertionError("A stage key has changed.")))
    expected_files = list_stages_and_studies(stored_workspace)
    train.main([*command.split(), *RECIPE])
    assert get_latest_stage(stored_workspace).name == stage_key
    assert f"Already finished: {stored_workspace / stage_key}" in capsys.readouterr().out
    assert list_stages_and_studies(stored_workspace) == expected_files


@pytest.mark.parametrize(("directory_name", "study_name"), COMMANDS["evaluations"].items())
def test_study_evaluates_to_the_stored_tables(stored_workspace, directory_name, study_name):
    evaluate_latest_study(f"study={study_name}")
    stored_files = sorted((stored_workspace / "evaluations" / directory_name).glob("*.csv"))
    assert {"results", "contrasts", "overlap"} <= {file.stem for file in stored_files}
    for file in stored_files:
        stored_table = pd.read_csv(file)
        actual = select_comparable_values(read_table(file.stem), stored_table)
        expected = select_comparable_values(stored_table, stored_table)
        pd.testing.assert_frame_equal(actual, expected, atol=1e-4, rtol=1e-3, obj=file.name)


def test_interrupted_stage_resumes_exactly(stored_workspace, tmp_path, monkeypatch, capsys):
    command = [*COMMANDS["interrupted"].split(), *RECIPE]
    (checkpoint_file,) = stored_workspace.glob("*/checkpoint.pt")
    stage = checkpoint_file.parent
    checkpoint = torch.load(checkpoint_file)
    assert checkpoint["strategy_parameters"]  # LoRA's factors.
    # The reference run needs the stored pretraining, because another CPU would give other weights.
    reference_workspace = shutil.copytree(
        stored_workspace, tmp_path / "reference", ignore=shutil.ignore_patterns(stage.name)
    )

    train.main(command)
    assert f"resuming at step {INTERRUPTED_STEP}" in capsys.readouterr().out
    assert get_latest_stage(stored_workspace) == stage

    (optimizer_state,) = checkpoint["optimizer_states"]
    stored_state = (checkpoint["state_dict"], optimizer_state, checkpoint["strategy_parameters"])
    load_state_at_step(monkeypatch, INTERRUPTED_STEP, *stored_state)
    train.main([*command, f"workspace={reference_workspace}"])
    assert "resuming" not in capsys.readouterr().out
    assert has_same_weights(stage, reference_workspace / stage.name)


def test_model_files_open_without_losing_a_tensor_or_a_card_field(stored_workspace):
    files = sorted(stored_workspace.glob("*/model.safetensors"))
    assert set(COMMANDS["finished"].values()) <= {file.parent.name for file in files}
    for file in files:
        model = fgf.load_model(file)
        with safe_open(file, "pt") as stored:
            assert model.card.model_dump(mode="json", exclude_unset=True) == json.loads(stored.metadata()[CARD_KEY])
        save_model(model, Path("saved.safetensors"))
        torch.testing.assert_close(load_file("saved.safetensors"), load_file(file), atol=0, rtol=0)


@pytest.mark.parametrize(("record_class", "pattern"), [(StageRecord, "*/stage.json"), (StudyRecord, "studies/*.json")])
def test_records_open_without_losing_a_field(stored_workspace, record_class, pattern):
    files = list(stored_workspace.glob(pattern))
    assert files
    for file in files:
        assert record_class.read(file).model_dump(mode="json", exclude_unset=True) == json.loads(file.read_text())
