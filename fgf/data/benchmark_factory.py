"""Open a benchmark from any of the forms that the Python interface accepts."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fgf.data import folders
from fgf.data.benchmark import Benchmark, BenchmarkSettings, open_benchmark
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.utils.settings import validate_config


def create_benchmark(source: Any, workspace: Path, known_paths: Sequence[str] = ()) -> Benchmark:
    """Open `source`: a path, a dict of options, a face set, or each embedding row's image path or subject.

    `known_paths` come from a file of embeddings, and replace missing images.
    """
    source = parse_benchmark_settings(source)
    if isinstance(source, Benchmark):
        return source
    if isinstance(source, FaceSet):
        return Benchmark(name=source.source.stem, faces=source)
    if isinstance(source, BenchmarkSettings):
        return open_benchmark(source, workspace, known_paths)
    rows = convert_to_strings(source)
    if all(map(folders.is_image, rows)):
        return open_benchmark(BenchmarkSettings(), workspace, rows)
    paths = [f"row {index}" for index in range(len(rows))]
    faces = folders.from_index(Path(), folders.index_paths(paths, people=rows, exact_labels=True))
    return Benchmark(name="embeddings", faces=faces, has_images=False)


def parse_benchmark_settings(source: Any) -> Any:
    """Convert None, a path or a dict of options to BenchmarkSettings. Return any other value unchanged."""
    if source is None or isinstance(source, str | Path):
        source = {"root": source}
    return validate_config(BenchmarkSettings, source) if isinstance(source, Mapping) else source


def convert_to_strings(values: Any) -> list[str]:
    """Convert a list, an array or a tensor of labels to strings."""
    if isinstance(values, int | float):
        raise FgfError(f"Expected a path or a list, not {values!r}.")
    return [str(value) for value in (values.tolist() if hasattr(values, "tolist") else values)]
