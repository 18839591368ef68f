"""Report a program's errors in a few lines, with no traceback."""

import errno
import re
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from fgf.errors import FgfError, format_suggestion
from fgf.utils.filesystem import CONFIG_DIRECTORY

GATE_EXIT_CODE = 1
ERROR_EXIT_CODE = 2


class RegressionGateError(Exception):
    """With gate=true, the model did not pass."""


class SweepJobError(Exception):
    """One job of a sweep failed. Hydra runs the other jobs, and then raises this."""


@contextmanager
def report_errors(program: str, continues_sweep: bool = False) -> Iterator[None]:
    """Print a user's error and exit. With `continues_sweep`, raise instead, so that Hydra runs the other jobs."""
    try:
        yield
    except (FgfError, OSError, HydraException, OmegaConfBaseException) as error:
        message = _format_error(error, program)
        print(f"Error: {message}", file=sys.stderr)
        if continues_sweep:
            raise SweepJobError(message) from None
        sys.exit(ERROR_EXIT_CODE)
    except SweepJobError as error:
        print(f"Error: a job of the sweep failed. {error}", file=sys.stderr)
        sys.exit(ERROR_EXIT_CODE)
    except RuntimeError as error:
        if not type(error).__module__.startswith("submitit"):  # By name, because it may not be installed.
            raise
        print(f"Error: SLURM did not run a job to its end.\n{str(error).strip()}", file=sys.stderr)
        sys.exit(ERROR_EXIT_CODE)
    except RegressionGateError as error:
        if continues_sweep:
            raise
        print(error, file=sys.stderr)
        sys.exit(GATE_EXIT_CODE)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def _format_error(error: Exception, program: str) -> str:
    text = str(error).strip()
    if isinstance(error, OverrideParseException):
        override = error.override.lstrip("+")
        key, _, value = override.partition("=")
        return (
            f"Cannot parse {override}\nOptions are key=value. A value with ~, accents, brackets or = "
            f"needs two pairs of quotes: \"{key}='{value or 'VALUE'}'\""
        )
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} is needed. Add {error.full_key}=VALUE."
    if isinstance(error, MissingConfigException) and error.options:
        group, _, choice = (error.missing_cfg_file or "").rpartition("/")
        choices = ", ".join(error.options)
        return f"There is no {group}={choice}.{format_suggestion(choice, error.options)} The choices are {choices}."
    if match := re.match(r"Could not override '([\w./]+)'", text):
        return _format_unknown_option(match[1], program)
    if match := re.match(r"Ambiguous value for argument '\+*(.*)'", text):
        return f"{match[1]} has several values. Add -m to run a job for each, or write a list as key=[a,b]."
    if isinstance(error, HydraException | OmegaConfBaseException):
        return text.partition("\n")[0].rpartition("interpolation: ")[2]
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"The disk is full, or a quota is used up ({text}). Free some space, and repeat the command."
    return text


def _format_unknown_option(key: str, program: str) -> str:
    if key == "overlap":
        return "Write +overlap=NAME, with a plus."
    known_keys = {*map(str, OmegaConf.load(CONFIG_DIRECTORY / program / "config.yaml")), "experiment"}
    known_keys |= {group.name for group in CONFIG_DIRECTORY.iterdir()}
    return f"There is no option {key}.{format_suggestion(key, known_keys - {key}) or ' See --help.'}"
