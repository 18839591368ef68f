"""Console messages and progress bars."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

LOG_INTERVAL_SECONDS = 20
SYNTHETIC_DATA_NOTICE = "Synthetic demo: these faces are generated, so the figures say nothing about real people."

# Markup is disabled, because messages contain user-supplied names.
console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def log_message(message: str) -> None:
    """Print `message`, on global rank 0 only."""
    if os.environ.get("RANK", os.environ.get("SLURM_PROCID", "0")) == "0":
        console.print(message)


@contextmanager
def report_progress(description: str, total: int, enabled: bool = True) -> Iterator[Callable[[int], None]]:
    """Yield `advance(count)`, which records that `count` more of `total` units are complete.

    A terminal shows a progress bar. Redirected output gets one line every `LOG_INTERVAL_SECONDS`.
    """
    if not enabled:
        yield lambda count: None
        return
    columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn(), TimeRemainingColumn()
    progress = Progress(*columns, console=console, transient=True)
    task_id = progress.add_task(description, total=total)
    last_log_time = time.monotonic()

    def advance_progress(count: int) -> None:
        nonlocal last_log_time
        progress.advance(task_id, count)
        if not console.is_terminal and time.monotonic() - last_log_time > LOG_INTERVAL_SECONDS:
            last_log_time = time.monotonic()
            log_message(f"{description}: {progress.tasks[0].completed:,.0f} of {total:,}")

    if console.is_terminal:
        with progress:
            yield advance_progress
    else:
        yield advance_progress


def track_progress[Item](description: str, items: Sequence[Item], enabled: bool = True) -> Iterator[Item]:
    """Iterate over `items`, and report the progress."""
    with report_progress(description, len(items), enabled) as advance:
        for item in items:
            yield item
            advance(1)
