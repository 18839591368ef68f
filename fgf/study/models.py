"""Open a stored study for evaluation: name its finished stages, and pair each fine-tune with its baselines."""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import mean
from typing import Any

from fgf import legacy
from fgf.errors import FgfError
from fgf.evaluation.inputs import Configuration, ModelInput, WeightsFileInput
from fgf.evaluation.spec import ComparisonSpec, ModelRoles
from fgf.models.io.load import ModelFileSettings
from fgf.study.stage_names import INIT, STAGE_NAMES
from fgf.study.workspace import (
    SEQUENCE_SET_KEY,
    STAGE_FILE,
    StageRecord,
    StudyRecord,
    is_search_key,
    list_finished_stages,
)

type StageRecords = dict[str, StageRecord]  # By stage key, newest first.

KEY_DIGEST_LENGTH = 10  # The number of hexadecimal digits that end a stage key.


def load_study_models(
    study: StudyRecord, workspace: Path, factory: str | None = None
) -> tuple[list[ModelInput], list[ComparisonSpec]]:
    """Return an input for each finished stage of `study`, and a comparison for each fine-tuning recipe.

    The first comparison has the fine-tune that was last requested, and joint training comes last. `factory` names the
    class or function that builds a user-defined network.
    """
    records = {key: StageRecord.read(workspace / key / STAGE_FILE) for key in list_finished_stages(study, workspace)}
    if not records:
        raise FgfError(f"{study.name} has no finished stage in {workspace}. Run train.py again.")
    recipe_names = _deduplicate_recipe_names(_derive_recipe_names(records), records)
    model_names = {key: _append_seed(recipe_names[key], record.seed) for key, record in records.items()}

    inputs: list[ModelInput] = []
    for key in sorted(records, key=lambda key: (STAGE_NAMES.index(records[key].stage), model_names[key])):
        settings = ModelFileSettings(path=str(workspace / key), factory=factory)
        configuration = _describe_configuration(study, key, records, recipe_names[key])
        inputs.append(WeightsFileInput(model_names[key], settings, workspace / key, configuration=configuration))
    return inputs, _create_specs(study, records, recipe_names, model_names)


def _describe_configuration(study: StudyRecord, key: str, records: StageRecords, recipe_name: str) -> Configuration:
    record = records[key]
    options = _flatten_settings(record.settings)
    set_name = options.pop(SEQUENCE_SET_KEY, None)
    options = {"stage": record.stage, "strategy": "+".join(record.strategies) or "naive"} | options
    is_intermediate = set_name in study.data.sequence_names[:-1] or _awaits_revision(key, records)
    return Configuration(recipe_name, options, is_intermediate)


def _awaits_revision(key: str, records: StageRecords) -> bool:
    """Return whether stage `key` lacks a strategy of its sequence, as it does before `wise` is applied to it."""
    return any(
        set(records[other].strategies) - set(records[key].strategies) for other in _get_sequence_chain(key, records)
    )


def _create_specs(
    study: StudyRecord, records: StageRecords, recipe_names: dict[str, str], model_names: dict[str, str]
) -> list[ComparisonSpec]:
    """Create a spec for each recipe, with a seed for each of its stages that has a baseline."""
    roles_by_recipe: dict[str, dict[str, ModelRoles]] = defaultdict(dict)
    for key in sorted(records, key=lambda key: records[key].stage == "joint"):
        if roles := _resolve_roles(study, key, records, model_names):
            roles_by_recipe[recipe_names[key]][key] = roles

    specs = []
    for recipe_name, roles_by_key in roles_by_recipe.items():
        record = records[next(iter(roles_by_key))]
        spec = ComparisonSpec(
            seeds=tuple(roles_by_key.values()),
            recipe_name=recipe_name,
            strategies=record.strategies,
            is_upper_bound=record.stage == "joint",
            uses_old_images=record.old_images,
            training_seconds=mean(_sum_training_seconds(key, records) for key in roles_by_key),
            has_auto_alternative=any(map(is_search_key, records)),
            sequence=study.data.sequence_names,
        )
        specs.append(spec)
    finetune_keys = [key for key in study.stages if key.startswith("finetune-")]
    if specs and finetune_keys and finetune_keys[-1] not in records:
        specs[0] = replace(specs[0], is_superseded=True)
    return specs


def _resolve_roles(study: StudyRecord, key: str, records: StageRecords, names: dict[str, str]) -> ModelRoles | None:
    """Return the roles for stage `key`, or None unless it is a complete fine-tune or joint stage with a baseline."""
    record = records[key]
    chain = _get_sequence_chain(key, records)
    is_complete_fine_tune = record.stage == "finetune" and len(chain) >= len(study.data.sequence_names)
    if (not is_complete_fine_tune and record.stage != "joint") or _awaits_revision(key, records):
        return None
    baselines = study.partners.get(key) or legacy.infer_baseline_keys(record, records)
    before_key = records[chain[0]].parent or _find_baseline(records, baselines.before, record.seed, "pretrain", INIT)
    control_key = _find_baseline(records, baselines.control, record.seed, "scratch")
    before = names.get(before_key) if before_key else None
    control = names.get(control_key) if control_key else None
    if not before and not control:
        return None
    intermediates = tuple(names[chain_key] for chain_key in chain[:-1])
    return ModelRoles(before=before, after=names[key], control=control, intermediates=intermediates)


def _find_baseline(records: StageRecords, recorded_key: str | None, seed: int, *stage_names: str) -> str | None:
    """Return `recorded_key` if that stage is finished, or else the key of the newest of `stage_names` with `seed`."""
    eligible_records = {key: record for key, record in records.items() if record.stage in stage_names}
    if recorded_key in eligible_records:
        return recorded_key
    for key, record in eligible_records.items():
        if record.seed == seed or record.stage == INIT:  # An init stage matches every seed.
            return key
    return None


def _get_sequence_chain(key: str, records: StageRecords) -> list[str]:
    """Return the keys of a sequence's stages up to `key`, in order. Outside a sequence, that is only `key`."""
    parent_key = records[key].parent
    if parent_key in records and SEQUENCE_SET_KEY in records[parent_key].settings:
        return [*_get_sequence_chain(parent_key, records), key]
    return [key]


def _sum_training_seconds(key: str, records: StageRecords) -> float:
    return sum(records[chain_key].seconds for chain_key in _get_sequence_chain(key, records))


def _append_seed(recipe_name: str, seed: int) -> str:
    return f"{recipe_name}-s{seed}" if seed else recipe_name


def _derive_recipe_names(records: StageRecords) -> dict[str, str]:
    """Name each stage by its type and strategies, plus the settings that differ among stages that share those."""
    keys_by_base_name = defaultdict(list)
    for key, record in records.items():
        keys_by_base_name[_format_base_name(record)].append(key)
    recipe_names = {}
    for base_name, keys in keys_by_base_name.items():
        settings_by_key = {key: _flatten_settings(records[key].settings) for key in keys}
        differing_options = _find_differing_options(list(settings_by_key.values()))
        for key, settings in settings_by_key.items():
            strategies = records[key].strategies
            # The options of a stage's only strategy need no prefix.
            prefix = f"{strategies[0]}." if len(strategies) == 1 else ""
            labels = [
                f"{option.removeprefix(prefix)}={settings[option]}"
                for option in differing_options
                if settings.get(option) is not None
            ]
            recipe_names[key] = "-".join([base_name, *labels])
    return recipe_names


def _deduplicate_recipe_names(recipe_names: dict[str, str], records: StageRecords) -> dict[str, str]:
    """Append the key's digest to all but the newest of the stages that differ only in their code or data."""
    unique_names = {}
    used_pairs = set()
    for key, recipe_name in recipe_names.items():
        name_and_seed = recipe_name, records[key].seed
        is_duplicate = name_and_seed in used_pairs
        unique_names[key] = f"{recipe_name}-{key[-KEY_DIGEST_LENGTH:]}" if is_duplicate else recipe_name
        used_pairs.add(name_and_seed)
    return unique_names


def _format_base_name(record: StageRecord) -> str:
    parts = [record.stage, *record.strategies]
    if SEQUENCE_SET_KEY in record.settings:
        parts.append(str(record.settings[SEQUENCE_SET_KEY]))
    return str(record.settings.get("name") or "-".join(parts))


def _find_differing_options(stage_settings: list[dict[str, Any]]) -> list[str]:
    """Return the dotted options whose values distinguish the stages' flattened settings."""

    def count_variants(options: list[str]) -> int:
        return len({str([settings.get(option) for option in options]) for settings in stage_settings})

    all_options = dict.fromkeys(option for settings in stage_settings for option in settings)
    differing_options = [option for option in all_options if count_variants([option]) > 1]
    # A change to the shared recipe also appears under "pretrain.". Omit those options if the others suffice.
    stage_options = [option for option in differing_options if not option.startswith("pretrain.")]
    return stage_options if count_variants(stage_options) == count_variants(differing_options) else differing_options


def _flatten_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Convert nested dicts to one dict with dotted keys."""
    flat_settings = {}
    for name, value in settings.items():
        if isinstance(value, dict):
            flat_settings.update(_flatten_settings(value, f"{prefix}{name}."))
        else:
            flat_settings[prefix + name] = value
    return flat_settings
