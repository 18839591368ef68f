"""What determines a stage's key, and what its model records."""

import shutil
from collections import Counter

import pytest
import torch

import fgf
from fgf.cli import train
from testbed.builders import make_jpeg, write_file
from testbed.programs import has_same_weights, train_tiny_stage
from tests.study.custom_study import (
    CUSTOM_OPTIONS,
    SMALL_MODEL,
    evaluate_latest_study,
    read_table,
    train_custom_stage,
)

DEMO_SHARED_IDENTITY_COUNT = 3  # In both the old and the new set, with TINY_OPTIONS.


def count_finished_stages(workspace):
    return Counter(file.parent.name.partition("-")[0] for file in workspace.glob("*/model.safetensors"))


def test_model_file_records_the_lineage(study, demo):
    card = fgf.load_model(next(study.glob("finetune-*"))).card
    assert [(entry.stage, entry.set) for entry in card.lineage] == [("pretrain", "msceleb"), ("finetune", "vggface2")]
    assert card.lineage[0].names == fgf.open_faces(demo / "msceleb").identities
    assert card.preprocessing.size == 48
    assert card.steps == 80


def test_stage_key_depends_only_on_what_determines_the_weights(workspace, tmp_path, capsys):
    stage_key = train_tiny_stage(workspace).name
    workspace = shutil.move(workspace, tmp_path / "moved")
    assert train_tiny_stage(workspace, "trainer.workers=1", "pretrain.steps=12").name == stage_key
    assert capsys.readouterr().out.count("Already finished") == 2

    train_tiny_stage(workspace, "finetune.lr=0.001")
    assert count_finished_stages(workspace) == {"pretrain": 1, "finetune": 2}

    assert not has_same_weights(train_tiny_stage(workspace, "seed=1"), workspace / stage_key)
    assert count_finished_stages(workspace) == {"pretrain": 2, "finetune": 3}


def test_new_alignment_version_gives_another_stage_and_study(real_data, real_models, tmp_path, monkeypatch):
    for directory in sorted(real_data.glob("orl/s*"))[:8]:
        shutil.copytree(directory, tmp_path / "new" / directory.name, copy_function=shutil.copyfile)
    stages = set()
    for version in (1, 2):
        monkeypatch.setattr("fgf.data.alignment.localization.VERSION", version)
        stages.add(train_custom_stage(f"init={real_models / 'edgeface_xxs.pt'}"))
    assert len(stages) == 2
    assert len(list(tmp_path.glob("runs/studies/*.json"))) == 2


def test_joint_stage_merges_identities_with_the_same_name(workspace):
    stage = train_tiny_stage(workspace, "stage=joint", "loss=arcface", "trainer.precision=bf16-mixed")
    card = fgf.load_model(stage).card
    old_set, new_set = card.lineage
    assert len(card.classes) == len(old_set.ids) + len(new_set.ids) - DEMO_SHARED_IDENTITY_COUNT


@pytest.mark.parametrize(
    ("id_format", "is_ambiguous"),
    [("n{:06}", False), ("m.0x{}k", False), ("{:03}", True)],
    ids=["vggface2", "msceleb", "number"],
)
def test_joint_stage_merges_identities_with_the_same_id(tmp_path, run_expecting_error, id_format, is_ambiguous):
    for identity in range(12):
        for image_index in range(6):
            path = f"{id_format.format(identity)}/{image_index}.jpg"
            write_file(tmp_path / "new" / path, make_jpeg(identity, image_index))
            write_file(tmp_path / "old" / path, make_jpeg(identity, image_index + 9))
    old_only_id = id_format.format(77)  # It makes the two sets hold out different identities.
    (tmp_path / "old" / id_format.format(0)).rename(tmp_path / "old" / old_only_id)
    options = [*SMALL_MODEL, "data.old.root=old", "stage=joint"]
    if is_ambiguous:
        assert "data.same_numbers=true" in run_expecting_error(train, *CUSTOM_OPTIONS, *options)
        options.append("data.same_numbers=true")

    card = fgf.load_model(train_custom_stage(*options)).card
    old_ids, new_ids = (set(training_set.ids) for training_set in card.lineage)
    assert len(card.classes) == len(old_ids | new_ids) < len(old_ids) + len(new_ids)

    evaluate_latest_study()
    matched_subjects = read_table("overlap").query("benchmark == 'new' and set == 'old'").subject
    matched_ids = matched_subjects.astype(str).str.zfill(3)  # pandas has parsed bare numbers as integers.
    assert set(matched_ids) == old_ids - {old_only_id}


def test_joint_stage_starts_from_init(role_datasets, external_model_file):
    stage = train_custom_stage(f"init={external_model_file}", "data.old.root=old", "stage=joint")
    initial_weight = fgf.load_model(external_model_file).backbone[0].weight
    torch.testing.assert_close(fgf.load_model(stage).backbone[0].weight, initial_weight, atol=0.01, rtol=0)


def test_custom_network_with_the_same_weights_and_other_outputs_trains_again(run_finetune, capsys):
    torch.manual_seed(0)
    linear = torch.nn.Linear(3 * 8 * 8, 16)
    for output_scale in (1.0, 2.0, 1.0):
        network = torch.nn.Sequential(torch.nn.Flatten(), linear)
        network.register_forward_hook(lambda module, inputs, output, scale=output_scale: (scale * output).tanh())
        run_finetune("naive", fgf.wrap(network, size=8, aligned=False), has_general_set=False, steps=2)
    assert capsys.readouterr().out.count("finetune: ") == 2
