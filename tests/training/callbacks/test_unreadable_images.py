"""The report of unreadable training images, and their limit."""

from fgf.cli import train
from testbed.builders import make_jpeg, write_file, write_identity_directories
from testbed.programs import QUIET_OPTIONS, get_latest_stage

NAMES = [f"{first}_{last}" for first in ("Ada", "Boris") for last in ("Oak", "Birch", "Willow", "Elm")]


def test_unreadable_images_are_skipped_and_listed_up_to_a_limit(tmp_path, demo, capsys, run_expecting_error):
    root = write_identity_directories(tmp_path / "faces", NAMES)
    options = ["data=custom", "model=small", "stage=scratch", f"data.new.root={root}", f"benchmark.root={demo / 'dfw'}"]
    options += ["model.args.width=4", *QUIET_OPTIONS]

    write_file(root / "Ada_Oak" / "0.jpg", make_jpeg()[:700])
    train.main([*options, "recipe.steps=20"])
    assert "Skipped 1 unreadable" in capsys.readouterr().out
    assert "Ada_Oak/0.jpg" in (get_latest_stage(tmp_path / "runs") / "unreadable.txt").read_text()

    for image_index in range(5):
        write_file(root / "Ada_Elm" / f"{image_index}.jpg", b"<html>")
    assert "6 of 48 training images are unreadable" in run_expecting_error(train, *options)
