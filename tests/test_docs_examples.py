"""The documented backbone, weight layout and benchmark format work with no other change to the package."""

import re
import sys
from importlib import import_module
from pathlib import Path

import pytest
import torch

import fgf
from fgf.utils.plugins import import_submodules
from testbed import ROOT
from testbed.builders import make_jpeg, write_file
from testbed.programs import train_tiny_stage

# A code block whose first line is a comment with the module's path.
EXAMPLE_PATTERN = re.compile(r"```python\n# (fgf/[\w/]+)/(\w+)\.py.*?\n(.*?)```", re.DOTALL)


@pytest.fixture(autouse=True)
def install_example_modules(tmp_path, monkeypatch):
    """Make each example importable as a module of the package that its comment names."""
    documentation = "".join(page.read_text() for page in sorted((ROOT / "docs").glob("*.md")))
    module_names = []
    for package_path, module_name, code in EXAMPLE_PATTERN.findall(documentation):
        package = import_module(package_path.replace("/", "."))
        module_file = write_file(tmp_path / package_path / f"{module_name}.py", code)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(module_file.parent)])
        module_names.append(f"{package.__name__}.{module_name}")
    import_submodules.cache_clear()
    yield
    import_submodules.cache_clear()
    for module_name in module_names:
        sys.modules.pop(module_name, None)


@pytest.fixture
def acme_file(tmp_path):
    """A weight file in the example's layout."""
    torch.save({"acme_fc.weight": torch.randn(32, 768), "acme_fc.bias": torch.zeros(32)}, tmp_path / "acme.pt")
    return tmp_path / "acme.pt"


def test_example_backbone_trains(workspace):
    write_file(Path("my_conf/model/linear.yaml"), "family: linear\ntrial: {size: 16, steps: 9}\n")
    stage = train_tiny_stage(workspace, "model=linear", "stage=scratch", "~model.args", "--config-dir", "my_conf")
    assert fgf.load_model(stage).family == "linear"


def test_example_layout_is_read_and_exported(acme_file):
    fgf.export(acme_file, "exported.pt")
    torch.testing.assert_close(torch.load("exported.pt"), torch.load(acme_file))


def test_example_benchmark_format_is_evaluated(acme_file):
    for identity, name in enumerate("abcdef"):
        for image_index in range(4):
            write_file(Path(f"flat/{name}-{image_index}.jpg"), make_jpeg(identity, image_index))
    results = fgf.evaluate([acme_file], {"kind": "flat", "root": "flat"}, bootstrap=0).results
    assert results.genuine[0] == 6 * 6  # Each of 6 identities has 6 pairs of its 4 images.
