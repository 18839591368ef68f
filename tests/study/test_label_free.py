"""Fine-tuning without labels: on simulated occlusions, and on pseudo-labels."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch

import fgf
from fgf.cli import train
from fgf.data.labels import open_unlabeled_images
from fgf.models.io.model_file import save_model
from fgf.study.pseudo_labels import assign_pseudo_labels
from fgf.study.workspace import find_study
from testbed.programs import get_latest_stage, has_same_weights
from tests.study.custom_study import WORKSPACE, evaluate_latest_study

SIMULATE = "data.new.simulate=[mask,scarf,sunglasses]"


@pytest.fixture
def options(custom_datasets, pretrain_stage):
    """Options for a short fine-tune of a model that takes aligned faces. They name no new set."""
    model = fgf.load_model(pretrain_stage)
    preprocessing = model.preprocessing.model_copy(update={"aligned": True})
    model.card = model.card.model_copy(update={"preprocessing": preprocessing})
    save_model(model, Path("aligned.safetensors"))
    general_options = [f"data.general.root={custom_datasets / 'general'}", "data.general.aligned=true"]
    training_options = ["finetune.steps=4", "finetune.batch_size=8", "logger=csv", "trainer.verifications=0"]
    return ["data=custom", "init=aligned.safetensors", *general_options, *training_options]


@pytest.fixture
def cluster_options(options, custom_datasets, monkeypatch):
    """Options for the flat directory flat/. The tiny model cannot tell faces apart, so clusters follow file order."""
    Path("flat").mkdir()
    for index, file in enumerate(sorted(custom_datasets.glob("first/*/*.jpg"))[:62]):
        shutil.copy(file, f"flat/{index:03d}.jpg")
    monkeypatch.setattr("fgf.study.pseudo_labels.cluster_identities", lambda rows: torch.arange(len(rows)) // 6)
    return [*options, "data.new.root=flat", "data.new.aligned=true", "budget=0.9"]


def test_simulation_needs_no_new_set_and_claims_no_gain(options, capsys, skip_figure_rendering):
    train.main([*options, SIMULATE, "budget=0.9", "export=model.onnx"])
    output = capsys.readouterr().out
    assert "simulated, so no evidence" in output
    assert "benchmarks.real.root=DIR" in output
    assert Path("model.onnx").exists()
    trained_ids = fgf.load_model(get_latest_stage(WORKSPACE)).card.lineage[-1].ids
    assert set(trained_ids).isdisjoint(find_study(WORKSPACE, None).held_out["general"].paths)

    evaluate_latest_study("report=true", "bootstrap=50")
    assert 'alt="Simulated occlusions"' in Path("out/report.html").read_text()
    (verdict,) = json.loads(Path("out/verdict.json").read_text())["models"].values()
    assert verdict["benchmarks"]["simulated"]["outcome"] is None
    evaluate_latest_study("report=true", "faces=false")
    assert "image/jpeg" not in Path("out/report.html").read_text()


def test_python_interface_simulates_like_the_command_line(options, custom_datasets):
    train.main([*options, SIMULATE, "strategy=anchor", "verdict=false"])
    new = {"simulate": ["mask", "scarf", "sunglasses"]}
    general = {"root": custom_datasets / "general", "aligned": True}
    model = fgf.finetune("aligned.safetensors", new, general, "anchor", steps=4, batch_size=8, workspace="other")
    assert model.compute_digest() == fgf.load_model(get_latest_stage(WORKSPACE)).compute_digest()
    assert model.compute_digest() != fgf.load_model("aligned.safetensors").compute_digest()


def test_occlusions_and_a_user_transform_each_change_a_labelled_finetune(options, custom_datasets):
    options += [f"data.new.root={custom_datasets / 'first'}", "data.new.aligned=true", "strategy=naive"]
    stages = []
    for occlusions in ("", "mask", "{_target_:torchvision.transforms.v2.RandomErasing,p:1}"):
        train.main([*options, f"data.new.simulate=[{occlusions}]", "verdict=false"])
        stages.append(get_latest_stage(WORKSPACE))
    assert not any(has_same_weights(stages[index], stages[index - 1]) for index in range(3))


def test_unlabelled_general_set_trains_without_a_verdict(options, cluster_options, capsys):
    train.main([*options, SIMULATE, "data.general.root=flat"])
    assert "There is no verdict without labelled faces" in capsys.readouterr().out
    assert get_latest_stage(WORKSPACE).name.startswith("finetune-anchor-nullspace")


def test_pseudo_labels_can_be_corrected_and_given_back(cluster_options, capsys):
    train.main([*cluster_options, "data.new.labels=cluster"])
    assert "pseudo-labels" in capsys.readouterr().out.rpartition("Benchmark (subjects)")[2]
    assert list(find_study(WORKSPACE, None).held_out) == ["general"]
    first_stage = get_latest_stage(WORKSPACE)
    (file,) = WORKSPACE.glob("pseudo_labels/*.csv")
    table = pd.read_csv(file)
    assert table.person.value_counts().tolist() == [6] * 10 + [2]  # The last two images are unassigned.

    train.main([*cluster_options, f"data.new.labels={file}", "verdict=false"])
    assert has_same_weights(first_stage, get_latest_stage(WORKSPACE))
    table.replace("new_cluster_0002", "new_cluster_0001").to_csv("corrected.csv", index=False, sep=";")
    train.main([*cluster_options, "data.new.labels=corrected.csv", "verdict=false"])
    assert len(fgf.load_model(get_latest_stage(WORKSPACE)).card.lineage[-1].ids) == 9
    assert list(find_study(WORKSPACE, None).held_out) == ["general"]


def test_sequence_mixes_simulation_pseudo_labels_and_labels(options, cluster_options, custom_datasets):
    sets = f"{{simulate:[mask]}},{{root:flat,labels:cluster}},{custom_datasets / 'second'}"
    train.main([*options, f"data.sequence=[{sets}]", "data.new.aligned=true", "strategy=nullspace"])
    lineage = fgf.load_model(get_latest_stage(WORKSPACE)).card.lineage
    assert [training_set.set for training_set in lineage[-3:]] == ["occlusions", "flat", "second"]
    evaluate_latest_study()
    assert set(pd.read_csv("out/results.csv").benchmark) == {"second", "general", "simulated"}


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["data.new.simulate=[masks]"], "no occlusion 'masks'. Did you mean"),
        ([SIMULATE, "stage=scratch", "strategy=naive"], "is for stage=finetune"),
        ([SIMULATE, "data.new.people=5"], "data.new.people would have no effect"),
        ([SIMULATE, "data.general.labels=cluster"], "only a new set takes pseudo-labels"),
    ],
)
def test_invalid_option_is_named(options, run_expecting_error, arguments, expected_message):
    assert expected_message in run_expecting_error(train, *options, *arguments)


def test_real_disguised_faces_are_clustered_by_person(real_data, real_models):
    faces = open_unlabeled_images(real_data / "mfr2")
    model = fgf.load_model(real_models / "edgeface_xxs.pt")
    labeled_faces = assign_pseudo_labels(faces, "new", model, WORKSPACE, torch.device("cpu"))
    people = pd.Series([path.partition("/")[0] for path in labeled_faces.get_paths()])
    assert len(labeled_faces) > 0.7 * len(faces)
    assert (people.groupby(labeled_faces.labels).nunique() == 1).mean() > 0.9
