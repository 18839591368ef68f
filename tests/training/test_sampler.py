"""Identity-balanced batches."""

from pathlib import Path

import numpy as np
import pytest
import torch

import fgf
from fgf.data.crops import Crops
from fgf.training.sampler import IdentityBalancedBatchSampler
from testbed.builders import write_identity_directories


@pytest.fixture
def sampler():
    """Batches of 4, from three identities with 2 images and one with 30."""
    write_identity_directories(Path("faces"), ["a", "b", "c"], images_per_identity=2)
    write_identity_directories(Path("faces"), ["d"], images_per_identity=30)
    faces = fgf.open_faces("faces")
    return IdentityBalancedBatchSampler(Crops(faces, 16), faces.labels, batch_size=4, seed=(0,))


def test_identities_are_sampled_equally_whatever_their_image_count(sampler):
    indices = np.concatenate([sampler.sample_indices(batch_index)[0] for batch_index in range(50)])
    assert np.bincount(sampler.labels[indices]).tolist() == [50] * 4


def test_shards_of_all_ranks_form_the_single_process_batch(sampler):
    shards = [sampler.load_batch(7, rank, world_size=2).images for rank in range(2)]
    assert torch.equal(torch.cat(shards), sampler.load_batch(7).images)
