"""MS-Celeb-1M's TSV, extracted directories and clean lists."""

import base64

import pytest

import fgf
from fgf import FgfError
from fgf.data.datasets import msceleb
from testbed.builders import format_tsv_line, make_jpeg, write_file

# MID, search rank and face id.
ROWS = [("m.0a", 0, 0), ("m.0a", 0, 1), ("m.0a", 1, 0), ("m.0b", 0, 0), ("m.0b", 1, 0), ("m.0a", 2, 0)]
IMAGES = [make_jpeg(index) for index in range(len(ROWS))]
TSV = "".join(format_tsv_line(mid, rank, IMAGES[index], face_id) for index, (mid, rank, face_id) in enumerate(ROWS))


@pytest.mark.parametrize(
    "text", [TSV, "\ufeff" + TSV.replace("\n", "\r\n\r\n"), TSV.strip()], ids=["plain", "windows", "no_final_newline"]
)
def test_tsv_is_indexed_across_window_boundaries(tmp_path, text, monkeypatch):
    monkeypatch.setattr(msceleb, "MMAP_WINDOW_BYTES", 2**14)
    write_file(tmp_path / "ms/faces.tsv", text)
    write_file(tmp_path / "ms/Top1M_MidList.Name.tsv", 'm.0a\t"阿"@zh\nm.0a\t"Al Ash"@en\nm.0zz\t"No Images"@en\n')
    faces = fgf.open_faces(tmp_path / "ms")
    assert faces.identities == ["Al Ash", "m.0b"]
    assert faces.labels.tolist() == [0, 0, 0, 1, 1, 0]
    assert [faces.read_bytes(index) for index in range(len(faces))] == IMAGES


def test_thumbnail_tsv_provides_names(tmp_path):
    line = f"m.0a\tAl Ash\t0\thttp://a\thttp://b\t{base64.b64encode(IMAGES[0]).decode()}\n"
    assert fgf.open_faces(write_file(tmp_path / "thumbnails.tsv", line)).identities == ["Al Ash"]


def test_truncated_tsv_is_rejected(tmp_path):
    with pytest.raises(FgfError, match="truncated in line 6"):
        fgf.open_faces(write_file(tmp_path / "faces.tsv", TSV[:-500]))


def test_line_above_the_size_limit_is_unreadable(tmp_path, monkeypatch):
    monkeypatch.setattr(msceleb, "MAX_IMAGE_BYTES", 1000)
    faces = fgf.open_faces(write_file(tmp_path / "faces.tsv", TSV))
    with pytest.raises(FgfError, match="longer than 128 MiB"):
        faces.read_bytes(0)


@pytest.mark.parametrize("is_extracted", [False, True])
@pytest.mark.parametrize("line_format", ["{path} {label}", "{mid} {path}", "{label} {path}"])
def test_clean_list_selects_and_relabels_images(tmp_path, is_extracted, line_format):
    if is_extracted:
        source = tmp_path / "extracted"
        for (mid, rank, face_id), image in zip(ROWS, IMAGES, strict=True):
            write_file(source / mid / f"{rank}_FaceId-{face_id}.jpg", image)
    else:
        source = write_file(tmp_path / "faces.tsv", TSV)
    labels = {"m.0a/0-FaceId-1.jpg": 0, "m.0a/1-FaceId-0.jpg": 1, "m.0b/0-FaceId-0.jpg": 1, "m.0b/1-FaceId-0.jpg": 1}
    lines = [line_format.format(path=path, label=label, mid=["m.0a", "m.0b"][label]) for path, label in labels.items()]
    faces = fgf.open_faces(source, clean_list=write_file(tmp_path / "clean.txt", "\n".join(lines)))
    assert [faces.ids[label] for label in faces.labels] == ["m.0a", "m.0b", "m.0b", "m.0b"]
    assert faces.read_bytes(0) == IMAGES[1]
