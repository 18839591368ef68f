"""Write images, datasets and weight files in the formats of their publishers."""

import base64
import io
import json
import pickle
import struct
from collections import OrderedDict
from pathlib import Path

import numpy as np
import torch
from PIL import Image

from fgf.data.demo.draw import TRAITS, render_face
from testbed.published import fake_weights

LAYOUT_DIRECTORY = Path(__file__).parent / "published"
PAPER_WEIGHTS = {  # The file name of each model in the paper -> its layout.
    "vgg_face_dag.pth": "oxford_vggface",
    "resnet50_scratch_weight.pkl": "pickled_resnet50",
    "resnet50_ft_dag.pth": "oxford_resnet50",
    "senet50_256.pth": "oxford_senet50_256",
}
IDENTITY_META = """Class_ID, Name, Sample_Num, Flag, Gender
n000001, "Zoë_Ash,_Jr.", 2, 1, f
n000002, "Bo_Elm", 2, 0, m
"""
RECORDIO_MAGIC = struct.pack("<I", 0xCED7230A)


def read_layout(name):
    """Return the recorded description of the published weight file `name`, which has its tensors' shapes."""
    return json.loads((LAYOUT_DIRECTORY / f"{name}.json").read_text())


def save_published_weights(name, path, legacy=True):
    """Save fake weights with the layout `name` to `path`. `legacy` selects torch's format from before zip files."""
    layout = read_layout(name)
    arrays = fake_weights.create_state_dict(layout["shapes"])
    path.parent.mkdir(parents=True, exist_ok=True)
    if name.startswith("pickled"):
        path.write_bytes(pickle.dumps(arrays, protocol=2))
    else:
        tensors = OrderedDict((key, torch.from_numpy(value)) for key, value in arrays.items())
        wrapper_key = layout.get("wrapper")
        content = {wrapper_key: tensors, "epoch": 3} if wrapper_key else tensors
        torch.save(content, path, _use_new_zipfile_serialization=not legacy)
    return path


def make_jpeg(identity=0, image_index=0):
    """Return a JPEG of a synthetic face, which depends only on the two integer arguments."""
    traits = np.random.default_rng(identity).random(len(TRAITS))
    return encode_image(render_face(traits, np.random.default_rng([identity, image_index])), "JPEG")


def encode_image(image, image_format="PNG", **options):
    """Return the bytes of a Pillow `image`, saved with `options`."""
    buffer = io.BytesIO()
    image.save(buffer, image_format, **options)
    return buffer.getvalue()


def make_noise_image(width, height, seed=0):
    """Return a Pillow image of uniform RGB noise."""
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8))


def write_file(path, content):
    """Write bytes or UTF-8 text to `path`, creating its parent directories, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_identity_directories(root, names, images_per_identity=6, first_identity=0):
    """Write root/NAME/INDEX.jpg for each of `names`, and return `root`. Identities count from `first_identity`."""
    for identity, name in enumerate(names, first_identity):
        for image_index in range(images_per_identity):
            write_file(root / name / f"{image_index}.jpg", make_jpeg(identity, image_index))
    return root


def format_tsv_line(mid, search_rank, image, face_id=0):
    """Return the line of MS-Celeb-1M's TSV for the encoded `image`."""
    return f"{mid}\t{search_rank}\thttp://a\thttp://b\tFaceId-{face_id}\tAAAA\t{base64.b64encode(image).decode()}\n"


def write_recordio(directory, records):
    """Write train.rec and train.idx, and return the former. `records` are (labels, encoded image), in key order."""
    content = bytearray()
    index_lines = []
    for key, (labels, image) in enumerate(records):
        index_lines.append(f"{key}\t{len(content)}\n")
        header = struct.pack(f"<IfQQ{len(labels)}f", len(labels), 0, 0, 0, *labels)
        chunks = (header + image).split(RECORDIO_MAGIC)
        flags = [0] if len(chunks) == 1 else [1, *[2] * (len(chunks) - 2), 3]  # Only; or first, middle and last.
        for flag, chunk in zip(flags, chunks, strict=True):
            padding = bytes(-len(chunk) % 4)
            content += RECORDIO_MAGIC + struct.pack("<I", flag << 29 | len(chunk)) + chunk + padding
    write_file(directory / "train.idx", "".join(index_lines))
    return write_file(directory / "train.rec", bytes(content))


def save_npz(path, paths, embeddings):
    """Save a file of `embeddings` for the image `paths` to `path`, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, paths=np.array(paths), embeddings=embeddings)
    return path
