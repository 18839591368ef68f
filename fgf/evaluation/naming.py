"""Give each model a name, and its role in a comparison."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fgf.data.parsing.score_files import read_column_names
from fgf.errors import FgfError
from fgf.evaluation.inputs import FileInput, ModelInput, ScoreFileInput, create_model_input
from fgf.evaluation.spec import ComparisonSpec, ModelRoles
from fgf.models.io.hub import HUB_PREFIXES
from fgf.utils.filesystem import require_existing_path


def resolve_models(models: Any, sources_by_role: Mapping[str, Any]) -> tuple[list[ModelInput], list[ComparisonSpec]]:
    """Return a named input for each model, and the comparison that the roles define, if any.

    Args:
        models: One model, a list of models, or a mapping from names to models.
        sources_by_role: For "before", "after" and "control": a model, a reference to one in `models`, or None.
    """
    inputs = _create_inputs(models)
    sources_by_role = {role: source for role, source in sources_by_role.items() if source is not None}
    if len(inputs) == 1 and not sources_by_role and (columns := _split_role_columns(inputs[0])):
        inputs = []
        sources_by_role = columns

    inputs_by_role = {}
    for role, source in sources_by_role.items():
        model_input = _find_input(source, inputs)
        if model_input is None:
            model_input = create_model_input(source)
            inputs.append(model_input)
        inputs_by_role[role] = model_input
    if not inputs:
        raise FgfError("There is no model to evaluate. Give models, or before and after.")
    if len(inputs_by_role) == 1:
        raise FgfError(
            f"A comparison needs two of before, after and control, got only {next(iter(inputs_by_role))}. "
            "To score one model, give it in models."
        )

    _assign_default_names(inputs, inputs_by_role)
    if not inputs_by_role:
        return inputs, []
    names = {role: model_input.name for role, model_input in inputs_by_role.items()}
    roles = ModelRoles(before=names.get("before"), after=names.get("after"), control=names.get("control"))
    return inputs, [ComparisonSpec((roles,))]


def format_ensemble_name(member_names: Sequence[str]) -> str:
    """Return the name of the ensemble of these models."""
    return "+".join(member_names)


def format_pca_name(model_name: str) -> str:
    """Return the name of the model's PCA projection."""
    return f"{model_name}-pca"


def derive_unique_names(paths: Sequence[Path]) -> list[str]:
    """Return each file's stem, with as many parent directories as make the names distinct.

    Files that differ only in their suffix keep it.

    >>> derive_unique_names([Path("a/model.pth"), Path("b/model.pth"), Path("b/mine.npz")])
    ['a/model', 'b/model', 'mine']
    """
    stem_counts = Counter(path.with_suffix("") for path in paths)

    def format_name(path: Path, depth: int) -> str:
        last_part = path.name if stem_counts[path.with_suffix("")] > 1 else path.stem
        return "/".join([*path.parts[-depth:-1], last_part])

    depths = [1] * len(paths)
    max_depth = max((len(path.parts) for path in paths), default=0)
    for _ in range(max_depth + 1):
        names = [format_name(path, depth) for path, depth in zip(paths, depths, strict=True)]
        depths = [depth + 1 if names.count(name) > 1 else depth for depth, name in zip(depths, names, strict=True)]
    return names


def _create_inputs(models: Any) -> list[ModelInput]:
    if isinstance(models, Mapping):
        return [create_model_input(source, str(name)) for name, source in models.items()]
    inputs = []
    for source in models if isinstance(models, list | tuple) else [models]:
        model_input = create_model_input(source)
        named_object = model_input.settings if isinstance(model_input, FileInput) else source
        model_input.name = getattr(named_object, "name", None) or ""
        inputs.append(model_input)
    return inputs


def _split_role_columns(model_input: ModelInput) -> dict[str, Any]:
    """Return each role's file options if the input is one score file with the columns before and after."""
    if not isinstance(model_input, ScoreFileInput):
        return {}
    settings = model_input.settings
    if settings.column or settings.impostor:
        return {}
    if not {"before", "after"} <= set(read_column_names(require_existing_path(settings.path))):
        return {}
    return {role: settings.model_copy(update={"column": role}) for role in ("before", "after")}


def _find_input(reference: Any, inputs: list[ModelInput]) -> ModelInput | None:
    """Return the input whose name, file stem or path is `reference`."""
    if not isinstance(reference, str | Path):
        return None
    for model_input in inputs:
        if reference == model_input.name:
            return model_input
        if isinstance(model_input, FileInput):
            path = Path(model_input.settings.path)
            if reference == path.stem or path.resolve() == Path(reference).resolve():
                return model_input
    return None


def _assign_default_names(inputs: list[ModelInput], inputs_by_role: dict[str, ModelInput]) -> None:
    """Name each unnamed input after its file, or else its role, or else its index."""
    file_inputs = [model_input for model_input in inputs if isinstance(model_input, FileInput) and not model_input.name]
    stems = derive_unique_names([_resolve_path(file_input.settings.path) for file_input in file_inputs])
    for file_input, stem in zip(file_inputs, stems, strict=True):
        file_input.name = file_input.settings.name or file_input.settings.column or stem
    for role, model_input in inputs_by_role.items():
        model_input.name = model_input.name or role
    for index, model_input in enumerate(inputs, 1):
        model_input.name = model_input.name or f"model{index}"


def _resolve_path(path: str) -> Path:
    return Path(path) if path.startswith(HUB_PREFIXES) else require_existing_path(path).absolute()
