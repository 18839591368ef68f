"""Datasets with one directory for each identity."""

import time
from unittest.mock import Mock

import numpy as np
import pytest

import fgf
from fgf import FgfError
from fgf.data import cache, folders, hashes
from fgf.data.benchmark import BenchmarkSettings, open_benchmark
from testbed.builders import encode_image, make_jpeg, make_noise_image, write_file, write_identity_directories


def test_wrapper_directories_hidden_files_and_symlinks_are_handled_without_writing(tmp_path):
    root = tmp_path / "my faces" / "wrapper"
    write_file(root / "Zoë Ash" / "a.JPG", make_jpeg())
    write_file(root / "Zoë Ash" / "._a.JPG", b"resource fork")
    write_file(root / "Zoë Ash" / "notes.txt", "text")
    write_file(root / ".DS_Store", b"")
    write_file(tmp_path / "elsewhere" / "b.jpg", encode_image(make_noise_image(30, 20), "WEBP"))
    (root / "Bo").symlink_to(tmp_path / "elsewhere")
    initial_files = set(tmp_path.rglob("*"))
    faces = fgf.open_faces(tmp_path / "my faces")
    assert faces.identities == ["Bo", "Zoë Ash"]
    assert faces.labels.tolist() == [0, 1]
    assert faces.image(0).shape == (3, 20, 30)
    assert set(tmp_path.rglob("*")) == initial_files


def test_cached_index_is_reused_until_an_image_is_added(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_CACHED_ROWS", 0)
    root = write_identity_directories(tmp_path / "set", ["x", "y"], 2)
    assert len(fgf.open_faces(root)) == len(fgf.open_faces(root)) == 4
    assert len(list(tmp_path.glob("runs/cache/index-*/labels.npy"))) == 1
    write_file(root / "x" / "new.jpg", make_jpeg())
    assert len(fgf.open_faces(root)) == 5


def test_nested_images_belong_to_the_top_directory_and_skipped_files_are_logged(tmp_path, capsys):
    for name in "xyz":
        write_identity_directories(tmp_path / "set" / name, ["clear", "masked/cloth"], 2)
    write_file(tmp_path / "set/x/direct.jpg", make_jpeg())
    write_file(tmp_path / "set/x/raw.CR2", b"raw")
    write_file(tmp_path / "set/unlabeled.jpg", make_jpeg())
    faces = fgf.open_faces(tmp_path / "set")
    assert faces.ids == ["x", "y", "z"]
    assert np.bincount(faces.labels).tolist() == [5, 4, 4]
    output = capsys.readouterr().out
    assert "x/raw.CR2" in output
    assert "unlabeled.jpg" in output
    benchmark_from_paths = open_benchmark(BenchmarkSettings(), tmp_path, faces.get_paths())
    assert benchmark_from_paths.faces.labels.tolist() == faces.labels.tolist()


def test_names_that_differ_in_case_or_underscores_are_one_identity(tmp_path):
    faces = fgf.open_faces(write_identity_directories(tmp_path / "set", ["Al_Gore", "al gore", "王伟", "王薇"], 1))
    assert faces.ids == ["Al_Gore", "王伟", "王薇"]
    assert faces.labels.tolist() == [0, 0, 1, 2]


def test_flat_split_directories_are_not_identities(tmp_path):
    write_identity_directories(tmp_path / "set", ["train", "val"], 1)
    with pytest.raises(FgfError, match="no images in identity directories"):
        fgf.open_faces(tmp_path / "set")


@pytest.mark.parametrize("directory", ["x/clear/indoor", "x/clear/new/deeper", "y/linked", "z"])
def test_cached_index_notices_new_images_in_any_directory(tmp_path, monkeypatch, directory):
    monkeypatch.setattr(cache, "MIN_CACHED_ROWS", 0)
    root = tmp_path / "set"
    for path in ("set/x/clear/indoor/1.jpg", "set/y/1.jpg", "elsewhere/1.jpg"):
        write_file(tmp_path / path, b"")
    (root / "y/linked").symlink_to(tmp_path / "elsewhere")
    assert len(fgf.open_faces(root, subfolders=True)) == 3
    for expected_count in (4, 5):
        time.sleep(0.02)  # Exceeds the resolution of a directory's timestamp.
        write_file(root / directory / f"{expected_count}.jpg", b"")
        assert len(fgf.open_faces(root, subfolders=True)) == expected_count


def test_unchanged_set_lists_only_its_root(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "MIN_CACHED_ROWS", 0)
    write_file(tmp_path / "set/x/clear/1.jpg", b"")
    signature = folders.get_tree_signature(tmp_path / "set", tmp_path)
    scandir = Mock(wraps=folders.os.scandir)
    monkeypatch.setattr(folders.os, "scandir", scandir)
    assert folders.get_tree_signature(tmp_path / "set", tmp_path) == signature
    scandir.assert_called_once_with(tmp_path / "set")


def test_replaced_image_of_a_manifest_changes_the_cached_hashes_and_the_fingerprint(tmp_path, monkeypatch):
    for module in (cache, hashes):
        monkeypatch.setattr(module, "MIN_CACHED_ROWS", 0)
    manifest = write_file(tmp_path / "set/labels.csv", "a.jpg,Ada")
    results = []
    for content in (b"first", b"other"):
        time.sleep(0.02)  # Exceeds the resolution of a file's timestamp.
        write_file(tmp_path / "set/images/a.jpg", content)
        faces = fgf.open_faces(manifest)
        results += [faces.fingerprint, *hashes.compute_image_hashes(faces, tmp_path).tolist()]
    assert len(set(results)) == 4


@pytest.mark.parametrize(
    ("paths", "message"),
    [
        (["subject01/subject01.glasses"], r"subject01\.glasses\) lack an image's suffix"),
        (["data/train-0.parquet"], r"train-0\.parquet, which fgf does not read"),
        (["a.jpg", "annotations.json"], r"need a table of paths and identities.* annotations\.json"),
    ],
)
def test_error_names_the_files_of_a_set_without_identity_directories(tmp_path, paths, message):
    for path in paths:
        write_file(tmp_path / "set" / path, b"")
    with pytest.raises(FgfError, match=message):
        fgf.open_faces(tmp_path / "set")
