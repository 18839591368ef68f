"""What a study shows of simulated occlusions: a picture of samples, and a benchmark that decides nothing."""

import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.inference.embed import create_crops
from fgf.models.card import Preprocessing
from fgf.study.job import TrainJob
from fgf.study.settings import SIMULATED_BENCHMARK
from fgf.study.stored_benchmarks import open_simulated_benchmark
from fgf.study.tasks import StudyData
from fgf.training.recipe import Simulation
from fgf.training.simulation import SIMULATION_SAMPLES_PER_IMAGE, Simulator
from fgf.utils.config import Config, compute_component_digests
from fgf.utils.filesystem import compute_digest, write_atomically

SAMPLE_ROWS = 3
SAMPLE_COLUMNS = 8
BENCHMARK_SUBJECTS = 100
BENCHMARK_IMAGES_PER_SUBJECT = 4  # Every second one is occluded.


def write_sample_picture(
    file: Path, faces: FaceSet, settings: Simulation, preprocessing: Preprocessing, workspace: Path
) -> None:
    """Write a grid of random images of `faces`, as `settings` change them."""
    indices = np.random.default_rng(0).integers(len(faces), size=SAMPLE_ROWS * SAMPLE_COLUMNS)
    images = create_crops(faces, preprocessing, workspace).load(indices, errors={})
    tiles = _apply_simulation(images, settings, preprocessing).unflatten(0, (SAMPLE_ROWS, SAMPLE_COLUMNS))
    grid = tiles.transpose(1, 2).flatten(2, 3).flatten(0, 1)
    with write_atomically(file) as temporary_path:
        Image.fromarray(grid.numpy()).save(temporary_path, quality=90)


def create_simulated_benchmarks(job: TrainJob, data: StudyData, preprocessing: Preprocessing) -> dict[str, Benchmark]:
    """Return a simulated benchmark if a task draws on reference faces, and there are other general faces for it."""
    task = next((task for task in data.new_tasks if task.is_from_reference), None)
    if task is None or "general" not in data.holdout_roles:
        return {}
    if SIMULATED_BENCHMARK in data.benchmarks:
        raise FgfError(f"simulate has its own benchmark {SIMULATED_BENCHMARK}. Give yours another name.")
    occlusions = job.data.new_sets[task.role].simulate
    benchmark = _occlude_benchmark(data.benchmarks["general"].faces, occlusions, preprocessing, job.workspace)
    return {SIMULATED_BENCHMARK: benchmark}


def _occlude_benchmark(
    general: FaceSet, occlusions: list[str | Config], preprocessing: Preprocessing, workspace: Path
) -> Benchmark:
    """Return a sample of the `general` benchmark with `occlusions` on half of its images, in the workspace."""
    is_sampled = general.rank_within_identity(0) < BENCHMARK_IMAGES_PER_SUBJECT
    faces = general.take(is_sampled & (general.labels < BENCHMARK_SUBJECTS))
    key = [faces.fingerprint, occlusions, compute_component_digests(occlusions), preprocessing.model_dump()]
    directory = workspace / "studies" / f"{SIMULATED_BENCHMARK}-{compute_digest(key)[:10]}"
    if not directory.exists():
        images = create_crops(faces, preprocessing, workspace).load(range(len(faces)))
        occluded_images = _apply_simulation(images, Simulation(occlusions=occlusions, probability=1), preprocessing)
        directory.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory.parent) as temporary_directory:
            root = Path(temporary_directory) / "images"
            for index, rank in enumerate(faces.rank_within_identity(0)):
                pixels = occluded_images[index] if rank % 2 else images[index].permute(1, 2, 0)
                file = root / f"subject_{faces.labels[index]:03d}" / f"{rank}.png"
                file.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels.numpy()).save(file, compress_level=1)
            with suppress(OSError):  # Another job has written the same images.
                root.rename(directory)
    return open_simulated_benchmark(directory)


def _apply_simulation(images: Tensor, settings: Simulation, preprocessing: Preprocessing) -> Tensor:
    """Return uint8 (N, side, side, 3)."""
    uniform_samples = np.random.default_rng(0).random((len(images), SIMULATION_SAMPLES_PER_IMAGE), np.float32)
    pixels = Simulator(settings, preprocessing)(images, torch.from_numpy(uniform_samples))
    return pixels.round().byte().permute(0, 2, 3, 1)
