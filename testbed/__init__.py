"""Code that the tests and the benchmarks share: file builders, simulated benchmarks, and program launchers."""

import os
from pathlib import Path

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("FGF_TEST_DATA", ROOT.parent / "shared" / "data")).absolute()
MODELS = DATA.parent / "models"
