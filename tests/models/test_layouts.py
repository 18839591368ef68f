"""Published weight files, against the embeddings that their publishers' own code computes."""

import numpy as np
import pytest
import timm
import torch

import fgf
from fgf import FgfError
from fgf.models.backbones import ir, iresnet
from fgf.models.io.checkpoint import read_checkpoint
from fgf.models.optimization import optimize_for_inference
from testbed.builders import LAYOUT_DIRECTORY, read_layout, save_published_weights
from testbed.networks import add_prefix, create_compact_state_dict
from testbed.published.fake_weights import create_test_image


def assert_same_checkpoint(actual_path, expected_path):
    actual = read_checkpoint(actual_path)
    expected = read_checkpoint(expected_path)
    assert actual.container == expected.container
    assert actual.wrapper == expected.wrapper
    assert list(actual.tensors) == list(expected.tensors)
    assert all(torch.equal(actual.tensors[name], tensor) for name, tensor in expected.tensors.items())


@pytest.mark.parametrize("layout_name", sorted(path.stem for path in LAYOUT_DIRECTORY.glob("*.json")))
@torch.no_grad()
def test_published_weights_give_the_reference_embedding_and_export_unchanged(tmp_path, monkeypatch, layout_name):
    monkeypatch.setattr("fgf.inference.export.COMPARISON_IMAGE_COUNT", 1)  # These networks are large.
    original_path = save_published_weights(layout_name, tmp_path / "renamed.bin", legacy="oxford" in layout_name)
    exported_path = tmp_path / ("exported.pkl" if layout_name.startswith("pickled") else "exported.pt")

    model = fgf.load_model(original_path)
    fgf.export(model, exported_path)

    assert_same_checkpoint(exported_path, original_path)
    original_path.unlink()  # pytest keeps tmp_path, and these files are large.
    exported_path.unlink()
    assert not model.training
    images = torch.from_numpy(create_test_image(model.input_size)).permute(2, 0, 1)[None]
    expected = np.array(read_layout(layout_name)["embedding"])
    for variant in (model, optimize_for_inference(model, torch.device("cpu"))):
        np.testing.assert_allclose(variant(images)[0], expected, atol=1e-4 * np.abs(expected).max(), rtol=0)


def test_oxford_lineage_comes_only_from_a_published_file_name(tmp_path):
    path = save_published_weights("oxford_resnet50", tmp_path / "resnet50_ft_dag.pth")
    lineage = fgf.load_model(path).card.lineage
    assert [training_set.set for training_set in lineage] == ["msceleb", "vggface2"]
    assert fgf.load_model(path.rename("resnet50_ft_on_my_staff.pth")).card.lineage is None


def test_ambiguous_channel_order_must_be_specified():
    torch.save(create_compact_state_dict(ir.build((1, 1, 1, 1), 8)), "unwrapped.pt")
    with pytest.raises(FgfError, match="RGB or BGR"):
        fgf.load_model("unwrapped.pt")
    for bgr in (False, True):
        assert fgf.load_model("unwrapped.pt", {"bgr": bgr}).preprocessing.bgr is bgr


def test_imagenet_resnet_is_not_recognized_as_oxfords():
    torch.save(create_compact_state_dict(timm.create_model("resnet50")), "imagenet.pth")
    with pytest.raises(FgfError, match=r"imagenet\.pth is not a face model"):
        fgf.load_model("imagenet.pth")


@pytest.mark.parametrize(("name", "shape"), [("module.fc.weight", (8, 3)), ("module.parallel_fc.weight", (3, 8))])
def test_magface_classifier_is_found_after_either_kind_of_training(name, shape):
    tensors = add_prefix("module.features.", create_compact_state_dict(iresnet.build((1, 1, 1, 1), 8)))
    torch.save({"state_dict": tensors | {name: torch.ones(shape)}}, "magface.pth")
    assert fgf.load_model("magface.pth").classifier["weight"].shape == (3, 8)
