"""Embedding and training from JPEG files, on the GPU if there is one. Times are for 1,000 images."""

import contextlib
import io
import shutil
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch

import fgf
from benchmarks.common import measure_time, print_comparison, read_dfw_paths, run_python
from benchmarks.plain_training import DEVICE, IS_ON_GPU, StepTimerCallback
from fgf.cli import train
from fgf.inference.embed import Embedder
from fgf.models.factory import ModelSettings, create_model
from fgf.utils.system import retain_freed_memory
from testbed import DATA
from testbed.builders import write_file


class TrainingCase(NamedTuple):
    """One training job that fgf and the baseline both run."""

    model_name: str
    image_size: int
    batch_size: int
    step_count: int


CPU_CASES = [TrainingCase("small", 48, 64, 300), TrainingCase("resnet50", 112, 64, 10)]
GPU_CASES = [TrainingCase("resnet50", 224, 256, 200)]
STRATEGIES = ("l2sp", "ewc", "distill", "lwf")
REPORTED_IMAGE_COUNT = 1000
EMBEDDED_IDENTITY_COUNT = 423 if IS_ON_GPU else 32
RESNET50_FLOP = 2 * 3.86e9  # One forward pass of Oxford's variant at 224 pixels.
MATRIX_SIDE = 2048


def time_baseline(*arguments):
    """Run plain_training.py in its own process, and return its seconds for REPORTED_IMAGE_COUNT images."""
    output = run_python("-W", "ignore", "-m", "benchmarks.plain_training", *arguments)
    return REPORTED_IMAGE_COUNT * float(output.split()[-1])


def time_fgf_training(workspace, batch_size, step_count, *options):
    """Run train.py on LFW, and return its last stage's seconds for REPORTED_IMAGE_COUNT images."""
    result_file = workspace / "seconds_per_step.txt"
    result_file.unlink(missing_ok=True)  # A finished stage writes none, and must not get an earlier run's time.
    timer_target = f"{StepTimerCallback.__module__}.{StepTimerCallback.__name__}"
    arguments = ["data=lfw", f"data.root={DATA / 'lfw'}", f"workspace={workspace}", "logger=csv"]
    arguments += [f"+callbacks.timer={{_target_:{timer_target},result_file:'{result_file}'}}"]
    arguments += [f"recipe.batch_size={batch_size}", f"recipe.steps={step_count}", "pretrain.steps=4"]
    if IS_ON_GPU:
        arguments.append("trainer=gpu")
    with contextlib.redirect_stdout(io.StringIO()):
        train.main([*arguments, "trainer.verifications=0", *options])
    return REPORTED_IMAGE_COUNT * float(result_file.read_text()) / batch_size


def measure_matmul_flops():
    """Return the device's floating-point operations per second in a large matrix product."""
    matrix = torch.randn(MATRIX_SIDE, MATRIX_SIDE, device=DEVICE)
    seconds, _ = measure_time(lambda: (matrix @ matrix)[0, 0].item(), repeats=10)
    return 2 * MATRIX_SIDE**3 / seconds


def benchmark_embedding(workspace):
    """Compare fgf's embedding of LFW images with the baseline's, and with the device's arithmetic throughput."""
    root = workspace / "faces"
    for directory in sorted((DATA / "lfw").iterdir())[:EMBEDDED_IDENTITY_COUNT]:
        shutil.copytree(directory, root / directory.name, copy_function=shutil.copyfile)
    baseline_seconds = time_baseline("embed", root)

    model = create_model(ModelSettings(family="resnet50")).eval()
    start_time = time.perf_counter()
    embeddings = Embedder(fgf.open_faces(root), workspace, torch.device(DEVICE)).embed(model, "resnet50")
    fgf_seconds = REPORTED_IMAGE_COUNT * (time.perf_counter() - start_time) / len(embeddings)
    print_comparison("Embedding, ResNet-50 at 224 px", fgf_seconds, "timm and ImageFolder", baseline_seconds)

    arithmetic_seconds = REPORTED_IMAGE_COUNT * RESNET50_FLOP / measure_matmul_flops()
    print_comparison("The same", fgf_seconds, "its arithmetic at the matrix-product rate", arithmetic_seconds)


def benchmark_training(workspace):
    """Compare fgf's training steps with the baseline's."""
    for case in GPU_CASES if IS_ON_GPU else CPU_CASES:
        options = ["stage=scratch", f"model={case.model_name}", f"model.size={case.image_size}"]
        if case.model_name != "small":  # A large model's dataset would not fit in memory, so decode at every step.
            options.append("trainer.decoded_cache_gb=0")
        fgf_seconds = time_fgf_training(workspace, case.batch_size, case.step_count, *options)
        baseline_seconds = time_baseline("train", DATA / "lfw", *case)
        task = f"Training, {case.model_name} at {case.image_size} px"
        print_comparison(task, fgf_seconds, "Lightning, ImageFolder and PIL", baseline_seconds)


def benchmark_strategies(workspace):
    """Compare the training steps of each of STRATEGIES with those of a naive fine-tune."""

    def time_strategy(name):
        options = [f"strategy={name}"]
        if name == "ewc":
            options.append("strategy.ewc.samples=8")
        # The two repetitions differ in length, because a finished stage would not be trained again.
        return min(time_fgf_training(workspace, 64, step_count, *options) for step_count in (100, 101))

    naive_seconds = time_strategy("naive")
    for name in STRATEGIES:
        print_comparison(f"Fine-tuning small with {name}", time_strategy(name), "naive", naive_seconds)


def benchmark_dfw_evaluation(workspace):
    """Time an evaluation of DFW's size, from JPEG files to intervals, when CUDA and the page cache are warm."""
    lfw_files = sorted((DATA / "lfw").glob("*/*.jpg"))
    for index, path in enumerate(read_dfw_paths()):
        content = lfw_files[index % len(lfw_files)].read_bytes()
        write_file(workspace / "dfw" / path, content + b"%d" % index)  # The suffix gives each file its own hash.
    # Each repetition has its own model, so that none finds cached embeddings.
    models = [create_model(ModelSettings(family="resnet50")).eval() for _ in range(2)]

    def evaluate_next_model():
        return fgf.evaluate([models.pop()], workspace / "dfw", workspace=workspace).results

    seconds, _ = measure_time(evaluate_next_model, repeats=len(models))
    print(f"| One model on DFW's 7,771 images | {seconds:.2f} s | | | |")


def main():
    """Print a table row for each comparison."""
    retain_freed_memory()
    with tempfile.TemporaryDirectory() as directory:
        workspace = Path(directory)
        benchmark_embedding(workspace)
        benchmark_training(workspace)
        benchmark_strategies(workspace)
        if IS_ON_GPU:
            benchmark_dfw_evaluation(workspace)


if __name__ == "__main__":
    main()
