"""BatchNorm folding, against the unfolded network."""

import pytest
import torch
from torch import nn

import fgf
from fgf.models.batchnorm_folding import create_folded_features_function


class SkipConnectionNetwork(nn.Module):
    """The first convolution's output also bypasses its BatchNorm, so only the second BatchNorm can be folded."""

    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(3, 4, 3)
        self.conv2 = nn.Conv2d(4, 4, 3, groups=2)
        self.batchnorms = nn.ModuleList(nn.BatchNorm2d(4) for _ in range(2))
        for tensor in self.batchnorms.state_dict().values():
            tensor.add_(torch.rand(tensor.shape).to(tensor.dtype))

    def forward(self, pixels):
        hidden = self.conv1(pixels)
        return self.batchnorms[1](self.conv2(self.batchnorms[0](hidden) + hidden))


@pytest.mark.parametrize(("is_frozen", "expected_batchnorm_calls"), [(True, 1), (False, 2)])
def test_folding_preserves_values_and_gradients(is_frozen, expected_batchnorm_calls):
    torch.manual_seed(0)
    model = fgf.wrap(SkipConnectionNetwork(), size=8, aligned=False).train(not is_frozen)
    pixels = model.create_dummy_batch()

    with torch.profiler.profile() as profile:
        actual = create_folded_features_function(model)(pixels)
    expected = model.features(pixels)

    assert sum(event.name == "aten::batch_norm" for event in profile.events()) == expected_batchnorm_calls
    torch.testing.assert_close(actual, expected)
    actual_gradients = torch.autograd.grad(actual.sin().mean(), list(model.parameters()))
    expected_gradients = torch.autograd.grad(expected.sin().mean(), list(model.parameters()))
    torch.testing.assert_close(actual_gradients, expected_gradients)
