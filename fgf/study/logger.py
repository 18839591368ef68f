"""A stage's metrics, written to metrics.csv and to W&B."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from pytorch_lightning.loggers import Logger
from pytorch_lightning.utilities import rank_zero_only

from fgf.metrics.operating_points import DEFAULT_FAR
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.utils.console import log_message
from fgf.utils.filesystem import write_text
from fgf.utils.tracking import CURVES_FILE, METRICS_FILE, STEP_KEY, format_gar_key

PRINTED_SUBSETS = ("all", "old_only", "new_only", "unseen", "new", "not_new")
MAX_PRINTED_SUBSETS = 4


class StageLogger(Logger):
    """Appends to the metrics.csv in `directory` and to a W&B `run`, and prints each verification.

    Lightning's CSVLogger deletes its log on resumption, and its WandbLogger leaves a run open between stages.
    Steps count from `step_offset`, so that a fine-tune continues its pretraining's axis. `prefixes` maps each
    benchmark to the prefix of its keys.
    """

    def __init__(self, directory: Path, run: Any, step_offset: int, prefixes: dict[str, str]) -> None:
        self.file = directory / METRICS_FILE
        self.run = run
        self.step_offset = step_offset
        self.prefixes = prefixes
        self._rows: dict[int, dict[str, float]] = {}
        if self.file.exists():  # A resumed run logs the same values again for any steps that it repeats.
            self._rows = pd.read_csv(self.file, index_col=STEP_KEY).to_dict("index")
        if run:
            run.define_metric(STEP_KEY)
            run.define_metric("*", step_metric=STEP_KEY)

    @property
    def name(self) -> str:
        """Empty, like `version`, so that a ModelCheckpoint writes to the stage's checkpoints/."""
        return ""

    @property
    def version(self) -> str:
        """Empty; see `name`."""
        return ""

    def log_hyperparams(self, *args: Any, **kwargs: Any) -> None:
        """Do nothing, because the run is started with its config."""

    @rank_zero_only
    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Record `metrics` at `step` of this stage."""
        study_step = self.step_offset + (step or 0)
        self._rows.setdefault(study_step, {}).update(metrics)
        if self.run:
            self.run.log({**metrics, STEP_KEY: study_step})
        for name, prefix in self.prefixes.items():
            keys = {
                subset: prefix + format_gar_key(subset, OVERALL_PROTOCOL, DEFAULT_FAR) for subset in PRINTED_SUBSETS
            }
            gars = [f"{subset} {metrics[key]:.1%}" for subset, key in keys.items() if key in metrics]
            if gars:
                benchmark = f" on {name}" if len(self.prefixes) > 1 else ""
                summary = ", ".join(gars[:MAX_PRINTED_SUBSETS])
                log_message(f"  step {step:>6,}  GAR at {DEFAULT_FAR:.0%} FAR{benchmark}: {summary}")
                self.write_file()

    def finalize(self, status: str) -> None:
        """Write metrics.csv."""
        self.write_file()

    @rank_zero_only
    def write_file(self) -> None:
        """Write metrics.csv. It is not `save`, which Lightning calls after every logged step."""
        table = pd.DataFrame.from_dict(self._rows, orient="index").sort_index()
        write_text(self.file, table.to_csv(index_label=STEP_KEY, lineterminator="\n"))


def record_curves(directory: Path, prefix_by_digest: dict[str, str]) -> None:
    """Record which benchmark each curve in the stage's log belongs to. A log of other benchmarks is moved aside."""
    curves_file = directory / CURVES_FILE
    metrics_file = directory / METRICS_FILE
    curves = json.dumps(prefix_by_digest)
    has_other_benchmarks = curves_file.exists() and curves_file.read_text(encoding="utf-8") != curves
    if has_other_benchmarks and metrics_file.exists():
        metrics_file.replace(directory / "metrics-earlier.csv")
    write_text(curves_file, curves)
