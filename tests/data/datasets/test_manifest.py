"""Datasets that are defined by a table of paths and identities."""

import pytest

import fgf
from testbed.builders import make_jpeg, write_file


@pytest.mark.parametrize(
    ("file_name", "text"),
    [
        ("labels.csv", "file,size,person\na.jpg,9,Ada\nb.jpg,9,Bo\nc.jpg,9,ada"),
        ("identity_list.txt", "a.jpg Ada\nb.jpg Bo\nc.jpg Ada"),
        ("images/labels.tsv", "Our people\n\nAda\ta.jpg\r\nBo\tb.jpg\r\nAda\tc.jpg"),
        ("train.lst", "0\tAda\timages/a.jpg\n1\tBo\timages/b.jpg\n2\tAda\timages/c.jpg"),
        ("Anno/identity.txt", "a.jpg Ada\nb.jpg Bo\nc.jpg Ada"),
        ("images/_classes.csv", "filename, Bo, Ada\na.jpg, 0, 1\nb.jpg, 1, 0\nc.jpg, 0, 1"),
        (
            "images/metadata.jsonl",
            '{"file_name": "a.jpg", "size": 9, "label": "Ada"}\n{"label": "Bo", "file_name": "b.jpg"}\n'
            '{"file_name": "c.jpg", "label": "Ada"}',
        ),
    ],
)
def test_manifest_labels_a_flat_directory(tmp_path, file_name, text):
    root = tmp_path / "set"
    for index, stem in enumerate("abc"):
        write_file(root / f"images/{stem}.jpg", make_jpeg(index))
    manifest = write_file(root / file_name, text)
    for path in (manifest, root, root / "images"):
        faces = fgf.open_faces(path)
        assert faces.labels.tolist() == [0, 1, 0]
        assert faces.identities == ["Ada", "Bo"]
        assert faces.read_bytes(2) == make_jpeg(2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg,3,7", "which column is the identity"),
        ("a.jpg,Ada\na.jpg,Bo", "line 2: a.jpg has two identities, 'Ada' and 'Bo'"),
        ("a.jpg,Ada\nb.jpg,", "line 2: expected an image's path and its identity"),
        ("file,size,person\na.jpg,9,", "line 2: expected an image's path and its identity"),
        ("a.jpg,9,\nb.jpg,8,Bo", "which column is the identity"),
        ("#N/A,a.jpg", "line 1: a.jpg has no identity"),
        ("b.jpg,Bo", "lists b.jpg, which is not in"),
    ],
)
def test_invalid_manifest_is_rejected_with_its_cause(tmp_path, text, message):
    write_file(tmp_path / "set/a.jpg", make_jpeg())
    with pytest.raises(fgf.FgfError, match=message):
        fgf.open_faces(write_file(tmp_path / "set/labels.csv", text))


def write_labeled_images(root, table_path, *directories):
    for directory in directories:
        for stem in "abc":
            write_file(root / directory / f"{stem}.jpg", b"")
    return write_file(root / table_path, "a.jpg 1\nb.jpg 2\nc.jpg 1")


@pytest.mark.parametrize(
    ("table_path", "directory"), [("Anno/identity_CelebA.txt", "Img/img_align"), ("identity.txt", "img/img")]
)
def test_manifest_labels_images_two_levels_away(tmp_path, table_path, directory):
    table = write_labeled_images(tmp_path / "set", table_path, directory)
    for path in (table, tmp_path / "set", tmp_path / "set" / directory):
        assert fgf.open_faces(path).labels.tolist() == [0, 1, 0]


def test_two_copies_of_the_labeled_images_are_not_identities(tmp_path):
    table = write_labeled_images(tmp_path / "set", "Anno/identity.txt", "aligned", "original")
    for path in (table, tmp_path / "set"):
        with pytest.raises(fgf.FgfError, match=r"aligned, .*original"):
            fgf.open_faces(path)
    assert fgf.open_faces(tmp_path / "set/original").ids == ["1", "2"]


def test_table_of_conditions_does_not_replace_identity_directories(tmp_path):
    for path in ("Ada/a.jpg", "Ada/b.jpg", "Bo/c.jpg"):
        write_file(tmp_path / "set" / path, b"")
    write_file(tmp_path / "set/labels.csv", "a.jpg,mask\nb.jpg,clear\nc.jpg,mask")
    assert fgf.open_faces(tmp_path / "set").ids == ["Ada", "Bo"]
