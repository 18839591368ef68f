"""strategy=auto, and the objective of a sweeper that optimizes."""

import re
from pathlib import Path
from unittest.mock import Mock

import pandas as pd
import pytest
import yaml

import fgf
from fgf.cli import train
from fgf.study import search
from testbed.programs import get_latest_stage, start_training, wait_for_exit
from tests.study.custom_study import WORKSPACE, evaluate_latest_study, read_table


@pytest.fixture
def options(finetune_options, custom_datasets):
    return [*finetune_options, f"data.new.root={custom_datasets / 'first'}"]


def read_search_table(workspace):
    return pd.read_csv(get_latest_stage(workspace) / "search.csv")


def test_auto_meets_its_budget_on_validation_identities_and_reuses_its_trials(options, capsys, monkeypatch):
    create_validator = Mock(wraps=search.Validator)
    monkeypatch.setattr(search, "Validator", create_validator)
    train.main([*options, "strategy=auto"])

    trials = read_search_table(WORKSPACE)
    assert len(trials) > 1
    assert capsys.readouterr().out.count("Tried") == len(trials)
    # A trial may use half of the default budget, which is 5% more misses, 25% false accepts and 10% gallery misses.
    is_within_limits = (trials.misses <= 1.025) & (trials.false_accepts <= 1.125) & (trials.gallery <= 1.05)
    assert trials.within_budget.tolist() == is_within_limits.tolist()
    assert trials.within_budget[trials.chosen].tolist() == [True]

    evaluate_latest_study()
    subjects = read_table("subjects")
    assert set(subjects.model) == {"finetune-auto"}
    test_ids = set(subjects.query("group != 'new'").subject)
    validation_ids = {identity for call in create_validator.call_args_list for identity in call.args[0].ids}
    assert len(test_ids) == 6 + 24  # Of the new set and of the general set.
    assert len(validation_ids) == 5 + 8
    assert test_ids.isdisjoint(validation_ids)

    train.main([*options, "strategy=auto", "budget=0.06"])
    assert f"Already finished: {WORKSPACE.absolute() / 'trial'}" in capsys.readouterr().out


def test_auto_returns_the_original_model_if_no_trial_gains(run_finetune, pretrain_stage, capsys):
    model = run_finetune("auto", steps=0)
    assert "Nothing that auto tried beats the original" in capsys.readouterr().out
    assert model.compute_digest() == fgf.load_model(pretrain_stage).compute_digest()


def test_auto_gives_the_same_trials_on_one_rank_and_on_two(options):
    options += ["strategy=[auto,lora]", "strategy.lora.scale=1", "budget=0.5"]
    train.main([*options, "workspace=one"])
    wait_for_exit(start_training(*options, "workspace=two", "trainer.devices=2", "trainer.accelerator=cpu"))
    pd.testing.assert_frame_equal(read_search_table(Path("one")), read_search_table(Path("two")), atol=2e-3)


def test_optuna_minimizes_the_objective_on_validation_identities(options, capsys):
    sweeper_options = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=2", "hydra.sweeper.n_jobs=1"]
    train.main(["-m", *sweeper_options, *options, "finetune.lr=interval(1e-5,1e-3)"])
    objectives = [float(value) for value in re.findall(r"Objective: (-?\d+\.\d+)", capsys.readouterr().out)]
    assert len(objectives) == 2
    results = yaml.safe_load((WORKSPACE / "sweeps" / "optimization_results.yaml").read_text())
    assert float(results["best_value"]) == pytest.approx(min(objectives), abs=1e-4)
