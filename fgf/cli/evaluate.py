"""The command `fgf-evaluate`."""

import sys

from fgf.cli.errors import RegressionGateError
from fgf.cli.program import run_program
from fgf.utils.config import Config
from fgf.utils.system import suspend_garbage_collection


def main(arguments: list[str] | None = None) -> None:
    """Run the command with Hydra's command-line `arguments`, which default to the process's."""
    run_program("evaluate", evaluate, sys.argv[1:] if arguments is None else arguments)


def evaluate(config: Config) -> None:
    """Run the evaluation that `config` describes. With gate=true, raise RegressionGateError unless it passes."""
    with suspend_garbage_collection():
        from fgf.cli.evaluation_job import EvaluateJob, run_evaluation_job
        from fgf.utils.settings import validate_config

    job = validate_config(EvaluateJob, config)
    evaluation = run_evaluation_job(job)
    if job.gate and not evaluation.passed:
        has_fine_tune = any(verdict.spec.representative_seed.is_fine_tune for verdict in evaluation.verdicts[:1])
        cause = "" if has_fine_tune else " It needs a model from before and one from after."
        raise RegressionGateError(f"The gate is closed: the outcome is {evaluation.outcome}.{cause}")
