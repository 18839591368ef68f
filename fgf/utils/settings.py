"""The base class of typed settings, and their validation."""

from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from fgf.errors import FgfError, format_suggestion

# Absolute, so that the paths in a study's record do not depend on the working directory.
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]
BenchmarkName = Annotated[str, Field(pattern=r"^[\w-]+$")]
Fraction = Annotated[float, Field(ge=0, le=1)]


class Settings(BaseModel):
    """Immutable, validated options. An unknown option is an error."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True)


def validate_config[Config](config_type: type[Config], values: Any, prefix: str = "") -> Config:
    """Convert `values` to `config_type`, or raise an FgfError that names the invalid option after `prefix`."""
    try:
        return TypeAdapter(config_type).validate_python(values)
    except ValidationError as error:
        raise convert_validation_error(error, values, prefix) from error


def convert_validation_error(error: ValidationError, values: Any, prefix: str = "") -> FgfError:
    """Convert the first failure in `error` to an FgfError that names the option and its value.

    `values` is the input that was validated. `prefix`, such as "recipe.", is prepended to the option's dotted name.
    """
    failure = error.errors()[0]
    cause = failure.get("ctx", {}).get("error")
    if isinstance(cause, FgfError):
        return cause

    value = values
    parent = {}
    keys = []
    for part in failure["loc"]:  # The location also names union members, which are not options.
        if isinstance(value, list) and isinstance(part, int):
            value = value[part]
        elif isinstance(value, dict) and (part in value or failure["type"] == "missing"):
            parent = value
            value = value.get(part)
            keys.append(str(part))
    option = prefix + ".".join(keys)
    if failure["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        group = option.rpartition(".")[0]
        sibling_options = [f"{group}.{key}".lstrip(".") for key in parent if key != keys[-1]]
        return FgfError(f"There is no option {option}.{format_suggestion(option, sibling_options) or ' See --help.'}")
    return FgfError(f"{option}={value} is not valid. {failure['msg']}.")
