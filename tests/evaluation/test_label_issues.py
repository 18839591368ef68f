"""label_issues.csv, and the user's decisions on it."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fgf
from fgf.cli import evaluate, train
from testbed.builders import write_file, write_identity_directories
from tests.study.custom_study import create_names

NAMES = create_names("person", 24)
HEADER = "path,subject,other_subject,status\n"


@pytest.fixture
def run_evaluation():
    """A function that evaluates faces/, where subjects 0 and 1 are one person, and an image of 3 is filed under 2."""
    write_identity_directories(Path("faces"), NAMES, images_per_identity=4)
    people = np.arange(len(NAMES)).repeat(4)
    people[4:8] = 0
    people[8] = 3
    generator = np.random.default_rng(0)
    embeddings = generator.normal(size=(len(NAMES), 256))[people] + 0.5 * generator.normal(size=(len(people), 256))
    return lambda **options: fgf.evaluate([embeddings], "faces", bootstrap=0, **options)


def test_findings_are_listed_with_their_effect_and_nothing_is_relabelled(run_evaluation):
    evaluation = run_evaluation()
    assert evaluation.label_issues[["issue", "path", "subject", "other_subject"]].to_numpy().tolist() == [
        ["same_person", "", NAMES[1], NAMES[0]],
        ["wrong_subject", f"{NAMES[2]}/0.jpg", NAMES[2], NAMES[3]],
    ]
    assert evaluation.results.genuine[0] == 24 * 6
    (note,) = [note for note in evaluation.notes if "label_issues.csv" in note]
    assert "to 0%" in note or "to 0.0" in note


@pytest.mark.parametrize(
    ("status", "expected_genuine_count"), [("Accepted", 20 * 6 + 28 + 3 + 10), ("dropped", 22 * 6 + 3), ("no", 24 * 6)]
)
def test_decisions_settle_the_findings(run_evaluation, status, expected_genuine_count):
    run_evaluation().label_issues.assign(status=status).to_csv("decisions.csv", index=False)
    evaluation = run_evaluation(label_decisions="decisions.csv")
    assert evaluation.label_issues.empty
    assert evaluation.results.genuine[0] == expected_genuine_count


@pytest.mark.parametrize(
    ("rows", "expected_message"),
    [
        (",a,b,perhaps\n", "line 2: status must be"),
        (",a,,accepted\n", "needs its subject and other_subject"),
        (",a,b,accepted\n,a,b,rejected\n", "line 3 contradicts line 2"),
    ],
)
def test_invalid_decision_is_located(run_evaluation, rows, expected_message):
    with pytest.raises(fgf.FgfError, match=expected_message):
        run_evaluation(label_decisions=write_file(Path("decisions.csv"), HEADER + rows))


def test_training_set_of_real_faces_is_audited_and_reported(real_data, real_models, capsys, skip_figure_rendering):
    directories = sorted((real_data / "lfw").iterdir())[:30]
    for index, directory in enumerate(directories):
        for file in sorted(directory.iterdir())[:4]:
            write_file(Path("new" if index < 24 else "test", directory.name, file.name), file.read_bytes())
    moved_file = next(Path("new", directories[0].name).iterdir())
    shutil.move(moved_file, Path("new", directories[1].name))
    options = ["data=custom", f"init={real_models / 'edgeface_xxs.pt'}", "data.new.root=new", "benchmark.root=test"]
    train.main([*options, "finetune.steps=0", "verdict=false", "trainer.verifications=0", "logger=csv"])
    assert "In the training set new, 1 image is probably under the wrong subject" in capsys.readouterr().out

    evaluate.main(["out=out", "logger=csv", "bootstrap=0"])
    (issue,) = pd.read_csv("out/label_issues.csv").itertuples()
    assert (issue.path, issue.split) == (f"{directories[1].name}/{moved_file.name}", "training")
    assert 'alt="Label issues in the training set new"' in Path("out/report.html").read_text()
    evaluate.main(["out=out", "logger=csv", "bootstrap=0", "faces=false"])
    assert directories[0].name not in Path("out/report.html").read_text()
