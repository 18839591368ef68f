"""Run benchmarks, each in its own process, and print one table of speed ratios: python -m benchmarks [NAME ...]"""

import sys

from benchmarks.common import run_python

DEFAULT_BENCHMARKS = ["verification", "large", "ijb", "published", "index", "training"]

print("| Task | fgf | Peer | Peer's time | Peer / fgf |\n|---|--:|---|--:|--:|")
for name in sys.argv[1:] or DEFAULT_BENCHMARKS:
    output = run_python("-m", f"benchmarks.{name}")
    table_rows = [line for line in output.splitlines() if line.startswith("|")]
    print(*table_rows, sep="\n", flush=True)
