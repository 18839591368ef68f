"""Simulated occlusions, and the loss that trains on them."""

import pytest
import torch
from torch.nn.functional import normalize

import fgf
from fgf.models.card import Preprocessing
from fgf.models.loss_settings import LossSettings
from fgf.models.losses.classification import CosFace
from fgf.models.losses.fixed_centers import FixedCenterLoss
from fgf.training.recipe import Simulation
from fgf.training.simulation import SIMULATION_SAMPLES_PER_IMAGE, Simulator

GREY_LEVEL = 200
# Landmarks of ArcFace's template, as (x, y).
LEFT_EYE = (38, 52)
MOUTH = (56, 93)
FOREHEAD = (56, 15)


def simulate(occlusions, side=112, image_count=60, **options):
    samples = torch.rand(image_count, SIMULATION_SAMPLES_PER_IMAGE, generator=torch.Generator().manual_seed(0))
    images = torch.full((image_count, 3, side, side), GREY_LEVEL, dtype=torch.uint8)
    settings = Simulation(occlusions=occlusions, **{"probability": 1} | options)
    return Simulator(settings, Preprocessing(size=side, aligned=True))(images, samples)


def compute_changed_fraction(images, point):
    x, y = (coordinate * images.shape[-1] // 112 for coordinate in point)
    return (images[:, :, y, x] != GREY_LEVEL).any(dim=1).float().mean()


@pytest.mark.parametrize("side", [56, 112])
@pytest.mark.parametrize(
    ("name", "covered", "visible"),
    [("mask", MOUTH, LEFT_EYE), ("scarf", MOUTH, LEFT_EYE), ("sunglasses", LEFT_EYE, MOUTH)],
)
def test_occlusion_covers_its_landmark_only(name, covered, visible, side):
    images = simulate([name], side)
    assert compute_changed_fraction(images, covered) > 0.95
    assert compute_changed_fraction(images, visible) == compute_changed_fraction(images, FOREHEAD) == 0


def test_probability_is_shared_among_the_occlusions():
    images = simulate(["mask", "sunglasses"], side=28, image_count=800, probability=0.5)
    assert compute_changed_fraction(images, MOUTH) == pytest.approx(0.25, abs=0.05)
    assert compute_changed_fraction(images, LEFT_EYE) == pytest.approx(0.25, abs=0.05)


def test_result_depends_only_on_the_uniform_samples():
    occlusions = ["mask", {"_target_": "torchvision.transforms.v2.RandomErasing", "p": 1}]
    results = []
    for seed in (0, 1):
        torch.manual_seed(seed)
        results.append(simulate(occlusions, side=32, perturbation=0.5))
    assert torch.equal(*results)
    assert 0 <= results[0].min() < results[0].max() <= 255


def test_drawn_occlusion_is_refused_for_unaligned_crops():
    with pytest.raises(fgf.FgfError, match="simulate=mask is drawn on aligned faces"):
        Simulator(Simulation(occlusions=["mask"]), Preprocessing(size=224, aligned=False))


def test_fixed_center_loss_is_cosface_without_the_centres_of_the_same_person():
    torch.manual_seed(0)
    loss = FixedCenterLoss(64, 41, scale=16, margin=0.6)
    loss.weight[40] = normalize(loss.weight[0] + 0.02 * torch.randn(64), dim=0)
    reference = CosFace(LossSettings(name="cosface", scale=16, margin=0.6), 64, 40)
    reference.weight.data = loss.weight[:40]
    features = torch.randn(5, 64)
    labels = torch.zeros(5, dtype=torch.long)
    torch.testing.assert_close(loss(features, labels), reference(features, labels))
    assert not list(loss.parameters())
