"""Any of timm's networks, by name. The preprocessing comes from the network's timm config."""

from typing import Any

from torch import nn

from fgf.errors import FgfError, format_suggestion


def check_model_name(name: str) -> None:
    """Raise unless `name` is in timm's registry. A source prefix, such as hf_hub:, would make timm download it."""
    import timm

    if not timm.is_model(name) or ":" in name:
        raise FgfError(f"timm has no model {name!r}.{format_suggestion(name, timm.list_models())}")


def build(name: str, pretrained: bool = False, **args: Any) -> nn.Module:
    """Call `timm.create_model`. The network has no head unless `args` has a positive `num_classes`."""
    import timm

    check_model_name(name)
    return timm.create_model(name, pretrained=pretrained, **({"num_classes": 0} | args))
