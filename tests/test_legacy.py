"""The format 1 files in tests/stored/ must stay usable. tests/study/test_workspace.py covers format 2."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from safetensors.numpy import save_file

import fgf
from fgf.cli import evaluate, train
from fgf.study.workspace import StageRecord, StudyRecord, find_study
from testbed.programs import get_latest_stage, has_same_weights
from testbed.published.fake_weights import create_state_dict, create_test_image
from tests.stored.faces import RECIPE, TINY_MODEL, write_faces
from tests.stored.workspaces import STORED_DIRECTORY, load_state_at_step, unpack_workspace

FORMAT_1_DIRECTORY = STORED_DIRECTORY / "format1"
STORED_MODEL = json.loads((FORMAT_1_DIRECTORY / "model.json").read_text())


@pytest.fixture
def stored_workspace(tmp_path):
    """Three studies and an interrupted stage, which commit 92ce669 wrote. Their datasets are in faces/."""
    faces_root = write_faces(tmp_path / "faces")
    for dataset_name in ("old", "test"):
        shutil.copytree(faces_root / dataset_name, faces_root / "pool", dirs_exist_ok=True)
    return unpack_workspace("format1", tmp_path / "runs", faces_root)


def write_model_file(format_version):
    metadata = {"fgf_format": str(format_version), "fgf_card": json.dumps(STORED_MODEL["card"])}
    save_file(create_state_dict(STORED_MODEL["shapes"]), "model.safetensors", metadata)
    return "model.safetensors"


def read_tables(output_directory):
    return {name: pd.read_csv(output_directory / f"{name}.csv") for name in ("results", "overlap")}


def evaluate_study(study_name, output_directory, *options):
    """Evaluate with the options of the stored evaluations, and return the tables."""
    stored_options = ["logger=csv", "bootstrap=0", "fars=[0.001]"]
    evaluate.main([f"study={study_name}", f"out={output_directory}", *stored_options, *options])
    return read_tables(output_directory)


def test_model_file_gives_the_stored_embedding_and_card():
    model = fgf.load_model(write_model_file(format_version=1))
    (embedding,) = model(torch.from_numpy(create_test_image(48)).permute(2, 0, 1)[None])
    assert embedding[:8].tolist() == pytest.approx(STORED_MODEL["embedding_start"], abs=1e-4)
    assert model.card.model_dump(mode="json", exclude_unset=True) == STORED_MODEL["card"]


def test_model_file_of_a_newer_format_is_rejected():
    with pytest.raises(fgf.FgfError, match="newer fgf"):
        fgf.load_model(write_model_file(format_version=3))


@pytest.mark.parametrize(("record_class", "file_name"), [(StageRecord, "stage.json"), (StudyRecord, "study.json")])
def test_record_opens_without_losing_a_field(record_class, file_name):
    expected = json.loads((FORMAT_1_DIRECTORY / file_name).read_text())
    record = record_class.read(FORMAT_1_DIRECTORY / file_name)
    # The fields that only format 1 has are not serialized, so they are read from the record's attributes.
    fields = dict(record) | record.model_dump(mode="json", exclude_unset=True)
    assert {name: fields[name] for name in expected} == expected


@pytest.mark.parametrize(("study_name", "directory_name"), [("lfw", "dealt"), ("custom-given", "given")])
@pytest.mark.usefixtures("skip_figure_rendering")
def test_study_evaluates_to_the_stored_tables_in_their_directory(stored_workspace, study_name, directory_name):
    output_directory = stored_workspace / "evaluations" / directory_name
    expected = read_tables(output_directory)
    actual = evaluate_study(study_name, output_directory)
    pd.testing.assert_frame_equal(actual["results"].drop(columns="benchmark"), expected["results"], atol=1e-4)
    pd.testing.assert_frame_equal(actual["overlap"].drop(columns="benchmark"), expected["overlap"])
    assert (output_directory / "report_parts/forgetting_curve.pdf").exists()


def test_pooled_benchmark_is_split_by_dataset_and_its_images_are_verified(stored_workspace, run_expecting_error):
    def collect_memberships(tables):
        return set(zip(tables["overlap"].subject, tables["overlap"].set, strict=True))

    output_directory = stored_workspace / "evaluations" / "pooled"
    expected = read_tables(output_directory)
    actual = evaluate_study("custom-small", output_directory, "report=false")
    assert set(actual["results"].benchmark) == {"old", "new"}
    assert set(actual["results"].model) == set(expected["results"].model)
    assert collect_memberships(actual) == collect_memberships(expected)

    min(Path("faces/new").glob("*/0.ppm")).unlink()
    assert "has changed since" in run_expecting_error(evaluate, "study=custom-small")


def test_finished_stages_are_reused(stored_workspace, capsys):
    train.main(["data=lfw", "data.root=faces/pool", *TINY_MODEL, *RECIPE])
    assert capsys.readouterr().out.count("Already finished") == 2
    assert len(find_study(stored_workspace, "lfw").stages) == 3


def test_interrupted_stage_resumes_exactly(stored_workspace, capsys, monkeypatch):
    command = ["data=custom", "data.new.root=faces/old", "benchmark.root=faces/test", *TINY_MODEL, *RECIPE]
    command += ["stage=scratch", "scratch.lr=0.001"]
    checkpoint = torch.load(next(stored_workspace.glob("scratch-*/checkpoint.pt")))
    train.main(command)
    assert "resuming at step 9" in capsys.readouterr().out

    load_state_at_step(monkeypatch, checkpoint["step"], checkpoint["module"], checkpoint["optimizer"])
    train.main([*command, "workspace=reference"])
    assert has_same_weights(get_latest_stage(stored_workspace), get_latest_stage(Path("reference")))
