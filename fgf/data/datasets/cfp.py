"""Celebrities in Frontal-Profile (CFP), whose pair lists have numbers that index two lists of paths."""

from pathlib import Path

from fgf.data.folders import find_file, list_subdirectories, normalize_path
from fgf.data.parsing.pair_lists import PairList
from fgf.data.parsing.path_lists import require_relative_path
from fgf.data.parsing.text import read_lines, read_rows
from fgf.errors import FgfError
from fgf.utils.filesystem import require_existing_path

MAX_PROTOCOL_DEPTH = 5  # Protocol/Split/FP/01/same.txt


def find_root(path: Path) -> Path | None:
    """Return CFP's root if `path` is the root or is under its Protocol directory, or else None."""
    candidates = [path]
    if "Protocol" in path.absolute().parts:
        candidates += path.absolute().parents[:MAX_PROTOCOL_DEPTH]
    return next((root for root in candidates if (root / "Protocol" / "Pair_list_F.txt").is_file()), None)


def read_protocol(root: Path, selection: Path) -> tuple[str, PairList]:
    """Return the name and pairs of a protocol, such as "cfp_fp", or "cfp_fp_01" for one fold.

    `selection` is Split/FP, Split/FF, one of their folds, or a file in a fold. Any other path selects Split/FP.
    """
    if not {"FP", "FF"} & set(selection.parts):
        selection = root / "Protocol" / "Split" / "FP"
    directory = selection.parent if require_existing_path(selection).is_file() else selection
    folds = list_subdirectories(directory) or [directory]
    poses = folds[0].parent.name  # "FP" or "FF": the pose of each side of a pair, frontal or profile.
    path_tables = [_read_path_table(root, pose) for pose in poses]

    paths: list[str] = []
    is_genuine = []
    for file in (fold / name for fold in folds for name in ("same.txt", "diff.txt")):
        for line_number, cells in read_rows(file, allow_spaces=True):
            pair = [table.get(cell) for table, cell in zip(path_tables, cells, strict=False)]
            if len(cells) != 2 or None in pair:
                raise FgfError(
                    f"{file}, line {line_number}: expected two numbers from CFP's lists, not {','.join(cells)!r}."
                )
            paths += map(str, pair)
            is_genuine.append(file.name == "same.txt")
    fold_suffix = "" if directory.name == poses else f"_{directory.name}"
    pairs = PairList(paths, is_genuine, get_subjects=lambda image_paths: _get_subject_names(root, image_paths))
    return f"cfp_{poses.lower()}{fold_suffix}", pairs


def has_all_images(root: Path) -> bool:
    """Return whether the copy of CFP at `root` is complete, judged by its profile images."""
    return all((root / path).is_file() for path in _read_path_table(root, "P").values())


def _read_path_table(root: Path, pose: str) -> dict[str, str]:
    """Return image number -> path, for the `pose` "F" or "P"."""
    file = root / "Protocol" / f"Pair_list_{pose}.txt"
    path_by_number = {}
    for line_number, cells in read_rows(file, allow_spaces=True):
        if cells[0].isdecimal():
            path = normalize_path(cells[-1]).removeprefix("../")
            path_by_number[cells[0]] = require_relative_path(path, file, line_number)
    return path_by_number


def _get_subject_names(root: Path, paths: list[str]) -> list[str]:
    """Map each path, Data/Images/NUMBER/POSE/FILE, to that line of list_name.txt, or else to its NUMBER."""
    file = find_file(r"list_name\.txt", [root / "Data"])
    name_by_number = {f"{number:03}": name for number, (_, name) in enumerate(read_lines(file), 1)} if file else {}
    numbers = [path.split("/")[-3] for path in paths]
    return [name_by_number.get(number, number) for number in numbers]
