import pytest

from fgf.data.benchmark import BenchmarkSettings, open_benchmark


@pytest.fixture
def open_with_options(tmp_path):
    """A function that opens the benchmark whose settings are its keyword arguments."""
    return lambda **options: open_benchmark(BenchmarkSettings(**options), tmp_path / "runs")
