"""CFP's protocols: frontal against profile, and frontal against frontal."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fgf.data.benchmark import BenchmarkSettings
from fgf.data.benchmark.pairs import PairListBenchmark, create_pair_benchmark
from fgf.data.datasets import cfp
from fgf.errors import FgfError
from fgf.utils.console import log_message

OPTIONS = {"pairs", "boxes", "aligned"}


def recognises(settings: BenchmarkSettings, paths: Sequence[str]) -> bool:
    """Return whether `settings.pairs` is in CFP, or without it, whether `settings.root` is a complete copy of CFP."""
    if settings.pairs:
        return cfp.find_root(settings.pairs) is not None
    root = cfp.find_root(settings.root) if settings.root else None
    if root is None:
        return False
    if cfp.has_all_images(root):
        return True
    log_message(f"{root} is a part of CFP, so every pair of its images counts. For its protocol, add benchmark=cfp.")
    return False


def read(settings: BenchmarkSettings, paths: Sequence[str], workspace: Path) -> PairListBenchmark:
    """Open the protocol or fold that `settings.pairs` selects. The default is frontal against profile."""
    selection = settings.pairs or settings.root
    root = cfp.find_root(selection) if selection else None
    if selection is None or root is None:
        raise FgfError(f"{selection or 'benchmark.root'} is not CFP: it has no Protocol/Pair_list_F.txt.")
    name, pair_list = cfp.read_protocol(root, selection)
    image_root = root if (root / "Data" / "Images").is_dir() else None
    benchmark = create_pair_benchmark(name, pair_list, image_root, settings)
    has_all_folds = name in ("cfp_fp", "cfp_ff")
    return replace(benchmark, is_complete=benchmark.is_complete and has_all_folds)
