"""The presets in conf/, and components that a config names with `_target_`.

A `_target_` imports code, so it may come only from the user's configs and arguments, never from a stored file.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, ClassVar, Self

from omegaconf import OmegaConf
from pydantic import model_validator

from fgf.errors import FgfError, format_suggestion
from fgf.utils.filesystem import CONFIG_DIRECTORY, compute_digest, compute_file_digest
from fgf.utils.settings import Settings, validate_config

TARGET_KEY = "_target_"
LIBRARY_PACKAGES = {"abc", "builtins", "fgf", "timm", "torch", "torchvision", "typing"}
LIBRARY_PACKAGES |= {"lightning_fabric", "pytorch_lightning"}

type Config = dict[str, Any]


def load_preset(name: str, section: str = "") -> Config:
    """Return the content of conf/`name`.yaml, or of one `section` of it."""
    return deepcopy(_read_preset(name, section))


@cache
def _read_preset(name: str, section: str) -> Any:
    preset = OmegaConf.load(CONFIG_DIRECTORY / f"{name}.yaml")
    return OmegaConf.to_container(OmegaConf.select(preset, section), resolve=True)


def list_group_choices(group: str) -> list[str]:
    """Return the choices that fgf ships for a config group."""
    return sorted(file.stem for file in (CONFIG_DIRECTORY / group).iterdir())


def load_group_choice(group: str, choice: str) -> Config:
    """Return what `group=choice` selects on the command line."""
    choices = list_group_choices(group)
    if choice not in choices:
        suggestion = format_suggestion(str(choice), choices)
        raise FgfError(f"There is no {group} {choice!r}.{suggestion} The choices are {', '.join(choices)}.")
    return load_preset(f"{group}/{choice}")


def merge_options(defaults: Mapping[str, Any], overrides: Mapping[str, Any]) -> Config:
    """Merge nested options. An override that has a `_target_` replaces the default component entirely."""
    merged = dict(defaults)
    for key, value in overrides.items():
        is_section = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping) and not is_component(value)
        merged[key] = merge_options(merged[key], value) if is_section else value
    return merged


class PresetSettings(Settings):
    """Settings whose defaults are defined in conf/, so that Python and the command line share them."""

    preset: ClassVar[tuple[str, str]]  # The arguments of `load_preset`.

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, values: Any) -> Any:
        return merge_options(load_preset(*cls.preset), values) if isinstance(values, Mapping) else values

    @classmethod
    def create(cls, **options: Any) -> Self:
        """Return the defaults, overridden by `options`. An invalid option raises FgfError."""
        return validate_config(cls, options)


def is_component(value: object) -> bool:
    """Return whether `value` is a config with a `_target_`."""
    return isinstance(value, Mapping) and TARGET_KEY in value


def resolve_target(component: Any, option: str) -> Any:
    """Import the class or function that `component` names. `option` is the component's name in error messages."""
    if not is_component(component) or not isinstance(component[TARGET_KEY], str):
        raise FgfError(f"{option} must be a config such as {{_target_:MODULE.CLASS}}, got {component!r}.")
    try:
        return resolve_name(component[TARGET_KEY])
    except (AttributeError, ImportError, ValueError) as error:
        raise FgfError(
            f"Cannot import {component[TARGET_KEY]} for {option} ({error}). Is its directory on PYTHONPATH?"
        ) from error


def create_component(component: Config | Callable[..., Any], option: str, /, *args: Any, **context: Any) -> Any:
    """Call a `_target_` config or a factory with `args`.

    It also gets each keyword of `context` that its signature names and that the component does not set itself.
    """
    factory = create_factory(component)
    preset_keywords = getattr(factory, "keywords", {})
    keywords = {
        name: value for name, value in context.items() if accepts_keyword(factory, name) and name not in preset_keywords
    }
    try:
        return factory(*args, **keywords)
    except FgfError:
        raise
    except Exception as error:  # A user's constructor can raise anything.
        raise FgfError(f"Cannot create {option} from {component}: {error}") from error


def create_factory(component: Config | Callable[..., Any]) -> Callable[..., Any]:
    """Return `component` as a partial function, with its nested components instantiated."""
    if callable(component):
        return component
    from hydra.errors import InstantiationException
    from hydra.utils import instantiate

    try:
        return instantiate(component | {"_partial_": True, "_convert_": "all"})
    except InstantiationException as error:
        raise FgfError(f"Cannot create {component[TARGET_KEY]}: {' '.join(str(error).split())}") from error


def accepts_keyword(factory: Callable[..., Any], name: str) -> bool:
    """Return whether `factory` has a parameter `name`, or is a class that passes it on to a base class with one."""
    target = factory.func if isinstance(factory, partial) else factory
    for function in target.__mro__[:-1] if isinstance(target, type) else [target]:
        parameters = inspect.signature(function).parameters
        if name in parameters:
            return True
        if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
            break
    return False


def iterate_components(config: Any) -> Iterator[Config]:
    """Yield every config with a `_target_` that is nested in `config`."""
    if is_component(config):
        yield config
    if isinstance(config, Mapping | list | tuple):
        for value in config.values() if isinstance(config, Mapping) else config:
            yield from iterate_components(value)


def compute_component_digests(config: Any) -> list[str]:
    """Hash the user's code behind every `_target_` that is nested in `config`."""
    targets = [resolve_target(component, "a component") for component in iterate_components(config)]
    return sorted(digest for target in targets for digest in compute_code_digests(target))


def compute_code_digests(target: Any) -> list[str]:
    """Hash the user's code behind a class or a function. That of fgf and of its libraries is left out."""
    definitions = target.__mro__ if isinstance(target, type) else [target]
    source_files = set()
    bytecode_digests = []
    for definition in definitions:
        if definition.__module__.partition(".")[0] in LIBRARY_PACKAGES:
            continue
        source_file = _find_source_file(definition)
        if source_file:
            source_files.add(str(source_file))
        else:
            bytecode_digests.append(_compute_bytecode_digest(definition))
    return [*(compute_file_digest(Path(file)) for file in sorted(source_files)), *bytecode_digests]


def _find_source_file(definition: Any) -> Path | None:
    """Return None for code that was defined in a notebook or at a prompt."""
    try:
        file = Path(inspect.getfile(definition))
    except (OSError, TypeError):
        return None
    return file if file.is_file() else None


def _compute_bytecode_digest(definition: Any) -> str:
    def describe_code(code: Any) -> Any:
        return [code.co_code, code.co_names, *map(describe_code, code.co_consts)] if inspect.iscode(code) else code

    members = vars(definition).values() if isinstance(definition, type) else [definition]
    return compute_digest([describe_code(member.__code__) for member in members if inspect.isfunction(member)])
