"""Simulated disguises: choose an occlusion for each training image, draw it, and perturb the result."""

import torch
from torch import Tensor

from fgf.errors import FgfError
from fgf.models.card import Preprocessing
from fgf.training.drawing import Canvas
from fgf.training.loader import seed_random_generators, transform_images
from fgf.training.occlusions import OCCLUSION_SAMPLES_PER_IMAGE, OCCLUSIONS
from fgf.training.perturbations import PERTURBATION_SAMPLES_PER_IMAGE, perturb_images
from fgf.training.recipe import Simulation
from fgf.utils.config import create_component

# The columns of the uniform samples: the choice of occlusion, its shape, whether to perturb, and how.
SAMPLE_COUNTS = [1, OCCLUSION_SAMPLES_PER_IMAGE, 1, PERTURBATION_SAMPLES_PER_IMAGE]
SIMULATION_SAMPLES_PER_IMAGE = sum(SAMPLE_COUNTS)


class Simulator:
    """Applies `settings` to batches of images that have `preprocessing`."""

    def __init__(self, settings: Simulation, preprocessing: Preprocessing) -> None:
        drawn_names = [occlusion for occlusion in settings.occlusions if isinstance(occlusion, str)]
        if drawn_names and not preprocessing.aligned:
            raise FgfError(
                f"simulate={drawn_names[0]} is drawn on aligned faces, and the model takes unaligned crops. "
                "Use a model of aligned faces, or a transform of your own: simulate=[{_target_:MODULE.CLASS}]."
            )
        self.settings = settings
        self._occlusions = [
            occlusion if isinstance(occlusion, str) else create_component(occlusion, "simulate")
            for occlusion in settings.occlusions
        ]

    def __call__(self, images: Tensor, uniform_samples: Tensor) -> Tensor:
        """Map uint8 (N, 3, side, side) `images` to floats from 0 to 255.

        `uniform_samples` is (N, SIMULATION_SAMPLES_PER_IMAGE) in [0, 1), and is the only source of randomness.
        """
        choices, shape_samples, perturbation_choices, perturbation_samples = uniform_samples.split(SAMPLE_COUNTS, dim=1)
        occlusion_indices = (choices / self.settings.probability * len(self._occlusions)).floor()[:, :, None, None]
        pixels = images.float()
        for index, occlusion in enumerate(self._occlusions):
            is_chosen = occlusion_indices == index
            if isinstance(occlusion, str):  # It is drawn for every image, because a selection would synchronize a GPU.
                color, opacity = OCCLUSIONS[occlusion](Canvas(shape_samples, images.shape[-1]))
                pixels = torch.lerp(pixels, 255 * color.clamp(0, 1), opacity * is_chosen)
            else:
                for row in is_chosen.flatten().nonzero().flatten().tolist():
                    with seed_random_generators(int(shape_samples[row, 0] * 2**24)):
                        pixels[row] = transform_images(images[row : row + 1].cpu(), occlusion)[0]
        if not self.settings.perturbation:
            return pixels
        is_perturbed = perturbation_choices[:, :, None, None] < self.settings.perturbation
        return torch.where(is_perturbed, perturb_images(pixels, perturbation_samples), pixels)
