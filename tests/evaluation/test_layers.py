"""layers=true: CKA, weight change and the GAR after a reset, for torch modules and ONNX graphs."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
from torch import nn

import fgf
from fgf.cli import evaluate
from fgf.evaluation.layers import describe_layers
from fgf.inference.embed import create_crops
from fgf.models.blocks import create_block_view
from fgf.models.factory import ModelSettings, create_model


@pytest.fixture(scope="module")
def before(pretrain_stage):
    return fgf.load_model(pretrain_stage)


@pytest.fixture(scope="module")
def faces(custom_datasets):
    return fgf.open_faces(custom_datasets / "first", boxes=False)


def perturb_modules(model, *indices):
    """Return a copy of the sequential `model` with noise in every float tensor of the modules at `indices`."""
    model = model.clone()
    generator = torch.Generator().manual_seed(0)
    for index in indices:
        for tensor in model.backbone[index].state_dict().values():
            if tensor.is_floating_point():
                tensor *= 0.2 + 1.6 * torch.rand(tensor.shape, generator=generator)
    return model


def analyze_layers(before, after, faces, layers=True):
    return fgf.evaluate(before=before, after=after, benchmark=faces, layers=layers, bootstrap=50, far=0.01).layers


def test_cka_and_weight_change_equal_an_independent_computation(before, faces):
    after = perturb_modules(before, 0, 6)
    table = analyze_layers(before, after, faces, ["0..5", "6..11"]).set_index("block")
    pixels = before.preprocess_pixels(create_crops(faces, before.preprocessing, Path("runs")).load(range(len(faces))))
    for block, stop in {"0..5": 6, "6..11": 12}.items():
        x, y = (model.backbone[:stop](pixels).detach().flatten(1).double().numpy() for model in (before, after))
        x -= x.mean(axis=0)
        y -= y.mean(axis=0)
        expected = np.linalg.norm(y.T @ x) ** 2 / (np.linalg.norm(x.T @ x) * np.linalg.norm(y.T @ y))
        assert table.cka[block] == pytest.approx(expected, abs=1e-5)
        assert expected < 0.999
    old, new = (nn.utils.parameters_to_vector(model.backbone[:6].parameters()).detach() for model in (before, after))
    assert table.weight_change["0..5"] == pytest.approx(float((new - old).norm() / old.norm()), rel=1e-4)


@pytest.mark.parametrize("suffix", [None, ".onnx"])
def test_one_trained_block_is_named_and_resets_give_the_old_gar_exactly(before, faces, suffix):
    models = [before, perturb_modules(before, 9, 10)]
    if suffix:
        for index, model in enumerate(models):
            fgf.export(model, f"{index}{suffix}")
        models = [f"0{suffix}", f"1{suffix}"]
    table = analyze_layers(*models, faces)
    assert 5 <= len(table) <= 12
    (index,) = table.index[table.weight_change > 0]
    assert suffix or table.block[index] == "9..11"
    assert describe_layers(table) == [f"Only the weights of the block {table.block[index]} have changed."]
    gar_before, gar_after = table.loc[0, ["gar_before", "gar_after"]]
    assert gar_before != gar_after
    assert table.gar_reset.tolist() == [gar_before if row == index else gar_after for row in table.index]
    assert table.gar_reset_onward.tolist() == [gar_before if row <= index else gar_after for row in table.index]
    assert table.cka[:index].tolist() == pytest.approx([1] * index)
    assert table.reset_low[index] < table.reset_change[index] < table.reset_high[index]


@pytest.mark.parametrize("name", ["edgeface", "resnet18", "test_vit", "mobilenetv3_small_050"])
def test_automatic_blocks_cover_every_tensor_once(name):
    if name == "edgeface":
        model = create_model(ModelSettings(family=name))
    else:
        model = fgf.wrap(timm.create_model(name), size=160)
    view = create_block_view(model)
    blocks = view.find_blocks()
    assert 5 <= len(blocks) <= 12
    tensor_names = [name for block in blocks for name in view.list_tensor_names(block.start, block.stop)]
    assert sorted(tensor_names) == sorted(model.backbone.state_dict())
    assert all(len(output) == 2 for output in view.compute_outputs(blocks, model.create_dummy_batch(2)))
    assert [block.stop for block in view.parse_blocks([block.name for block in blocks])] == [one.stop for one in blocks]


def test_blocks_follow_the_order_of_execution():
    class Reversed(nn.Module):
        def __init__(self):
            super().__init__()
            self.head = nn.Linear(192, 4)
            self.body = nn.ModuleList(nn.Linear(192, 192) for _ in range(2))

        def forward(self, pixels):
            return self.head(self.body[0](self.body[1](pixels.flatten(1))))

    view = create_block_view(fgf.wrap(Reversed(), size=8))
    assert [block.name for block in view.find_blocks()] == ["body.1", "body.0", "head"]


@pytest.mark.parametrize(
    ("layers", "expected_message"),
    [(["stem"], "'stem', which the network lacks"), (["0..6", "3"], "which overlap"), (["2"], "which has no weights")],
)
def test_invalid_block_is_named(before, faces, layers, expected_message):
    with pytest.raises(fgf.FgfError, match=expected_message):
        analyze_layers(before, perturb_modules(before, 0), faces, layers)


def test_other_network_or_embeddings_are_refused(before, faces):
    with pytest.raises(fgf.FgfError, match="their tensors or preprocessing differ"):
        analyze_layers(before, create_model(ModelSettings(family="small")), faces)
    with pytest.raises(fgf.FgfError, match="layers needs before and after as networks"):
        analyze_layers(before, np.ones((len(faces), 4)), faces)


def test_study_has_the_table_and_the_figure_for_each_subset(study, skip_figure_rendering):
    shutil.copytree(study, "runs", ignore=shutil.ignore_patterns("wandb", "out"))
    evaluate.main(["out=out", "layers=[0..8,9..17,19]", "bootstrap=20"])
    table = np.genfromtxt("out/layers.csv", delimiter=",", names=True, dtype=None)
    assert set(table["subset"]) == {"all", "old", "new", "unseen"}
    assert Path("out/report_parts/layers.pdf").exists()
    assert list(Path("runs").glob("wandb/*/files/media/images/figures/layers*.png"))
