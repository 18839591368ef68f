"""The options that train.py --help shows."""

from typing import Any

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from fgf.cli.program import get_override_keys
from fgf.study.presets import resolve_presets
from fgf.utils.config import TARGET_KEY, is_component


def format_resolved_options(*, _root_: DictConfig) -> str:
    """Return every option's effective value as YAML, given the overrides beside --help."""
    config = {str(key): _resolve_node(_root_, key) for key in _root_ if key != "hydra"}
    config = resolve_presets(config, get_override_keys(_root_.hydra.overrides.task))
    if config["init"]:
        del config["model"], config["pretrain"]
    for name, options in config.get("strategy", {}).items():
        if is_component(options):
            from fgf.training.strategies.registry import create_strategy  # It imports torch.

            config["strategy"][name] = {TARGET_KEY: options[TARGET_KEY]} | create_strategy(name, options).options
    return OmegaConf.to_yaml(config).replace("$", "$$")


def _resolve_node(parent: DictConfig, key: Any) -> Any:
    try:
        value = parent[key]
    except OmegaConfBaseException:
        return "???"
    return {child: _resolve_node(value, child) for child in value} if isinstance(value, DictConfig) else value
