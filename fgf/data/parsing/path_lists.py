"""Parse text files that list images by path: plain lists, boxes and landmarks."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fgf.data import images
from fgf.data.face_set import FaceSet, UnreadableImageError
from fgf.data.folders import get_path_key, is_image, normalize_path
from fgf.data.parsing.text import SEPARATORS, read_lines, split_trailing_numbers
from fgf.errors import FgfError, format_truncated_list

MIN_VISIBLE_BOX_FRACTION = 0.4  # Required of three quarters of the sampled boxes.


def require_relative_path(path: str, file: Path, line_number: int) -> str:
    """Return `path`, which was read from `file`. Raise FgfError if it is absolute or has a ".." component."""
    if re.match(r"[/\\]|[A-Za-z]:", path) or ".." in normalize_path(path).split("/"):
        raise FgfError(f"{file}, line {line_number}: {path} leaves the dataset's root. Paths must be relative to it.")
    return path


def read_path_list(file: Path) -> list[str]:
    """Read one relative image path from each line. Lines above the first path are skipped as a title."""
    paths = []
    for line_number, line in read_lines(file):
        path = line.strip(SEPARATORS + '" ')
        if is_image(path) and "/" in normalize_path(path):
            paths.append(require_relative_path(path, file, line_number))
        elif paths:
            raise FgfError(f"{file}, line {line_number}: expected person/image.jpg, but found {path[:80]!r}.")
    if not paths:
        raise FgfError(f"{file} lists no image. Each line should be a path such as person/image.jpg.")
    return paths


def read_numbers_by_path(file: Path, count: int, paths: Sequence[str]) -> np.ndarray:
    """Return (len(paths), count) float32 values from lines of a path and `count` numbers. Each path needs a line."""
    values = np.full((len(paths), count), np.nan, np.float32)
    row_by_key = {get_path_key(path): row for row, path in enumerate(paths)}
    for line_number, line in read_lines(file):
        if parsed := split_trailing_numbers(line, count):
            path, numbers = parsed
            _reject_ambiguous_periods(file, line_number, line.partition(path)[2])
            row = row_by_key.get(get_path_key(path))
            if row is not None:
                values[row] = numbers
        elif "/" in normalize_path(line):  # A line without a path is a title or a header.
            raise FgfError(f"{file}, line {line_number}: expected a path and {count} numbers, not {line[:80]!r}.")
    missing_paths = [paths[row] for row in np.flatnonzero(~np.isfinite(values).all(axis=1)).tolist()]
    if missing_paths:
        raise FgfError(f"{file} has no path with {count} numbers for {format_truncated_list(missing_paths)}.")
    return values


def _reject_ambiguous_periods(file: Path, line_number: int, numbers_text: str) -> None:
    """Among semicolons, a period could separate thousands, unless one on the line is certainly a decimal point."""
    if ";" not in numbers_text:
        return
    numbers = re.findall(r"\d*\.\d+", numbers_text)
    if numbers and all(re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", number) for number in numbers):
        raise FgfError(
            f"{file}, line {line_number}: the period in {numbers[0]} could be a decimal point or a thousands "
            "separator. Save the file with commas between its columns, and without thousands separators."
        )


def check_boxes_fit(faces: FaceSet, file: Path) -> None:
    """Raise FgfError if the regions of `faces`, which were read from `file`, lie mostly outside their images.

    That happens if the images have been cropped since, or if the boxes use another coordinate convention.
    """
    visible_fractions = []
    for index in faces.sample_indices(24):
        try:
            with faces.wrap_read_errors(index):
                size = images.get_upright_size(images.open_image(faces.read_bytes(index)))
        except UnreadableImageError:
            continue
        top_left, bottom_right = faces.get_detail("regions")[index].reshape(2, 2)
        visible_size = (np.minimum(bottom_right, size) - np.maximum(top_left, 0)).clip(0)
        visible_fractions.append(visible_size.prod() / (bottom_right - top_left).prod())
    if visible_fractions and np.quantile(visible_fractions, 0.25) < MIN_VISIBLE_BOX_FRACTION:
        raise FgfError(
            f"The boxes in {file} do not fit the images. If the images are already cropped, "
            "set boxes=false for this set (such as benchmark.boxes=false or data.new.boxes=false)."
        )
