"""InMemoryImageCache, against the crops that it caches."""

import shutil

import numpy as np
import pytest
import torch

import fgf
from fgf.data.crops import Crops
from fgf.inference.image_cache import InMemoryImageCache
from testbed.builders import write_identity_directories


@pytest.fixture
def crops(tmp_path):
    return Crops(fgf.open_faces(write_identity_directories(tmp_path / "faces", "ab", 3)), 16)


def test_reads_after_a_complete_pass_come_from_memory(crops, tmp_path):
    expected = crops.load(range(6))
    cache = InMemoryImageCache(crops)
    next(cache.iterate_batches(4))
    assert not cache.is_filled
    assert torch.equal(torch.cat(list(cache.iterate_batches(4))), expected)

    shutil.rmtree(tmp_path / "faces")

    assert torch.equal(torch.cat(list(cache.iterate_batches(5))), expected)
    assert torch.equal(cache.load(np.array([4, 1]), {}), expected[[4, 1]])


def test_crops_above_max_bytes_are_not_cached(crops):
    cache = InMemoryImageCache(crops, max_bytes=crops.byte_count - 1).fill()
    assert torch.equal(torch.cat(list(cache.iterate_batches(4))), crops.load(range(6)))
    assert not cache.is_filled


def test_load_reports_only_the_requested_unreadable_images(crops, tmp_path):
    for path in ("a/0.jpg", "a/2.jpg"):
        (tmp_path / "faces" / path).write_bytes(b"not an image")
    cache = InMemoryImageCache(crops).fill()
    errors = {}
    images = cache.load(np.array([1, 2]), errors)
    assert list(errors) == [2]
    assert [bool(image.any()) for image in images] == [True, False]


def test_unreadable_images_are_remembered_after_a_pass_with_the_callers_errors(crops, tmp_path):
    (tmp_path / "faces" / "a/2.jpg").write_bytes(b"not an image")
    cache = InMemoryImageCache(crops)
    first_errors, second_errors, load_errors = {}, {}, {}
    list(cache.iterate_batches(4, first_errors))
    list(cache.iterate_batches(4, second_errors))
    cache.load(np.array([2]), load_errors)
    assert list(first_errors) == [2]
    assert first_errors == second_errors == load_errors
    with pytest.raises(fgf.FgfError, match=r"2\.jpg"):
        list(cache.iterate_batches(4))
