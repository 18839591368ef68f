"""Run evaluate.py on an input just within each documented limit: python -m benchmarks.limits [NAME ...]

Each `write_NAME` function writes its input to a directory, and returns a description and the options of evaluate.py.
"""

import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import polars
import torch
from PIL import Image

from benchmarks.large import measure_evaluation, write_simulated_models
from fgf import wrap
from fgf.data import images, stores
from fgf.data.benchmark import MAX_IMAGES
from fgf.data.parsing import npz, text
from fgf.metrics.pairs import MAX_LISTED_PAIRS
from fgf.models.onnx.conversion import convert_to_onnx
from fgf.models.onnx.files import MAX_PACK_BYTES
from testbed import DATA, MODELS
from testbed.builders import format_tsv_line, make_jpeg, save_npz, write_file, write_identity_directories

EDGEFACE_OPTION = f"models=[{MODELS / 'edgeface_xxs.pt'}]"
GENERATOR = np.random.default_rng(0)


def write_largest_images(directory):
    """Write a JPEG and a PNG at the pixel limit, and a BMP at the byte limit."""
    portrait = Image.open(DATA / "lfw/Colin_Powell/Colin_Powell_0001.jpg")
    pixel_counts = {"jpg": images.MAX_PIXELS, "png": images.MAX_PIXELS, "bmp": stores.MAX_IMAGE_BYTES / 3}
    root = directory / "faces"
    for suffix, pixel_count in pixel_counts.items():
        side = int(pixel_count**0.5) - 1
        (root / suffix).mkdir(parents=True)
        portrait.resize((side, side)).save(root / suffix / f"large.{suffix}", compress_level=1)
        portrait.save(root / suffix / "small.jpg")
    return "Images of 150 million pixels, and of 128 MiB", [EDGEFACE_OPTION, f"benchmark.root={root}"]


def write_largest_list(directory):
    """Write VGGFace2's landmark file at the byte limit. Most of its images do not exist."""
    root = write_identity_directories(directory / "test", [f"n{number:06}" for number in range(10)])
    coordinates = ",".join(f"{value:.6f}" for value in 0.7 * images.ARCFACE_LANDMARKS.ravel())
    line_format = '"n{:06}/{}",' + coordinates + "\n"
    with (directory / "loose_landmark_test.csv").open("w") as file:
        for row in range(text.MAX_BYTES // len(line_format.format(0, 99))):
            file.write(line_format.format(*divmod(row, 100)))
    return "A list of 1 GiB", [EDGEFACE_OPTION, f"benchmark.root={root}"]


def write_longest_list(directory):
    """Write a score file at the line limit."""
    labels = (np.arange(text.MAX_LINES - 1) % 1000 == 0).astype(int)
    scores = 4 * labels + GENERATOR.standard_normal(len(labels))
    polars.DataFrame({"label": labels, "score": scores}).write_csv(directory / "scores.csv", float_precision=6)
    return "A score file of 20 million lines", [f"models=[{directory / 'scores.csv'}]"]


def write_longest_tsv_line(directory):
    """Write MS-Celeb-1M's TSV with one image that is padded to the limit of a line."""
    lines = [format_tsv_line(f"m.0{row // 4}", row, make_jpeg(row // 4, row)) for row in range(40)]
    padding = b"\0" * (3 * stores.MAX_IMAGE_BYTES // 4 - 10_000)
    file = write_file(directory / "faces.tsv", format_tsv_line("m.00", 40, make_jpeg() + padding) + "".join(lines))
    return "A TSV line of 128 MiB", [EDGEFACE_OPTION, f"benchmark.root={file}", "benchmark.aligned=true"]


def write_largest_npz(directory):
    """Write embeddings at the byte limit, for a list of pairs at the image limit."""
    paths = [f"p{row // 2}/{row}.jpg" for row in range(MAX_IMAGES)]
    dimensions = (npz.MAX_BYTES - np.array(paths).nbytes) // (4 * MAX_IMAGES)
    model_file = save_npz(directory / "model.npz", paths, GENERATOR.random((MAX_IMAGES, dimensions), np.float32))
    pair_lines = (f"{paths[row - 1]} {paths[row]} {row % 2}\n" for row in range(1, MAX_IMAGES))
    pairs_file = write_file(directory / "pairs.txt", "".join(pair_lines))
    options = [f"models=[{model_file}]", f"benchmark.pairs={pairs_file}"]
    return "An `.npz` of 8 GiB, and a list of pairs over 500,000 images", options


def write_max_genuine_pairs(directory):
    """Write embeddings whose genuine pairs are at the limit of listed pairs."""
    images_per_subject = 1000
    subject_count = MAX_LISTED_PAIRS // (images_per_subject * (images_per_subject - 1) // 2)
    subjects = np.arange(subject_count).repeat(images_per_subject)
    centers = GENERATOR.normal(size=(subject_count, 512))
    embeddings = centers[subjects] + 2 * GENERATOR.normal(size=(len(subjects), 512))
    paths = [f"p{subject}/{row}.jpg" for row, subject in enumerate(subjects)]
    file = save_npz(directory / "model.npz", paths, embeddings.astype(np.float32))
    return "20 million pairs within subjects", [f"models=[{file}]"]


def write_max_replicates(directory):
    """Write two models' embeddings, to compare with the maximum number of bootstrap replicates."""
    write_simulated_models(directory, 8000, ["before", "after"])
    options = [f"before={directory / 'before.npz'}", f"after={directory / 'after.npz'}", "bootstrap=20000"]
    return "20,000 replicates, for two models and 8,000 images", options


def write_largest_pack(directory):
    """Write a zip file with an ONNX model at the byte limit."""
    input_size = 3 * 112**2
    output_size = MAX_PACK_BYTES // (4 * input_size) - 1
    network = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(input_size, output_size))
    with zipfile.ZipFile(directory / "pack.zip", "w") as archive:
        archive.writestr("model.onnx", convert_to_onnx(wrap(network, size=112)).SerializeToString())
    root = write_identity_directories(directory / "faces", "abcdefgh")
    options = [f"models=[{directory / 'pack.zip'}]", f"benchmark.root={root}", "benchmark.aligned=true"]
    return "A pack of ONNX models of 1 GiB", options


INPUT_WRITERS = {
    "largest_images": write_largest_images,
    "largest_list": write_largest_list,
    "longest_list": write_longest_list,
    "longest_tsv_line": write_longest_tsv_line,
    "largest_npz": write_largest_npz,
    "max_genuine_pairs": write_max_genuine_pairs,
    "max_replicates": write_max_replicates,
    "largest_pack": write_largest_pack,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or INPUT_WRITERS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            description, options = INPUT_WRITERS[name](Path(temporary_directory))
            seconds, gigabytes = measure_evaluation(*options, f"workspace={temporary_directory}/runs")
            print(f"| {description}, in {gigabytes:.1f} GB | {seconds:.0f} s | | | |", flush=True)
