import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import sync_playwright

import fgf
from fgf.cli import evaluate
from fgf.evaluation.output import write_output_files
from fgf.report.html import render_report
from fgf.report.terminal import print_summary

# Names with a special meaning in HTML, spreadsheets, matplotlib, LaTeX or rich, or that need a CJK font.
SPECIAL_NAMES = ["<script>alert(1)</script>", "=1+1", "$x_1$", "50%_&", "李小龙", "[bold]_b"]


@pytest.fixture(scope="module")
def special_evaluation(tmp_path_factory):
    """An evaluation whose models and first subjects have SPECIAL_NAMES."""
    rng = np.random.default_rng(0)
    subjects = [*SPECIAL_NAMES, *(f"Person {letter * 5}" for letter in "abcdefghijklmn")]
    centers = rng.normal(size=(len(subjects), 8)).repeat(6, axis=0)
    models = {name: centers + rng.normal(size=centers.shape) for name in SPECIAL_NAMES}
    before, control, after = SPECIAL_NAMES[:3]
    models[before][:36] = centers[:36]  # It has no error on the old subjects.
    return fgf.evaluate(
        models,
        np.repeat(subjects, 6),
        before=before,
        after=after,
        control=control,
        overlap={"old": SPECIAL_NAMES, "new": subjects[6:12]},
        bootstrap=50,
        workspace=tmp_path_factory.mktemp("workspace"),
    )


@pytest.fixture(scope="module")
def special_output(special_evaluation, tmp_path_factory):
    """The output directory of `special_evaluation`, with its report."""
    directory = tmp_path_factory.mktemp("output")
    report_files = render_report(special_evaluation, SPECIAL_NAMES[0], {"models": SPECIAL_NAMES}, show_faces=True)
    write_output_files(directory, special_evaluation.serialize_files() | report_files)
    return directory


def test_names_are_escaped_in_html_csv_and_latex(special_output):
    assert "<script" not in (special_output / "report.html").read_text()
    assert set(pd.read_csv(special_output / "results.csv").model) == {*SPECIAL_NAMES, "'=1+1"} - {"=1+1"}
    assert "'=1+1" in set(pd.read_csv(special_output / "overlap.csv").subject)
    latex = (special_output / "report_parts/gar_by_protocol.tex").read_text()
    for expected in (r"\$x\_1\$", r"50\%\_\&", r"\textless{}script", "李小龙", r"{[}bold{]}\_b"):
        assert expected in latex


def test_names_are_printed_verbatim(special_evaluation, capsys):
    print_summary(special_evaluation, "")
    output = capsys.readouterr().out
    for name in SPECIAL_NAMES:
        assert name in output


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="Chromium is not installed")
def test_reports_open_offline_in_a_browser(study, special_output):
    unexpected_events = []

    def record_event(event):
        unexpected_events.append(event)

    def record_network_request(request):
        if not request.url.startswith(("file:", "data:")):
            record_event(request)

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--disable-background-networking"]
        )
        for directory, width in ((study / "out", 1280), (study / "out", 375), (special_output, 375)):
            page = browser.new_page(viewport={"width": width, "height": 800})
            for event_name in ("console", "pageerror", "dialog"):
                page.on(event_name, record_event)
            page.on("request", record_network_request)
            page.goto((directory / "report.html").as_uri())
            assert page.evaluate("document.images.length") > 5
            assert page.evaluate("[...document.images].every(image => image.naturalWidth)")
            assert page.evaluate("document.documentElement.scrollWidth") <= width
            assert page.get_by_role("heading", level=1).first.bounding_box()["y"] < 400

        body_text = page.inner_text("body")  # Of the last report, which has the special names.
        assert all(name in body_text for name in SPECIAL_NAMES)
        page.goto(page.get_by_alt_text("roc_p3").get_attribute("src"))
        assert set(SPECIAL_NAMES) <= set(page.locator("text").all_text_contents())
    assert not unexpected_events


def test_demo_report_has_every_panel_and_its_files(study):
    assert (study / "out/report.html").read_text().count("is left out") == 1  # It has no remedies.
    figure_stems = {path.stem for path in study.glob("out/report_parts/*.pdf")}
    assert figure_stems >= {"change", "det", "scores", "miss_ratio", "roc_p1", "tsne_3", "forgetting_curve"}
    assert (study / "out/report_parts/overlap.tex").exists()
    assert r"\textbf" in (study / "out/report_parts/gar_by_subset.tex").read_text()


def test_report_without_faces_has_no_images_names_or_paths(study, demo_identity_names):
    shutil.copytree(study / "out", "out")  # The earlier report's files must be removed or replaced.
    evaluate.main([f"workspace={study}", "out=out", "faces=false", "logger=csv", "bootstrap=20"])
    text = "".join(path.read_text() for path in [Path("out/report.html"), *Path("out/report_parts").glob("*.tex")])
    assert "image/jpeg" not in text
    assert str(study) not in text
    normalized_text = text.replace("\\", "").replace(" ", "_")
    assert not [name for name in demo_identity_names if name in normalized_text]
