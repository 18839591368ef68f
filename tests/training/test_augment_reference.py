"""The default augmentation, against torchvision."""

import torch
from torchvision.transforms.v2.functional import pil_to_tensor, rgb_to_grayscale

from fgf.training.augment import UNIFORM_SAMPLES_PER_IMAGE, augment_batch
from fgf.training.recipe import Augmentation
from testbed.builders import make_noise_image


def test_default_augmentation_is_an_exact_crop_flip_and_grayscale():
    image = pil_to_tensor(make_noise_image(12, 12))
    uniform_samples = torch.full((2, UNIFORM_SAMPLES_PER_IMAGE), 0.9)
    uniform_samples[1, :3] = torch.tensor([0.3, 0.0, 0.1])  # The crop's x and y, and the flip.
    uniform_samples[1, 5] = 0.1  # Grayscale.
    cropped, transformed = augment_batch(image.expand(2, -1, -1, -1), uniform_samples, 8, Augmentation())
    torch.testing.assert_close(cropped, image[:, 4:, 4:].float(), atol=0.01, rtol=0)
    expected = rgb_to_grayscale(image[:, :8, 1:9].flip(2).float(), 3)
    torch.testing.assert_close(transformed, expected, atol=0.1, rtol=0)
