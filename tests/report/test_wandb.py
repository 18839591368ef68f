import pandas as pd
import pytest

import fgf
from fgf.cli import evaluate
from fgf.utils.tracking import format_gar_key
from testbed.programs import read_wandb_runs


def read_run_files(run):
    """Return the content of all of an offline run's files that W&B would upload."""
    paths = [path for path in run["folder"].rglob("*") if path.is_file() and path.suffix != ".log"]
    return b"".join(path.read_bytes() for path in paths)


def test_evaluation_summary_has_each_models_gar(study):
    run = next(run for run in read_wandb_runs(study) if run["run"].job_type == "evaluate")
    results = pd.read_csv(study / "out/results.csv").set_index(["model", "subset", "protocol", "far_target"])
    expected_gar = results.gar["scratch", "all", 3, 0.01]
    assert run["summary"][f"scratch/{format_gar_key('all', 3, 0.01)}"] == pytest.approx(expected_gar)


def test_study_runs_have_no_faces_names_or_console_output(study, demo_identity_names):
    runs = read_wandb_runs(study)
    assert runs
    for run in runs:
        content = read_run_files(run)
        for marker in (b"image/jpeg", b"JFIF", b"Saved "):
            assert marker not in content
        normalized_content = content.replace(b" ", b"_")
        assert not [name for name in demo_identity_names if name.encode() in normalized_content]


def test_faces_and_names_are_uploaded_only_with_logger_faces(study, demo, tmp_path):
    name = fgf.open_faces(demo / "dfw").identities[0]
    options = [
        f"models=[{next(study.glob('pretrain-*'))}]",
        f"benchmark.root={demo / 'dfw'}",
        f"overlap.old.names=[{name}]",
        "bootstrap=0",
    ]
    evaluate.main([*options, "report=false", "workspace=default"])
    assert name.encode() not in read_run_files(read_wandb_runs(tmp_path / "default")[0])

    evaluate.main([*options, "logger.faces=true", "workspace=with_faces"])
    content = read_run_files(read_wandb_runs(tmp_path / "with_faces")[0])
    assert name.encode() in content
    assert b"image/jpeg" in content
