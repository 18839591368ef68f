"""Networks from normalised pixels to embeddings.

Each module of this package is a family. It has `build(**args)`, and `PREPROCESSING` for a model trained from scratch.
If `build` has a `size` parameter, it receives the input's side. Model files store the arguments of `build` and the
layers' attribute names, so neither can be renamed. Every family is imported whichever is used, so timm, which takes
seconds to load, is imported inside `build`.
"""

import re
from types import ModuleType

from torch import nn

from fgf.errors import FgfError, format_suggestion
from fgf.models.card import Architecture
from fgf.utils.plugins import import_submodules

# An architecture may come from an untrusted file, which must not make timm open or download anything.
FORBIDDEN_ARGUMENT_SUBSTRINGS = ("pretrained", "path", "dir", "file")
# timm's arguments that contain one of those, and name no file.
ALLOWED_ARGUMENT_PATTERN = r"\w*drop_path(_rates?)?|pretrained_window_sizes?|bidirectional"


def get_family_module(family: str) -> ModuleType:
    """Return the module of this package that is named `family`."""
    modules = import_submodules(__name__)
    if family not in modules:
        raise FgfError(f"fgf has no backbone {family!r}.{format_suggestion(family, modules)}")
    return modules[family]


def build_backbone(architecture: Architecture, pretrained: bool = False) -> nn.Module:
    """Build the network of `architecture`, with random weights or, if `pretrained`, timm's published weights."""
    args = dict(architecture.args)
    for name in args:
        may_name_file = any(substring in name for substring in FORBIDDEN_ARGUMENT_SUBSTRINGS)
        if may_name_file and not re.fullmatch(ALLOWED_ARGUMENT_PATTERN, name):
            raise FgfError(f"A backbone may not have the argument {name}, which could make it open a file.")
    if architecture.name:
        args |= {"name": architecture.name, "pretrained": pretrained}
    try:
        return get_family_module(architecture.family).build(**args)
    except TypeError as error:
        raise FgfError(f"The {architecture.family} backbone cannot take {architecture.args}: {error}.") from error
