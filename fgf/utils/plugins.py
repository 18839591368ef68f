"""Plugin discovery: each backbone, weight layout and benchmark format is a module of its package."""

from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType


@cache
def import_submodules(package: str) -> dict[str, ModuleType]:
    """Import every module of the package with the dotted name `package`, and return them by their short names."""
    names = [module.name for module in iter_modules(import_module(package).__path__)]
    return {name: import_module(f"{package}.{name}") for name in names}
