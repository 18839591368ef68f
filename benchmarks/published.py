"""Time alignment, embedding and fine-tuning with published models, for 1,000 images or for a whole command.

python -m benchmarks.published [NAME ...], with the names in BENCHMARKS.
"""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytorch_lightning as pl
import torch

import fgf
from benchmarks.common import measure_time, print_comparison, run_python, time_python
from benchmarks.plain_training import WARMUP_STEP_COUNT, StepTimerCallback
from fgf.data.alignment.localization import detect_missing_faces
from fgf.inference.embed import embed_batches
from fgf.models.factory import ModelSettings, create_model
from fgf.models.onnx.conversion import convert_to_onnx
from fgf.models.optimization import estimate_batch_size, optimize_for_inference
from fgf.training.strategies.nullspace import Nullspace
from fgf.utils.system import get_cpu_count, retain_freed_memory
from testbed import DATA, MODELS

CPU = torch.device("cpu")
EDGEFACE_PATH = MODELS / "edgeface_xxs.pt"
IMAGENET_NORMALIZATION = {"mean": [123.675, 116.28, 103.53], "std": [58.395, 57.12, 57.375]}
REPORTED_IMAGE_COUNT = 1000
TRAINING_BATCH_SIZE = 32
QUIET_TRAINER = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
FINETUNE_COMMAND = [
    "train.py",
    "data=custom",
    f"init={EDGEFACE_PATH}",
    f"data.new.root={DATA / 'ar'}",
    f"data.general.root={DATA / 'lfw'}",
]


def scale_duration(seconds, image_count):
    """Convert a duration for `image_count` images to the duration for REPORTED_IMAGE_COUNT images."""
    return REPORTED_IMAGE_COUNT * seconds / image_count


def load_mobilefacenet():
    """Load a published MobileFaceNet through its own class."""
    factory = f"{MODELS / 'mobilefacenet.py'}:MobileFaceNet"
    return fgf.load_model(MODELS / "mobilefacenet_casia.ckpt", {"size": [112, 96], "std": 128}, factory)


def benchmark_alignment(workspace):
    """Compare fgf's landmark detection with a single pass of OpenCV's detector."""
    faces = fgf.open_faces(DATA / "lfw")
    faces = faces.take(faces.labels < 120)
    fgf_seconds, _ = measure_time(lambda: detect_missing_faces(faces, True, workspace), repeats=1)
    detector = cv2.FaceDetectorYN.create(os.environ["FGF_DETECTOR"], "", (160, 160), 0.5)
    paths = [str(faces.source / path) for path in faces.get_paths()]

    def detect_with_opencv():
        return [detector.detect(cv2.resize(cv2.imread(path), (160, 160))) for path in paths]

    peer_seconds, _ = measure_time(detect_with_opencv, repeats=1)
    print_comparison(
        "Finding landmarks",
        scale_duration(fgf_seconds, len(faces)),
        "OpenCV's YuNet, one pass",
        scale_duration(peer_seconds, len(faces)),
    )


def benchmark_embedding(workspace):
    """Compare fgf's embedding with ONNX Runtime's, for torch models and for ONNX files."""
    edgeface = fgf.load_model(EDGEFACE_PATH)
    mobilefacenet_onnx = fgf.load_model(MODELS / "mobilefacenet_msceleb.onnx", IMAGENET_NORMALIZATION)
    iresnet = create_model(ModelSettings(family="iresnet", args={"depths": [3, 4, 14, 3]})).eval()
    compare_embedding("EdgeFace", edgeface, image_count=512)
    compare_embedding("MobileFaceNet", load_mobilefacenet(), image_count=256)
    compare_embedding("MobileFaceNet's ONNX file", mobilefacenet_onnx, image_count=256)
    compare_embedding("IResNet-50", iresnet, image_count=32)
    compare_embedding("EdgeFace's ONNX file", reload_as_onnx(edgeface, workspace), image_count=512)
    compare_embedding("IResNet-50's ONNX file", reload_as_onnx(iresnet, workspace), image_count=32)


def reload_as_onnx(model, directory):
    """Write `model` as an ONNX file in `directory`, and load that file."""
    path = directory / "model.onnx"
    path.write_bytes(convert_to_onnx(model).SerializeToString())
    return fgf.load_model(path)


def compare_embedding(name, model, image_count):
    """Time `model` on `image_count` random images, against ONNX Runtime at the best of several batch sizes."""
    images = torch.randint(256, (image_count, 112, 112, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    optimized = optimize_for_inference(model, CPU)
    batch_size = estimate_batch_size(optimized, CPU)
    functions = [partial(embed_batches, optimized.features, [images], CPU, batch_size=batch_size)]

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = get_cpu_count()
    session = onnxruntime.InferenceSession(convert_to_onnx(model).SerializeToString(), options)
    peer_batch_sizes = [1] if session.get_inputs()[0].shape[0] == 1 else [1, 16, 64]
    functions += [partial(embed_with_onnxruntime, session, model, images, size) for size in peer_batch_sizes]

    durations = []
    for _ in range(4):  # Interleaved, so that other load on the machine affects all alike.
        durations.append([measure_time(function, repeats=1)[0] for function in functions])
    fgf_seconds, *peer_durations = scale_duration(np.min(durations, axis=0), image_count)
    print_comparison(f"Embedding, {name}", fgf_seconds, "ONNX Runtime, at its best batch", min(peer_durations))


def embed_with_onnxruntime(session, model, images, batch_size):
    """Run `session` on the same uint8 `images` that fgf receives, normalised with NumPy."""
    height, width = model.preprocessing.shape
    mean = model.mean.numpy()
    std = model.std.numpy()
    for batch in images[:, :, :height, :width].split(batch_size):
        pixels = (np.ascontiguousarray(batch.numpy(), np.float32) - mean) / std
        session.run(None, {session.get_inputs()[0].name: pixels})


def time_fgf_training(model, workspace, step_count, strategies=()):
    """Return fgf's training time in seconds for REPORTED_IMAGE_COUNT images."""
    faces = fgf.open_faces(DATA / "yaleb_aligned", aligned=True)
    timer = StepTimerCallback()
    datamodule = fgf.FaceDataModule(faces, model.preprocessing, TRAINING_BATCH_SIZE, general=faces, workspace=workspace)
    module = fgf.FaceLightningModule(model, strategy=strategies, classifier="random")
    pl.Trainer(accelerator="cpu", max_steps=step_count, callbacks=[timer], **QUIET_TRAINER).fit(module, datamodule)
    return scale_duration(timer.seconds_per_step, TRAINING_BATCH_SIZE)


def time_plain_training(step_count=8):
    """Return a plain PyTorch loop's training time in seconds for REPORTED_IMAGE_COUNT images."""
    network = load_mobilefacenet().backbone.train()
    optimizer = torch.optim.AdamW(network.parameters(), 1e-4)
    images = torch.randn(TRAINING_BATCH_SIZE, 3, 112, 96)
    for step in range(WARMUP_STEP_COUNT + step_count):
        if step == WARMUP_STEP_COUNT:
            start_time = time.perf_counter()
        optimizer.zero_grad()
        network(images).logsumexp(dim=1).mean().backward()
        optimizer.step()
    return scale_duration(time.perf_counter() - start_time, step_count * TRAINING_BATCH_SIZE)


def benchmark_training_steps(workspace):
    """Compare fgf's training steps with plain PyTorch's, and `nullspace` with no strategy."""
    # The plain loop runs in its own process, which keeps torch's and glibc's default settings.
    plain_script = "from benchmarks.published import time_plain_training; print(time_plain_training())"
    plain_durations = []
    fgf_durations = []
    for _ in range(3):  # Interleaved, so that other load on the machine affects both alike.
        plain_durations.append(float(run_python("-c", plain_script)))
        fgf_durations.append(time_fgf_training(load_mobilefacenet(), workspace, 15))
    print_comparison("Fine-tuning MobileFaceNet", min(fgf_durations), "plain PyTorch", min(plain_durations))

    strategies = [Nullspace(damping=0.03, faces=32)]
    naive_durations = []
    nullspace_durations = []
    for _ in range(2):
        naive_durations.append(time_fgf_training(fgf.load_model(EDGEFACE_PATH), workspace, 25))
        nullspace_durations.append(time_fgf_training(fgf.load_model(EDGEFACE_PATH), workspace, 25, strategies))
    print_comparison("Fine-tuning EdgeFace with `nullspace`", min(nullspace_durations), "`naive`", min(naive_durations))


def benchmark_end_to_end(workspace):
    """Compare train.py and evaluate.py with a plain script, and time a repeat of the finished train.py."""
    train_command = [*FINETUNE_COMMAND, "strategy=naive", f"workspace={workspace}"]
    fgf_seconds = time_python(*train_command) + time_python("evaluate.py", f"workspace={workspace}")
    peer_seconds = time_python("-m", "benchmarks.plain_finetune", EDGEFACE_PATH, DATA / "ar", DATA / "lfw", 5)
    print_comparison("EdgeFace on AR, from files to report", fgf_seconds, "a plain script", peer_seconds)
    repeat_seconds, _ = measure_time(lambda: run_python(*train_command))
    print(f"| Repeating that `train.py` | {repeat_seconds:.2f} s | | | |")


def benchmark_auto_search(workspace):
    """Compare the search of strategy=auto with one plain fine-tune."""
    auto_seconds = time_python(*FINETUNE_COMMAND, "strategy=auto", f"workspace={workspace / 'auto'}")
    naive_seconds = time_python(*FINETUNE_COMMAND, "strategy=naive", f"workspace={workspace / 'naive'}")
    print_comparison("`strategy=auto` for EdgeFace on AR", auto_seconds, "`naive`", naive_seconds)


BENCHMARKS = {
    "alignment": benchmark_alignment,
    "embedding": benchmark_embedding,
    "training_steps": benchmark_training_steps,
    "end_to_end": benchmark_end_to_end,
    "auto_search": benchmark_auto_search,
}

if __name__ == "__main__":
    retain_freed_memory()
    torch.set_flush_denormal(True)  # As train.py does.
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            BENCHMARKS[name](Path(temporary_directory))
