"""Resolve a composed config into one complete recipe for each stage. train.py and fgf.finetune both use it.

`explicit_keys` are the dotted options that the user gave. They win over every preset.
"""

import math
from copy import deepcopy

from fgf.errors import FgfError
from fgf.study.stage_names import TRAINABLE_STAGE_NAMES
from fgf.training.recipe import CONTRASTIVE_IMAGES_PER_IDENTITY
from fgf.utils.config import Config, is_component, load_group_choice, load_preset, merge_options

DEFAULT_BASE_FRACTION = 0.5
SIMULATION_LOSS = "fixed_centers"
INIT_RECIPE_STAGES = ("finetune", "joint")


def resolve_presets(config: Config, explicit_keys: set[str]) -> Config:
    """Return `config` with a complete recipe under each stage's name, and without the keys that only hold presets."""
    resolved = deepcopy(config)
    for stage_name in TRAINABLE_STAGE_NAMES:
        resolved[stage_name] = _resolve_recipe(config, stage_name, explicit_keys)
    if config["data"].get("task_count"):
        _apply_task_defaults(resolved, explicit_keys)
    if _simulates_on_reference_faces(config["data"]):
        resolved["simulation_recipe"] = _resolve_recipe(config, "finetune", explicit_keys, "simulation_recipe")
        has_explicit_loss = any(key.partition(".")[0] == "loss" for key in explicit_keys)
        resolved["simulation_loss"] = (
            config["loss"] if has_explicit_loss else load_group_choice("loss", SIMULATION_LOSS)
        )
    if config.get("strategy") is None:
        resolved["strategy"] = _get_default_strategy(config)
    for key in ("recipe", "init_recipe", "init_strategy", "loss_scale"):
        resolved.pop(key, None)
    resolved["model"].pop("trial", None)
    return resolved


def _get_default_strategy(config: Config) -> Config:
    """A pretrained model is protected by default if there are general faces to protect."""
    general = config["data"]["general"]
    has_general_set = general.get("root") or general.get("download")
    is_single_finetune = config["stage"]["name"] == "finetune" and not config["objective"]
    if config["init"] and has_general_set and is_single_finetune:
        return load_group_choice("strategy", config["init_strategy"])
    return {}


def _apply_task_defaults(config: Config, explicit_keys: set[str]) -> None:
    """From random weights, a base task gives the first model. All tasks together take the steps of one fine-tune."""
    data = config["data"]
    has_first_model = config["init"] or config["model"].get("pretrained") or data["old"].get("root")
    data["pretrains_on_first_task"] = not has_first_model
    if data.get("base_fraction") is None:
        data["base_fraction"] = 0.0 if has_first_model else DEFAULT_BASE_FRACTION
    steps = config["finetune"]["steps"]
    if isinstance(steps, int) and isinstance(data["task_count"], int) and "finetune.steps" not in explicit_keys:
        config["finetune"]["steps"] = math.ceil(steps / data["task_count"])


def _simulates_on_reference_faces(data: Config) -> bool:
    sequence = data.get("sequence")
    new_sets = [data["new"], *(sequence if isinstance(sequence, list) else ())]
    return any(
        isinstance(options, dict) and options.get("simulate") and not options.get("root") for options in new_sets
    )


def _resolve_recipe(config: Config, stage_name: str, explicit_keys: set[str], preset_name: str = "") -> Config:
    shared = dict(config["recipe"])
    if stage_name == "joint" and isinstance(shared["steps"], int):
        shared["steps"] *= 2  # An upper bound needs as many steps as the two stages that it stands for.
    uses_init_recipe = config["init"] and stage_name in INIT_RECIPE_STAGES
    layers = [  # From the lowest priority to the highest.
        config["init_recipe"] if uses_init_recipe else None,
        config[stage_name],
        load_preset(preset_name) if preset_name else None,
        _select_explicit_options(shared, "recipe", explicit_keys),
        _select_explicit_options(config[stage_name], stage_name, explicit_keys),
    ]
    recipe = deepcopy(shared)
    for layer in layers:
        recipe = merge_options(recipe, layer or {})

    def is_explicit(option: str) -> bool:
        return not explicit_keys.isdisjoint({f"recipe.{option}", f"{stage_name}.{option}"})

    if config["loss"].get("name") == "contrastive" and recipe["photos_per_person"] == 1:
        if is_explicit("photos_per_person"):
            raise FgfError("loss=contrastive needs genuine pairs in each batch, so photos_per_person=1 is too few.")
        recipe["photos_per_person"] = CONTRASTIVE_IMAGES_PER_IDENTITY
    for option in ("warmup", "drops"):
        if recipe["scheduler"] and is_explicit(option):
            raise FgfError(f"{option}={recipe[option]} would have no effect, because a scheduler replaces it.")
    return recipe


def _select_explicit_options(section: Config, prefix: str, explicit_keys: set[str]) -> Config:
    options = {}
    for name, value in section.items():
        key = f"{prefix}.{name}"
        has_explicit_child = any(explicit_key.startswith(f"{key}.") for explicit_key in explicit_keys)
        if {prefix, key} & explicit_keys or (has_explicit_child and is_component(value)):
            options[name] = value
        elif has_explicit_child and isinstance(value, dict):
            options[name] = _select_explicit_options(value, key, explicit_keys)
    if "epochs" in options:
        options.setdefault("steps", None)  # Otherwise a preset's steps would win.
    return options
