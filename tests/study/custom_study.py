"""Train and evaluate a minimal data=custom study in the default workspace."""

from pathlib import Path
from string import ascii_lowercase

import pandas as pd

from fgf.cli import evaluate, train
from fgf.study.workspace import find_study
from testbed.programs import QUIET_OPTIONS, get_latest_stage

WORKSPACE = Path("runs")
CUSTOM_OPTIONS = ["data=custom", "data.new.root=new", "recipe.steps=3", "recipe.batch_size=4", *QUIET_OPTIONS]
SMALL_MODEL = ["model=small", "model.size=16", "model.args.width=4"]


def create_names(dataset_name, count):
    """Return `count` names, which match neither each other nor those of a `dataset_name` with another initial."""
    return [f"{dataset_name[0].upper() * 7}_{letter * 9}" for letter in ascii_lowercase[:count]]


def train_custom_stage(*options):
    """Train on the dataset new/ with `options`, and return the stage's directory."""
    train.main([*CUSTOM_OPTIONS, *options])
    return get_latest_stage(WORKSPACE)


def train_scratch_stage(*options):
    """Train SMALL_MODEL from random weights on the dataset new/, and return the stage's directory."""
    return train_custom_stage(*SMALL_MODEL, "stage=scratch", *options)


def evaluate_latest_study(*options):
    """Evaluate into out/. By default there are no intervals and no report."""
    evaluate.main(["out=out", "logger=csv", "report=false", "bootstrap=0", *options])


def read_table(name):
    """Return the table `name` that `evaluate_latest_study` wrote."""
    return pd.read_csv(f"out/{name}.csv")


def read_holdout_paths():
    """Return the latest study's held-out image paths, by benchmark and then by subject."""
    return {name: holdout.paths for name, holdout in find_study(WORKSPACE, None).held_out.items()}
