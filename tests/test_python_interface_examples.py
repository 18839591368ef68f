"""Run the examples of docs/python.md that start from a user's own module."""

import re

import pytest
import pytorch_lightning as pl
import torch
from torch import nn
from torch.nn.functional import cross_entropy

import fgf
from testbed import ROOT
from testbed.builders import write_identity_directories


def read_example(heading):
    """Return the first Python code block after `heading`."""
    section = (ROOT / "docs" / "python.md").read_text().partition(heading)[2]
    return re.search(r"```python\n(.*?)```", section, re.DOTALL)[1]


def test_example_from_a_module_to_a_verdict(tmp_path, capsys):
    write_identity_directories(tmp_path / "masked", "abcdefghijkl")
    write_identity_directories(tmp_path / "ordinary", "mnopqrstuvwx", first_identity=20)
    code = read_example("## From a module to a verdict")
    assert len([line for line in code.splitlines() if line]) <= 10
    module = nn.Sequential(nn.AdaptiveAvgPool2d(8), nn.Flatten(), nn.Linear(3 * 8 * 8, 32))

    exec(code.replace("aligned=True", "aligned=False"), {"module": module})  # Generated faces need no detector.

    assert "Misses at FAR" in capsys.readouterr().out
    assert fgf.load_model("model.onnx").get_embedding_size() == 32


@pytest.mark.filterwarnings("ignore")
def test_example_of_a_strategy_in_a_custom_lightning_module():
    namespace = {}
    exec(read_example("## Strategies in your own LightningModule"), namespace)

    def measure_embedding_drift(strength):
        pl.seed_everything(0)
        model = fgf.wrap(nn.Sequential(nn.Flatten(), nn.Linear(3 * 8 * 8, 8)), size=8)
        images = torch.randint(256, (32, 3, 8, 8), dtype=torch.uint8)
        initial_embeddings = model(images).detach()
        classifier = nn.Linear(8, 4)
        module = namespace["Mine"](model, lambda features, labels: cross_entropy(classifier(features), labels))
        module.remedy.strength = strength
        loader = torch.utils.data.DataLoader(list(zip(images, torch.arange(32) % 4, strict=True)), 32)
        pl.Trainer(accelerator="cpu", max_steps=60, logger=False, enable_checkpointing=False).fit(module, loader)
        return float((model(images) - initial_embeddings).norm())

    assert measure_embedding_drift(100) < measure_embedding_drift(0) / 2
