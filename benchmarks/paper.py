"""Time `evaluate.py experiment=paper` at DFW's full size: its real paths, with generated images and weights."""

import os
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import read_dfw_paths, time_python
from fgf.data.datasets import dfw
from testbed.builders import PAPER_WEIGHTS, format_tsv_line, make_jpeg, save_published_weights, write_file

# Each has two images. The 7,771 files repeat them, and each image is embedded once for each role.
GENERATED_IDENTITY_COUNT = 50
DFW_IMPOSTOR_PAIR_COUNT = 9_052_432


def write_dfw(root):
    """Write a generated image at each of DFW's test paths, and return the subjects' names."""
    paths = read_dfw_paths()
    faces = dfw.create_face_set(root, paths)
    for image_index, (path, label) in enumerate(zip(paths, faces.labels.tolist(), strict=True)):
        write_file(root / "dfw" / path, make_jpeg(label % GENERATED_IDENTITY_COUNT, image_index % 2))
    write_file(root / "dfw/Testing_data_face_name.txt", "\n".join(paths))
    return faces.identities


def write_msceleb(root, names):
    """Write an MS-Celeb dataset that has one image for each of `names`."""
    name_by_mid = {f"m.0{index}": name for index, name in enumerate(names)}
    write_file(root / "msceleb/faces.tsv", "".join(format_tsv_line(mid, 0, make_jpeg()) for mid in name_by_mid))
    name_lines = [f'{mid}\t"{name}"@en\n' for mid, name in name_by_mid.items()]
    write_file(root / "msceleb/Top1M_MidList.Name.tsv", "".join(name_lines))


def benchmark_paper_evaluation(root):
    """Write the experiment's inputs under `root`, and print the duration of three evaluations."""
    os.environ["FGF_DATA"] = str(root)
    subject_names = write_dfw(root)
    write_msceleb(root, subject_names[::2])
    for file_name, layout_name in PAPER_WEIGHTS.items():
        save_published_weights(layout_name, root / "weights" / file_name)

    command = ["evaluate.py", "experiment=paper", f"workspace={root / 'runs'}", f"out={root / 'out'}"]
    uncached_seconds = time_python(*command, "report=false")
    cached_seconds = time_python(*command, "report=false")
    report_seconds = time_python(*command)
    assert pd.read_csv(root / "out/results.csv").impostor.max() == DFW_IMPOSTOR_PAIR_COUNT
    report_megabytes = (root / "out/report.html").stat().st_size / 1e6
    seconds_by_task = {
        "The paper's evaluation": uncached_seconds,
        "The same, from cached embeddings": cached_seconds,
        f"With a report of {report_megabytes:.1f} MB": report_seconds,
    }
    for task, seconds in seconds_by_task.items():
        print(f"| {task} | {seconds:.0f} s | | | |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        benchmark_paper_evaluation(Path(temporary_directory))
