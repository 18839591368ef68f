"""Explain why a file that is given as a model has none of the formats that fgf reads."""

import re
from pathlib import Path

from fgf.errors import FgfError

CONVERSION_ADVICE = "fgf reads PyTorch, safetensors and ONNX files; convert any other model to ONNX."
# Each pattern matches the start of a file.
FORMAT_NAME_BY_PATTERN = {
    rb"RKNN": "an RKNN model",
    rb".{4}TFL3": "a TensorFlow Lite model",
    rb".{4}ORTM": "a model in ONNX Runtime's own format",
    rb"\x89HDF": "an HDF5 file, such as Keras writes",
    rb"GGUF": "a GGUF model",
    rb"<\?xml.*<net\s": "an OpenVINO model",
}
FAILED_DOWNLOAD_PATTERN = rb"(\xef\xbb\xbf)?\s*(<|version https://git-lfs|\Z)"
# The protocol's number, or in protocols 0 and 1, which have none, the opcodes that start a dict or name a class.
PICKLE_PATTERN = rb"\x80[\x02-\x05]|\(d|\}q|c[\w.]+\n"


def check_pickle_header(path: Path, header: bytes) -> None:
    """Raise unless `header`, the first bytes of `path`, starts a pickle. That is the last format that fgf tries."""
    if re.match(PICKLE_PATTERN, header):
        return
    for pattern, format_name in FORMAT_NAME_BY_PATTERN.items():
        if re.match(pattern, header, re.DOTALL):
            raise FgfError(f"{path} is {format_name}. {CONVERSION_ADVICE}")
    if re.match(FAILED_DOWNLOAD_PATTERN, header):
        raise FgfError(f"{path} is a web page, a Git LFS pointer or empty, not weights. Download it again.")
    raise FgfError(f"{path} has an unknown format, which starts with {header[:8]!r}. {CONVERSION_ADVICE}")
