"""Importing fgf has no global side effect."""

import subprocess
import sys

from testbed import ROOT

# The libraries are imported first, because they add warning filters of their own.
SCRIPT = """
import logging, warnings
import onnxruntime, pandas, PIL.Image, pytorch_lightning, scipy.special, timm, torchmetrics

def get_global_state():
    return logging.getLogger("pytorch_lightning").level, list(warnings.filters)

expected = get_global_state()
import fgf.data.images, fgf.study.runner
assert get_global_state() == expected
"""


def test_import_changes_no_log_level_or_warning_filter():
    subprocess.run([sys.executable, "-c", SCRIPT], cwd=ROOT, check=True)
