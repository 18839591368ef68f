"""Open the benchmarks of an evaluation, which can depend on the models' files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fgf.data.benchmark import Benchmark, BenchmarkSettings, expand_suites, find_suite_members
from fgf.data.benchmark_factory import create_benchmark, parse_benchmark_settings
from fgf.errors import FgfError
from fgf.evaluation.inputs import ModelInput, NpzFileInput, ScoreFileInput
from fgf.evaluation.score_benchmark import ScoreFileBenchmark


def open_primary_benchmarks(source: Any, inputs: list[ModelInput], workspace: Path) -> dict[str, Benchmark]:
    """Open the option `benchmark`, which is one benchmark or a suite. The keys are the benchmarks' own names."""
    source = parse_benchmark_settings(source)
    suite = find_suite_members(source) if isinstance(source, BenchmarkSettings) else {}
    benchmarks = [_open_benchmark(member, inputs, workspace) for member in suite.values() or [source]]
    return {benchmark.name: benchmark for benchmark in benchmarks}


def add_extra_benchmarks(
    benchmarks: dict[str, Benchmark], extra_sources: Mapping[str, Any], inputs: list[ModelInput], workspace: Path
) -> dict[str, Benchmark]:
    """Return `benchmarks`, followed by those of the option `benchmarks`, which is `extra_sources`."""
    extra_sources = expand_suites({name: parse_benchmark_settings(source) for name, source in extra_sources.items()})
    for name in extra_sources:
        if name in benchmarks:
            raise FgfError(f"There is already a benchmark named {name}. Give benchmarks.{name} another name.")
    return benchmarks | {name: _open_benchmark(source, inputs, workspace) for name, source in extra_sources.items()}


def _open_benchmark(source: Any, inputs: list[ModelInput], workspace: Path) -> Benchmark:
    score_inputs = [model_input for model_input in inputs if isinstance(model_input, ScoreFileInput)]
    if not score_inputs:
        path_lists = [model_input.image_paths for model_input in inputs if isinstance(model_input, NpzFileInput)]
        return create_benchmark(source, workspace, max(path_lists, key=len, default=()))

    # The file with the most metadata defines the pairs' subjects and groups.
    reference = max(score_inputs, key=lambda file: (file.table.subjects is not None, len(file.table.groups)))
    problem = f"{score_inputs[0].settings.path} has scores of its own pairs"
    for model_input in inputs:
        if not isinstance(model_input, ScoreFileInput):
            raise FgfError(f"{problem}, so it cannot be compared with {model_input.name}, which is not a score file.")
    if not isinstance(source, BenchmarkSettings) or source.root is not None:
        raise FgfError(f"{problem}, so it takes no benchmark. Remove benchmark and benchmarks.")
    is_single_file = len({file.settings.path for file in score_inputs}) == 1
    name = Path(reference.settings.path).stem if is_single_file else "scores"
    return ScoreFileBenchmark.from_table(name, reference.table)
