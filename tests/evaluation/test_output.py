"""fgf replaces or removes only the unedited files that it wrote."""

from pathlib import Path

import numpy as np
import pytest

import fgf
from fgf import FgfError
from fgf.cli import evaluate
from fgf.evaluation.output import write_output_files
from testbed.builders import save_npz, write_file

PATHS = [f"{letter * 5}/{index}.jpg" for letter in "abcdefghijkl" for index in range(4)]
OPTIONS = ["models=[a.npz]", "out=out", "logger=csv", "bootstrap=0"]
USER_CONTENT = "written by the user"


@pytest.fixture(autouse=True)
def embeddings_file(tmp_path):
    return save_npz(tmp_path / "a.npz", PATHS, np.random.default_rng(0).normal(size=(len(PATHS), 8)))


def test_stale_report_is_removed_and_user_files_are_kept():
    report_parts = [write_file(Path("out/report_parts") / name, USER_CONTENT) for name in ("a.pdf", "intro.tex")]
    user_files = [*report_parts, write_file(Path("out/subjects.csv"), USER_CONTENT)]
    evaluate.main(OPTIONS)
    assert Path("out/report.html").exists()
    evaluate.main([*OPTIONS, "report=false", "faces=false"])
    assert [path.read_text() for path in user_files] == [USER_CONTENT] * 3
    assert not Path("out/report.html").exists()
    assert sorted(Path("out/report_parts").iterdir()) == report_parts


@pytest.mark.parametrize("name", ["results.csv", "summary.csv", "overlap.csv", "report.html", "report_parts/det.pdf"])
@pytest.mark.parametrize("was_written_by_fgf", [False, True])
def test_user_file_with_an_output_name_is_not_replaced(run_expecting_error, name, was_written_by_fgf):
    if was_written_by_fgf:
        write_output_files(Path("out"), {name: b"an earlier result"})
    path = write_file(Path("out") / name, USER_CONTENT)
    assert f"already has {name}" in run_expecting_error(evaluate, *OPTIONS)
    assert path.read_text() == USER_CONTENT


def test_input_file_in_the_output_directory_is_not_replaced():
    name_list = write_file(Path("out/overlap.csv"), "aaaaa\nbbbbb\n")
    with pytest.raises(FgfError, match=r"already has overlap\.csv"):
        fgf.evaluate(["a.npz"], overlap={"old": name_list}, bootstrap=0).save("out")
