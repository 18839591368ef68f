"""Fuzz the RecordIO and TSV readers."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import fgf
from testbed.builders import encode_image, format_tsv_line, make_noise_image, write_file, write_recordio


@pytest.fixture(scope="module")
def valid_contents(tmp_path_factory):
    """The path and bytes of each file of a valid RecordIO dataset and a valid TSV."""
    directory = tmp_path_factory.mktemp("fuzz")
    image = encode_image(make_noise_image(2, 2))
    write_recordio(directory, [([label], image) for label in (0, 0, 1)])
    write_file(directory / "faces.tsv", format_tsv_line("m.0a", 0, image) * 2 + format_tsv_line("m.0b", 0, image))
    return {file: file.read_bytes() for file in sorted(directory.iterdir())}


@pytest.mark.parametrize("corrupt_name", ["train.rec", "train.idx", "faces.tsv"])
@given(
    edits=st.lists(st.tuples(st.integers(0, 600), st.integers(0, 8), st.binary(max_size=8)), max_size=4),
    truncated_size=st.integers(0, 900),
)
def test_corrupt_file_is_readable_or_raises_an_error_with_its_path(valid_contents, corrupt_name, edits, truncated_size):
    for file, valid_content in valid_contents.items():
        content = bytearray(valid_content)
        if file.name == corrupt_name:
            for offset, length, replacement in edits:
                start = offset % len(valid_content)
                content[start : start + length] = replacement
            del content[truncated_size:]
        file.write_bytes(content)
    directory = file.parent
    try:
        faces = fgf.open_faces(directory / corrupt_name.replace(".idx", ".rec"))
        assert all(image.shape[0] == 3 for image, _ in faces)
    except fgf.FgfError as error:
        assert str(directory) in str(error)
