"""Export: the file that it may replace, its verification, and its thresholds. tests/models covers each layout."""

import pickle
import resource
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from torch import nn

import fgf
from fgf import FgfError
from fgf.data.benchmark_factory import create_benchmark
from fgf.data.hashes import compute_image_hashes
from fgf.data.images import ARCFACE_LANDMARKS
from fgf.inference.export import check_exportable
from fgf.models.io.checkpoint_layout import CheckpointLayout
from testbed.builders import make_jpeg, write_file, write_identity_directories


def create_linear_model(seed=0):
    torch.manual_seed(seed)
    return fgf.wrap(nn.Conv2d(3, 16, 8), size=8)


def read_directory(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def get_evaluation_threshold(model, benchmark, far, **options):
    results = fgf.evaluate([model], benchmark, fars=[far], bootstrap=0, **options).results
    return results.threshold[results.far_target == far].iloc[0]


def test_export_replaces_its_own_earlier_export():
    fgf.export(create_linear_model(), "model.pt")
    model = create_linear_model(seed=1)
    fgf.export(model, "model.pt")
    assert torch.equal(torch.load("model.pt")["weight"], model.backbone.weight)


@pytest.mark.parametrize("existing_name", ["model.pt", "model.pt.fgf.json"])
@pytest.mark.parametrize("had_export", [False, True])
def test_export_replaces_no_other_file(tmp_path, existing_name, had_export):
    model = create_linear_model()
    if had_export:
        fgf.export(model, "model.pt")
    write_file(tmp_path / existing_name, "the user's content")
    expected = read_directory(tmp_path)
    for function in (fgf.export, check_exportable):
        with pytest.raises(FgfError, match=r"Cannot export to model\.pt: .*exists.*Choose another name"):
            function(model, Path("model.pt"))
    assert read_directory(tmp_path) == expected


@pytest.mark.parametrize(
    ("path", "expected_message"),
    [("directory.pt", "it exists"), ("dangling.pt", "it exists"), ("file/new/model.pt", "not a writable directory")],
)
def test_check_exportable_rejects_an_unwritable_path(tmp_path, path, expected_message):
    (tmp_path / "directory.pt").mkdir()
    (tmp_path / "dangling.pt").symlink_to("missing")
    (tmp_path / "file").touch()
    with pytest.raises(FgfError, match=expected_message):
        check_exportable(None, Path(path))


def test_check_exportable_rejects_a_function():
    model = fgf.wrap(lambda pixels: pixels.flatten(1), size=8)
    with pytest.raises(FgfError, match="is a function"):
        check_exportable(model, Path("model.pt"))


@pytest.mark.parametrize("source_container", ["torch", "pickle", "safetensors"])
@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("model.pth", lambda path: torch.load(path, mmap=True)),
        ("model.pkl", lambda path: pickle.loads(Path(path).read_bytes())),
        ("model.safetensors", safetensors.torch.load_file),
    ],
)
def test_suffix_decides_the_container(tmp_path, source_container, name, load):
    model = create_linear_model()
    expected = model.backbone.state_dict()
    layout = CheckpointLayout.from_state_dict(expected)
    model.checkpoint_layout = layout.model_copy(update={"container": source_container})

    fgf.export(model, name)

    torch.testing.assert_close({key: torch.as_tensor(value) for key, value in load(name).items()}, dict(expected))
    assert Path(name).stat().st_mode == write_file(tmp_path / "plain.txt", "").stat().st_mode


@pytest.mark.parametrize("name", ["model.pt", "model.pkl", "model.safetensors"])
def test_failed_write_is_a_plain_error_and_leaves_the_earlier_export(tmp_path, name):
    fgf.export(create_linear_model(), name)
    expected = read_directory(tmp_path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(OSError, match=f"Cannot write {name}: the disk is full"):
            fgf.export(create_linear_model(seed=1), name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert read_directory(tmp_path) == expected


def test_export_with_different_embeddings_leaves_the_earlier_export(tmp_path):
    fgf.export(create_linear_model(), "model.pt")
    expected = read_directory(tmp_path)
    model = create_linear_model(seed=1)
    model.checkpoint_layout = CheckpointLayout.from_state_dict({"weight": model.backbone.weight})  # It lacks the bias.
    with pytest.raises(FgfError, match=r"model\.pt is not kept"):
        fgf.export(model, "model.pt")
    assert read_directory(tmp_path) == expected


def test_recommended_threshold_is_the_verdicts_new_threshold_on_general(tmp_path, capsys):
    after = create_linear_model(seed=1)
    general = create_benchmark(write_identity_directories(tmp_path / "faces", "abcdefghij"), tmp_path)
    new = create_benchmark(write_identity_directories(tmp_path / "other", "kl", first_identity=20), tmp_path)
    after.benchmarks = {"new": new, "general": general}
    after.train_image_hashes = compute_image_hashes(general.faces, tmp_path)[::5]
    after.notes = ("A note.",)
    evaluation = fgf.evaluate(before=create_linear_model(), after=after, benchmark=general, far=0.02, bootstrap=0)
    capsys.readouterr()

    thresholds = fgf.export(after, "model.pt", far=0.02)

    assert list(thresholds) == [0.02, 0.01]
    assert thresholds[0.02] == evaluation.primary_verdict.deployment.new_threshold
    lines = capsys.readouterr().out.splitlines()
    assert lines[1] == (
        f"Recommended threshold: accept cosines above {thresholds[0.02]:.3f}, for one false accept in 50 on general."
    )
    assert "A note." in lines


@pytest.mark.parametrize(
    ("min_gar", "expected_text"), [(0, "one false accept in 1,000"), (1.1, "one false accept in 100 ")]
)
def test_default_far_follows_the_verdicts_rule(tmp_path, monkeypatch, capsys, min_gar, expected_text):
    monkeypatch.setattr("fgf.inference.thresholds.MIN_FALSE_ACCEPTS", 1)
    monkeypatch.setattr("fgf.inference.thresholds.MIN_GAR", min_gar)
    root = write_identity_directories(tmp_path / "faces", "abcdefghij")  # 1,620 impostor pairs.
    assert list(fgf.export(create_linear_model(), "model.pt", root)) == [0.01, 0.001]
    assert expected_text in capsys.readouterr().out


def test_training_images_give_no_threshold(tmp_path, capsys):
    model = create_linear_model()
    faces = fgf.open_faces(write_identity_directories(tmp_path / "faces", "abc"))
    model.train_image_hashes = compute_image_hashes(faces, tmp_path)
    assert fgf.export(model, "model.pt", faces) == {}
    assert "trained on every image" in capsys.readouterr().out


def test_threshold_on_a_bin_file_is_for_single_images(tmp_path, capsys):
    images = [make_jpeg(identity, index) for identity in range(16) for index in range(2)]
    pairs = [(first, second) for first in range(32) for second in range(first)]
    flags = [first // 2 == second // 2 for first, second in pairs]
    file = write_file(tmp_path / "lfw.bin", pickle.dumps(([images[row] for pair in pairs for row in pair], flags)))
    model = create_linear_model()
    flip_threshold = get_evaluation_threshold(model, file, 0.01)

    thresholds = fgf.export(model, "model.pt", file)

    assert thresholds == {0.01: get_evaluation_threshold(model, file, 0.01, flip=False)}
    assert thresholds[0.01] != flip_threshold
    assert f"as the evaluation of lfw does, use {flip_threshold:.3f}." in capsys.readouterr().out


def test_threshold_on_ijb_is_for_templates(tmp_path):
    root = tmp_path / "IJBC"
    landmarks = " ".join(map(str, np.ravel(ARCFACE_LANDMARKS) / 2))
    for index in range(40):
        write_file(root / "loose_crop" / f"{index}.jpg", make_jpeg(index // 4, index))
    lines_by_name = {
        "name_5pts_score": [f"{index}.jpg {landmarks} 0.9" for index in range(40)],
        "face_tid_mid": [f"{index}.jpg {index // 2} {index}" for index in range(40)],
        "template_pair_label": [
            f"{first} {second} {int(first // 2 == second // 2)}" for first in range(20) for second in range(first)
        ],
    }
    for name, lines in lines_by_name.items():
        write_file(root / "meta" / f"ijbc_{name}.txt", "\n".join(lines) + "\n")
    model = create_linear_model()
    assert fgf.export(model, "model.pt", root) == {0.01: get_evaluation_threshold(model, root, 0.01, flip=False)}
