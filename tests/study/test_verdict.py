"""The default strategy, the verdict that ends train.py, and the gate on a workspace."""

import json
from pathlib import Path

import pytest

import fgf
from fgf.cli import evaluate, train
from testbed.programs import get_latest_stage
from tests.study.custom_study import WORKSPACE, evaluate_latest_study


@pytest.fixture
def options(finetune_options, custom_datasets):
    return [*finetune_options, f"data.new.root={custom_datasets / 'first'}"]


def collapse_whitespace(text):
    return " ".join(text.split())


def test_training_defaults_to_auto_and_ends_with_the_verdict_of_evaluate(options, capsys):
    train.main([*options, "verdict=true"])
    assert get_latest_stage(WORKSPACE).name.startswith("finetune-auto-")
    output = capsys.readouterr().out

    evaluate.main(["out=out", "logger=csv", "report=false"])
    verdict = Path("out/verdict.txt").read_text()
    assert "Misses at FAR" in verdict
    assert "strategy=auto" not in verdict  # It was already tried.
    assert collapse_whitespace(verdict).startswith(collapse_whitespace(output.rpartition("model.safetensors")[2]))
    assert "Next: " in output


def test_default_without_a_general_set_is_a_plain_finetune(options):
    train.main([option for option in options if not option.startswith("data.general")])
    assert get_latest_stage(WORKSPACE).name.count("-") == 1


def test_default_with_an_unlabeled_general_set_is_anchor_and_nullspace(options, custom_datasets, tmp_path):
    (tmp_path / "flat").mkdir()
    for image in custom_datasets.glob("general/*/*.jpg"):
        (tmp_path / "flat" / f"{image.parent.name}{image.name}").write_bytes(image.read_bytes())
    train.main([*options, "data.general.root=flat"])
    assert get_latest_stage(WORKSPACE).name.startswith("finetune-anchor-nullspace-")


def test_kept_original_is_named_in_the_verdict_and_at_export(options, capsys):
    train.main([*options, "finetune.steps=0", "verdict=true", "export=model.pt"])
    output = collapse_whitespace(capsys.readouterr().out)
    assert "It is the original model, because auto found nothing better" in output
    assert "PASS: finetune-auto has the same scores as" in output


def test_gate_does_not_judge_an_earlier_finetune_after_a_failed_one(options, run_expecting_error):
    options += ["strategy=naive", "finetune.steps=0"]
    train.main(options)
    evaluate_latest_study("gate=true")

    run_expecting_error(train, *options, "finetune.steps=3", "finetune.optimizer=sgd", "finetune.lr=1e30")
    with pytest.raises(SystemExit) as exit_info:
        evaluate_latest_study("gate=true")
    assert exit_info.value.code == 1
    assert json.loads(Path("out/verdict.json").read_text())["outcome"] == "insufficient_data"
    assert "did not finish" in Path("out/verdict.txt").read_text()


@pytest.mark.parametrize("budget", [5, 1, -0.1])
def test_budget_that_is_not_a_fraction_is_rejected(run_finetune, budget):
    with pytest.raises(fgf.FgfError, match=f"budget.misses={budget} is not a fraction"):
        run_finetune("auto", budget=budget)
