import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fgf
from fgf.cli import evaluate
from testbed import ROOT
from testbed.builders import save_npz, write_file
from testbed.embeddings import (
    DFW_NEW_SUBJECTS,
    DFW_OLD_SUBJECTS,
    DFW_PATHS,
    ROW_PATHS,
    compute_pair_scores,
    compute_threshold,
    generate_embeddings,
    save_dfw_role_files,
)

GATE_OPTIONS = ["before=before.npz", "after=after.npz", "gate=true", "logger=csv", "out=out"]


def collapse_whitespace(text):
    return " ".join(text.split())


def run_expecting_gate_failure(*options):
    with pytest.raises(SystemExit) as exit_info:
        evaluate.main([*GATE_OPTIONS, *options])
    assert exit_info.value.code == 1


@pytest.mark.parametrize(
    ("name", "expected_header"),
    [
        ("results", "model,subset,protocol,far_target,gar,gar_low,gar_high,far,threshold,genuine,impostor,benchmark"),
        ("contrasts", "model,overlap,protocol,far_target,quantity,estimate,low,high,finding,benchmark"),
        ("overlap", "subject,set,match,how,status,benchmark"),
    ],
)
def test_required_tables_have_their_documented_columns(study, name, expected_header):
    assert (study / "out" / f"{name}.csv").read_text().splitlines()[0] == expected_header


def test_terminal_output_starts_with_the_synthetic_notice_and_ends_with_the_advice(study, capsys):
    evaluate.main([f"workspace={study}", "out=out", "report=false", "logger=csv", "+overlap=msceleb", "bootstrap=50"])
    output = capsys.readouterr().out
    assert output.startswith("Synthetic")
    assert "latest study" in output
    assert "\n\nNext: " in output[-200:]


def test_npz_files_need_no_images_and_no_training_imports(tmp_path):
    role_files = save_dfw_role_files(tmp_path)
    write_file(Path("dfw/Testing_data_face_name.txt"), "\n".join(reversed(DFW_PATHS)))
    write_file(Path("old.txt"), "\n".join(DFW_OLD_SUBJECTS))
    write_file(Path("new.txt"), "\n".join(DFW_NEW_SUBJECTS))
    options = [f"{role}={path}" for role, path in role_files.items()]
    options += ["benchmark=dfw", "benchmark.root=dfw", "out=out", "report=false"]
    options += ["+overlap=[msceleb,vggface2]", "overlap.msceleb.names=old.txt", "overlap.vggface2.names=new.txt"]
    command = [sys.executable, "-X", "importtime", ROOT / "evaluate.py", *options]
    import_log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported_modules = {line.rpartition(" ")[2] for line in import_log.splitlines()}
    assert "torch" in imported_modules
    assert imported_modules.isdisjoint({"timm", "pytorch_lightning"})

    expected = fgf.evaluate(**role_files, overlap={"msceleb": DFW_OLD_SUBJECTS, "vggface2": DFW_NEW_SUBJECTS})
    pd.testing.assert_frame_equal(pd.read_csv("out/results.csv"), expected.results)
    assert set(pd.read_csv("out/contrasts.csv").overlap) == {"msceleb"}


def test_one_worse_benchmark_fails_the_gate(capsys):
    embeddings = {  # On the benchmarks in the directories (A, B).
        "before": [generate_embeddings(1.3), generate_embeddings(0.75, seed=1)],
        "after": [generate_embeddings(0.9), generate_embeddings(0.85, seed=1)],
    }
    paths = [f"{directory}{path}" for directory in "AB" for path in ROW_PATHS]
    for role, parts in embeddings.items():
        save_npz(Path(f"{role}.npz"), paths, np.concatenate(parts))
    for path in paths:
        write_file(Path(path[0], path), b"")
    evaluate.main([*GATE_OPTIONS, "report=false", "benchmarks.hard.root=A"])
    run_expecting_gate_failure("report=false", "benchmarks.hard.root=A", "benchmarks.general.root=B")

    results = pd.read_csv("out/results.csv").query("far_target == 0.001").set_index(["benchmark", "model"])
    genuine, impostor = compute_pair_scores(embeddings["after"][1])
    assert results.gar["general", "after"] == pytest.approx((genuine > compute_threshold(impostor, 0.001)).mean())
    numbers = json.loads(Path("out/verdict.json").read_text())
    assert numbers["passed"] is False
    assert numbers["models"]["after"]["worse_on"] == ["general"]
    verdict = Path("out/verdict.txt").read_text()
    assert verdict.startswith("FAIL: after is worse than before on general.")
    assert collapse_whitespace(verdict) in collapse_whitespace(capsys.readouterr().out)


@pytest.mark.parametrize(
    "options", ["report=true", "far=1e-4", "bootstrap=0", "before=null after=null models=[after.npz]"]
)
def test_gate_is_closed_without_evidence(capsys, skip_figure_rendering, options):
    save_npz(Path("before.npz"), ROW_PATHS[:100], generate_embeddings(0.1)[:100])  # Neither model has a miss.
    save_npz(Path("after.npz"), ROW_PATHS[:100], generate_embeddings(0.11)[:100])
    run_expecting_gate_failure("report=false", *options.split())
    assert "the outcome is insufficient_data" in capsys.readouterr().err
    assert not Path("out/report_parts/det.pdf").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["models=[a.npz]", "tolerance.miss_ratio=0.25"], "tolerance.miss_ratio"),
        (["models=[a.npz]", "factory=nets.Net"], "factory=nets.Net is for a study's models"),
        (["models=[a.npz]", "out=out", "decisions=out/overlap.csv"], "is about to be rewritten"),
    ],
)
def test_conflicting_job_options_are_rejected(tmp_path, run_expecting_error, options, message):
    save_dfw_role_files(tmp_path)
    assert message in run_expecting_error(evaluate, *options)
