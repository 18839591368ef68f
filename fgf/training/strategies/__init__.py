"""Remedies for forgetting. Each is a subclass of Strategy in its own file, with a YAML in conf/strategy."""

from fgf.training.strategies.base import Step, Strategy
from fgf.training.strategies.setup import Setup

__all__ = ["Setup", "Step", "Strategy"]
