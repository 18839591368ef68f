"""Scores do not depend on the caller's floating-point settings."""

import pytest
import torch

import fgf
from fgf.metrics.precision import get_scoring_device
from testbed.simulation import simulate_embeddings


def test_scoring_is_invariant_to_autocast_and_scale():
    embeddings, subjects = simulate_embeddings()
    expected = fgf.gar_at_far(embeddings.double(), subjects)
    with torch.autocast("cpu"):
        assert fgf.gar_at_far(embeddings * 1e30, subjects) == expected
        assert fgf.gar_at_far(embeddings.double(), subjects) == expected


def test_scoring_ignores_and_restores_matmul_precision():
    embeddings, subjects = simulate_embeddings()
    expected = fgf.gar_at_far(embeddings, subjects)
    torch.set_float32_matmul_precision("medium")
    try:
        assert fgf.gar_at_far(embeddings, subjects) == expected
        assert torch.get_float32_matmul_precision() == "medium"
    finally:
        torch.set_float32_matmul_precision("highest")


@pytest.mark.parametrize(("device_type", "expected"), [("mps", "cpu"), ("cuda", "cuda"), ("cpu", "cpu")])
def test_scoring_device_supports_float64(device_type, expected):
    assert get_scoring_device(torch.device(device_type)).type == expected
