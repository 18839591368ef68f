"""data.task_count: identity-incremental experiments, and the tables of a sweep."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch

import fgf
from fgf.cli import train
from fgf.inference.embed import Embedder
from fgf.study.stored_benchmarks import open_study_benchmarks
from fgf.study.workspace import find_study
from testbed.builders import write_identity_directories
from testbed.programs import QUIET_OPTIONS, get_latest_stage, has_same_weights
from tests.study.custom_study import SMALL_MODEL, WORKSPACE, create_names, evaluate_latest_study, read_table


@pytest.fixture(scope="module")
def options(tmp_path_factory):
    names = [name for initial in "abc" for name in create_names(initial, 16)]
    root = write_identity_directories(tmp_path_factory.mktemp("pool"), names)
    data_options = ["data=lfw", f"data.root={root}", "data.new.boxes=false", "data.task_count=3"]
    return [*data_options, "recipe.steps=6", "recipe.batch_size=8", *QUIET_OPTIONS]


def compute_gar(model, faces, subject_ids, far):
    """Return the GAR of `subject_ids` at the threshold of all impostor pairs, in NumPy."""
    embeddings = Embedder(faces, WORKSPACE, torch.device("cpu")).embed(model, "model").double().numpy()
    first, second = np.triu_indices(len(faces), 1)
    scores = (embeddings[first] * embeddings[second]).sum(axis=1)
    is_genuine = faces.labels[first] == faces.labels[second]
    threshold = np.sort(scores[~is_genuine])[::-1][int(far * (~is_genuine).sum())]
    return (scores[is_genuine & np.isin(faces.ids, subject_ids)[faces.labels[first]]] > threshold).mean()


def test_sweep_gives_the_accuracy_matrix_and_a_row_for_each_configuration(options, skip_figure_rendering):
    train.main(["-m", *options, *SMALL_MODEL, "stage=joint", "seed=0,1"])
    train.main(["-m", *options, *SMALL_MODEL, "strategy=distill", "strategy.distill.strength=1,9", "seed=0,1"])
    evaluate_latest_study("bootstrap=20", "report=true", "far=0.01", "identify=true")
    name = "finetune-distill-task_3-strength=9.0"

    stages = [fgf.load_model(WORKSPACE / key) for key in find_study(WORKSPACE, None).stages[-8:]]
    faces = open_study_benchmarks(find_study(WORKSPACE, None), WORKSPACE)["held-out"].faces
    lineage = stages[-1].card.lineage
    assert [len(training_set.ids) for training_set in lineage] == [18, 6, 6, 6]
    subjects = {training_set.set: training_set.ids for training_set in lineage}
    subjects["unseen"] = sorted(set(faces.ids).difference(*subjects.values()))
    matrix = (
        read_table("matrix").query(f"model == '{name}-pooled'").pivot(index="stage", columns="subset", values="gar")
    )
    for subset, subject_ids in subjects.items():
        gars = np.reshape([compute_gar(model, faces, subject_ids, 0.01) for model in stages], (2, 4))
        assert matrix[subset].tolist() == pytest.approx(gars.mean(axis=0))

    measures = read_table("continual").query(f"model == '{name}-pooled'").set_index(["subset", "quantity"]).estimate
    transfers = [matrix[f"task_{task}"][3] - matrix[f"task_{task}"][task] for task in (1, 2)]
    assert measures["tasks", "backward_transfer"] == pytest.approx(np.mean(transfers))
    assert measures["unseen", "gain"] == pytest.approx(matrix.unseen[3] - matrix.unseen[0])

    sweep = read_table("sweep").set_index("model")
    assert sorted(sweep.index) == [name.replace("9", "1"), name, "joint", "pretrain"]
    assert sweep.seed_count.tolist() == [2] * 4
    assert sweep["distill.strength"][name] == 9
    assert sweep["gar/held-out/unseen_mean"][name] == pytest.approx(gars[:, -1].mean())
    assert sweep["gar/held-out/unseen_std"][name] == pytest.approx(gars[:, -1].std(ddof=1))
    assert Path("out/report_parts/sweep_distill_strength.pdf").exists()
    assert Path("out/report_parts/gar_by_protocol.tex").read_text().count(r" \\") == 1 + 4
    assert not [file.name for file in Path("out/report_parts").glob("*.tex") if "-s1" in file.read_text()]


def test_split_file_repeats_the_study_under_another_data_seed(options):
    train.main([*options, *SMALL_MODEL])
    expected_stage = get_latest_stage(WORKSPACE)
    (file,) = WORKSPACE.glob("studies/*.split.csv")
    train.main([*options, *SMALL_MODEL, f"data.task_split={file}", "data.seed=5", "workspace=other"])
    assert has_same_weights(expected_stage, get_latest_stage(Path("other")))


def test_published_weights_need_no_base_task_and_replay_rehearses_earlier_tasks(options, external_model_file):
    train.main([*options, f"init={external_model_file}", "strategy=replay"])
    keys = find_study(WORKSPACE, None).stages
    assert ["replay" in key for key in keys] == [False, False, True, True]
    lineage = fgf.load_model(WORKSPACE / keys[-1]).card.lineage
    assert [len(training_set.ids) for training_set in lineage[1:]] == [12, 12, 12]
    evaluate_latest_study()
    assert set(pd.read_csv("out/continual.csv").subset) == {"tasks", "unseen"}


def test_last_stage_before_wise_is_no_configuration_of_its_own(options):
    train.main([*options, *SMALL_MODEL, "strategy=[l2sp,wise]"])
    evaluate_latest_study()
    assert set(read_table("continual").model) == {"finetune-l2sp-wise-task_3"}


def test_custom_dataset_starts_from_random_weights_on_its_first_task(options):
    root = options[1].removeprefix("data.root=")
    train.main(["data=custom", f"data.new.root={root}", *options[2:], *SMALL_MODEL, "data.base_fraction=0"])
    lineage = fgf.load_model(get_latest_stage(WORKSPACE)).card.lineage
    assert [(one.set, one.stage) for one in lineage] == [
        ("task_1", "pretrain"),
        ("task_2", "finetune"),
        ("task_3", "finetune"),
    ]
