"""FaceModel's input checks and digest."""

import pytest
import torch
from torch import nn

import fgf
from fgf import FgfError
from fgf.models.factory import ModelSettings, create_model
from testbed.networks import create_random_images
from testbed.published.fake_weights import create_state_dict


def test_digest_equals_the_released_value():
    """Stage keys and cache keys contain the digest, so a change would retrain users' finished stages."""
    model = create_model(ModelSettings(family="small"))
    arrays = create_state_dict({name: list(weight.shape) for name, weight in model.named_parameters()})
    model.load_state_dict({name: torch.from_numpy(array) for name, array in arrays.items()}, strict=False)
    assert model.compute_digest() == "c2414cd6605fb403"


def test_non_square_model_centre_crops_square_images():
    model = fgf.wrap(nn.Flatten(), size=(12, 8))
    images = create_random_images(12)
    assert torch.equal(model(images), model(images[..., 2:10]))


def test_forward_rejects_a_wrong_dtype_or_shape():
    model = fgf.wrap(nn.Flatten(), size=8)
    with pytest.raises(FgfError, match=r"must be uint8.*got torch\.float32"):
        model(create_random_images(8).float())
    with pytest.raises(FgfError, match=r"shape \(N, 3, 8, 8\), got \(2, 3, 9, 9\)"):
        model(create_random_images(9))
