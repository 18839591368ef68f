"""Create strategies from their names in conf/strategy."""

from collections.abc import Mapping, Sequence
from typing import Any

from fgf.errors import FgfError
from fgf.training.strategies.base import Strategy
from fgf.utils.config import TARGET_KEY, list_group_choices, load_group_choice, resolve_target
from fgf.utils.settings import validate_config

NAIVE = "naive"
AUTO = "auto"

type StrategyArgument = str | Strategy | Sequence[str | Strategy] | Mapping[str, Strategy]


def create_strategy(name: str, options: Mapping[str, Any]) -> Strategy:
    """Create the class that the `_target_` of `options` names, or else fgf's strategy `name`."""
    if name == AUTO:
        raise FgfError("auto trains several models and picks one, so it runs only through train.py or fgf.finetune.")
    config = dict(options) if TARGET_KEY in options else load_group_choice("strategy", name)[name] | dict(options)
    strategy_class = resolve_target(config, f"strategy={name}")
    target = config.pop(TARGET_KEY)
    if not (isinstance(strategy_class, type) and issubclass(strategy_class, Strategy)):
        raise FgfError(f"{target} must be a subclass of fgf.training.strategies.Strategy.")
    return validate_config(strategy_class, config, f"strategy.{name}.")


def create_strategies(choice: StrategyArgument) -> dict[str, Strategy]:
    """Resolve a name, an instance or a list of them. The result is keyed and sorted by name."""
    if isinstance(choice, Mapping):
        return dict(sorted(choice.items()))
    strategies = {}
    for item in [choice] if isinstance(choice, str | Strategy) else choice:
        if item == NAIVE:
            continue
        name = type(item).__name__.lower() if isinstance(item, Strategy) else item
        if name in strategies:
            raise FgfError(f"strategy has {name} twice. Give each strategy once.")
        strategies[name] = item if isinstance(item, Strategy) else create_strategy(name, {})
    return dict(sorted(strategies.items()))


def is_built_in(name: str, strategy: Strategy) -> bool:
    """Return whether `strategy` is an instance of exactly the class that `strategy=name` selects."""
    preset = load_group_choice("strategy", name).get(name, {}) if name in list_group_choices("strategy") else {}
    return preset.get(TARGET_KEY) == f"{type(strategy).__module__}.{type(strategy).__name__}"
