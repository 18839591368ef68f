"""The paper's commands on small datasets in the published layouts, and fine-tuning a published backbone."""

import shutil

import pandas as pd
import pytest

import fgf
from fgf.cli import evaluate, train
from testbed.builders import (
    PAPER_WEIGHTS,
    format_tsv_line,
    make_jpeg,
    save_published_weights,
    write_file,
    write_identity_directories,
)
from testbed.programs import QUIET_OPTIONS, get_latest_stage

FINETUNE_OPTIONS = ["data=custom", "data.new.root=new", "init=backbone.pth", "recipe.batch_size=4"]


def test_paper_experiment_trains_three_stages(demo, tmp_path, monkeypatch, run_expecting_error):
    monkeypatch.setenv("FGF_DATA", str(demo))
    assert "Add -m" in run_expecting_error(train, "experiment=paper")
    train.main(["-m", "experiment=paper", "recipe.steps=2", "recipe.batch_size=4", "model.size=32", *QUIET_OPTIONS])
    lineages = {}
    for file in tmp_path.glob("runs/*/model.safetensors"):
        card = fgf.load_model(file).card
        assert card.architecture.family == "resnet50"
        assert card.loss.name == "softmax"
        stage_name = file.parent.name.split("-")[0]
        lineages[stage_name] = [training_set.set for training_set in card.lineage]
    assert lineages == {"pretrain": ["msceleb"], "finetune": ["msceleb", "vggface2"], "scratch": ["vggface2"]}


@pytest.mark.usefixtures("skip_figure_rendering")
def test_paper_experiment_evaluates_the_published_models(tmp_path, monkeypatch):
    root = tmp_path / "data"
    monkeypatch.setenv("FGF_DATA", str(root))
    for file_name, layout in PAPER_WEIGHTS.items():
        save_published_weights(layout, root / "weights" / file_name)
    for identity, name in enumerate(["Oprah", "AmirKhan", "Viven_Leigh"]):
        for image_index, role_suffix in enumerate(["", "_a", "_I_001"]):
            write_file(root / f"dfw/Testing_data/{name}/{name}{role_suffix}.jpg", make_jpeg(identity, image_index))

    options = ["experiment=paper", "out=out", "logger=csv", "fars=[0.2]", "bootstrap=20"]
    evaluate.main([*options, "report=false"])
    results = pd.read_csv("out/results.csv")
    assert results.model.unique().tolist() == ["vgg_face", "resnet50", "resnet50_ft", "senet50", "senet50+resnet50_ft"]
    assert {"vggface", "vggface2"} <= set(results.subset)
    assert "msceleb" not in set(results.subset)
    assert "overlap.msceleb.names=FILE" in (tmp_path / "out/verdict.txt").read_text()

    write_file(root / "msceleb/faces.tsv", format_tsv_line("m.0a", 0, make_jpeg(9)))
    write_file(root / "msceleb/Top1M_MidList.Name.tsv", 'm.0a\t"Vivien Leigh"@en\nm.0b\t"Oprah Winfrey"@en\n')
    evaluate.main(options)
    assert pd.read_csv("out/overlap.csv").query("set == 'msceleb'").subject.tolist() == ["Viven_Leigh"]
    assert "retained" in set(pd.read_csv("out/contrasts.csv").quantity)
    shutil.rmtree(root)  # The weight files are large, and pytest keeps temporary directories.


@pytest.fixture
def backbone(tmp_path):
    return save_published_weights("insightface_iresnet18", tmp_path / "backbone.pth", legacy=False)


def test_aligned_model_needs_a_detector_or_aligned_faces(backbone, tmp_path, monkeypatch, run_expecting_error):
    monkeypatch.delenv("FGF_DETECTOR", raising=False)
    write_identity_directories(tmp_path / "new", "abcdefgh", 5)
    options = [*FINETUNE_OPTIONS, "finetune.steps=1"]
    assert "Cannot download the face detector" in run_expecting_error(train, *options)
    train.main([*options, "data.new.aligned=true", *QUIET_OPTIONS])
    published_set, new_set = fgf.load_model(get_latest_stage(tmp_path / "runs")).card.lineage
    assert published_set.ids is None
    assert new_set.ids is not None


def test_published_backbone_is_finetuned_and_evaluated_on_unaligned_images(backbone, real_data, real_models, tmp_path):
    directories = [path for path in sorted((real_data / "lfw").iterdir()) if len(list(path.iterdir())) == 5]
    for directory in directories[:8]:
        for file in directory.iterdir():
            write_file(tmp_path / "new" / directory.name / file.name, file.read_bytes())
    train.main([*FINETUNE_OPTIONS, "finetune.steps=2", *QUIET_OPTIONS])
    evaluate.main(["out=out", "logger=csv", "report=false"])
    assert any(tmp_path.glob("runs/cache/faces-*/landmarks.npy"))
    assert pd.read_csv("out/results.csv").model.unique().tolist() == ["backbone", "finetune"]
    assert {"change_all", "change_new", "change_others"} <= set(pd.read_csv("out/contrasts.csv").quantity)
