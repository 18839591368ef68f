"""Baselines with ImageFolder, Pillow and default settings. Each command prints its seconds per image.

python -m benchmarks.plain_training train ROOT MODEL_NAME IMAGE_SIZE BATCH_SIZE STEP_COUNT
python -m benchmarks.plain_training embed ROOT
"""

import sys
import time
from pathlib import Path

import pytorch_lightning as pl
import timm
import torch
from torch.utils.data import DataLoader, RandomSampler
from torchvision import transforms
from torchvision.datasets import ImageFolder

from fgf.models.backbones import small
from fgf.models.loss_settings import LossSettings
from fgf.models.losses import create_loss
from fgf.utils.system import get_cpu_count

IS_ON_GPU = torch.cuda.is_available()
DEVICE = "cuda" if IS_ON_GPU else "cpu"
WARMUP_STEP_COUNT = (
    40 if IS_ON_GPU else 3
)  # In steps. A GPU's loader workers prefetch 32 batches while the model compiles.
WORKER_COUNT = min(get_cpu_count(), 16)
SMALL_EMBEDDING_SIZE = 128
INPUT_TRANSFORMS = [transforms.ToTensor(), transforms.Normalize(0.5, 0.5)]


class StepTimerCallback(pl.Callback):
    """Measures the mean duration of a step, after the warm-up steps, which start workers and select kernels.

    It also writes the duration in seconds to any `result_file`, for a caller that has no reference to the instance.
    """

    is_read_only = True

    def __init__(self, result_file=None):
        self.result_file = result_file
        self.seconds_per_step = None

    def on_train_start(self, trainer, module):
        """Record the length of the run."""
        self._last_step = trainer.estimated_stepping_batches

    def on_train_batch_end(self, trainer, *_):
        """Start the timer after the warm-up, and stop it after the last step."""
        step = trainer.global_step
        if step == WARMUP_STEP_COUNT:
            self._start_time = get_synchronized_time()
        elif step == self._last_step and step > WARMUP_STEP_COUNT:
            self.seconds_per_step = (get_synchronized_time() - self._start_time) / (step - WARMUP_STEP_COUNT)
            if self.result_file:
                Path(self.result_file).write_text(str(self.seconds_per_step))


class PlainModule(pl.LightningModule):
    """Trains fgf's small backbone or a timm model, with the loss and the optimizer of data=lfw."""

    def __init__(self, model_name, class_count):
        super().__init__()
        if model_name == "small":
            self.backbone = small.build()
            embedding_size = SMALL_EMBEDDING_SIZE
        else:
            self.backbone = timm.create_model(model_name, num_classes=0)
            embedding_size = self.backbone.num_features
        self.loss = create_loss(LossSettings(name="cosface", scale=16, margin=0.2), embedding_size, class_count)

    def training_step(self, batch):
        """Return the loss of one batch."""
        images, labels = batch
        return self.loss(self.backbone(images), labels)

    def configure_optimizers(self):
        """Return AdamW, with no scheduler."""
        return torch.optim.AdamW(self.parameters(), lr=0.003, weight_decay=0.2)


def get_synchronized_time():
    """Return the time in seconds, after the GPU has finished its queued work."""
    if IS_ON_GPU:
        torch.cuda.synchronize()
    return time.perf_counter()


def time_training(root, model_name, image_size, batch_size, step_count):
    """Train on the dataset at `root` with the augmentation of data=lfw, and return the seconds per image."""
    augmentations = [
        transforms.CenterCrop(160),
        transforms.Resize(round(image_size / 0.875)),
        transforms.RandomAffine(8, scale=(0.92, 1.08)),
        transforms.RandomCrop(image_size),
        transforms.RandomHorizontalFlip(),
        transforms.RandomGrayscale(0.1),
        transforms.ColorJitter(0.3, 0.3),
    ]
    dataset = ImageFolder(root, transforms.Compose([*augmentations, *INPUT_TRANSFORMS]))
    sampler = RandomSampler(dataset, replacement=True, num_samples=batch_size * step_count)
    loader = DataLoader(dataset, batch_size, sampler=sampler, num_workers=WORKER_COUNT, pin_memory=IS_ON_GPU)
    timer = StepTimerCallback()
    trainer = pl.Trainer(
        max_epochs=1,
        devices=1,
        precision="bf16-mixed" if IS_ON_GPU else "32-true",
        callbacks=[timer],
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(PlainModule(model_name, len(dataset.classes)), loader)
    return timer.seconds_per_step / batch_size


@torch.no_grad()
def time_embedding(root):
    """Embed the dataset at `root` with timm's ResNet-50, and return the seconds per image."""
    model = timm.create_model("resnet50", num_classes=0).eval().to(DEVICE)
    start_time = time.perf_counter()
    transform = transforms.Compose([transforms.Resize(256), transforms.CenterCrop(224), *INPUT_TRANSFORMS])
    dataset = ImageFolder(root, transform)
    loader = DataLoader(dataset, batch_size=64, num_workers=WORKER_COUNT)
    embeddings = torch.cat([model(images.to(DEVICE)).cpu() for images, _ in loader])
    return (time.perf_counter() - start_time) / len(embeddings)


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["train", root, model_name, image_size, batch_size, step_count]:
            print(time_training(root, model_name, int(image_size), int(batch_size), int(step_count)))
        case ["embed", root]:
            print(time_embedding(root))
        case _:
            sys.exit(__doc__)
