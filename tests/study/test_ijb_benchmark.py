"""A benchmark of templates, in training, its verdict and export."""

from pathlib import Path

import pandas as pd
import pytest

from fgf.cli import train
from fgf.utils.tracking import format_gar_key
from testbed.builders import make_jpeg, write_file
from testbed.programs import get_latest_stage
from tests.study.custom_study import WORKSPACE, evaluate_latest_study, read_table

SUBJECT_COUNT = 20
LANDMARKS = "18 24 34 24 26 33 20 42 33 42"


def write_ijb(root):
    """Write IJB-C's layout. Each subject has two templates of two images."""
    template_count = 2 * SUBJECT_COUNT
    image_indices = range(2 * template_count)
    for index in image_indices:
        write_file(root / f"loose_crop/{index}.jpg", make_jpeg(500 + index // 2 % SUBJECT_COUNT, index))
    pairs = [(first, second) for first in range(SUBJECT_COUNT) for second in range(SUBJECT_COUNT, template_count)]
    lines_by_file = {
        "name_5pts_score": [f"{index}.jpg {LANDMARKS} 0.9" for index in image_indices],
        "face_tid_mid": [f"{index}.jpg {index // 2} {index}" for index in image_indices],
        "template_pair_label": [f"{first} {second} {int(second % SUBJECT_COUNT == first)}" for first, second in pairs],
    }
    for name, lines in lines_by_file.items():
        write_file(root / f"meta/ijbc_{name}.txt", "\n".join(lines))


def test_training_verifies_and_exports_on_ijb(finetune_options, custom_datasets):
    write_ijb(Path("IJBC"))
    options = [option for option in finetune_options if not option.startswith("data.general")]
    options += [f"data.new.root={custom_datasets / 'first'}", "benchmark.root=IJBC", "trainer.verifications=1"]
    train.main([*options, "verdict=true", "export=model.pt"])
    assert Path("model.pt").exists()

    evaluate_latest_study()
    expected = read_table("results").query("model == 'finetune' and subset == 'all' and far_target == 0.01").gar.item()
    metrics = pd.read_csv(get_latest_stage(WORKSPACE) / "metrics.csv")
    assert metrics[format_gar_key("all", 3, 0.01)].dropna().iloc[-1] == pytest.approx(expected)
