"""The job of `fgf-evaluate`: select the models and the benchmarks, evaluate, and write every output."""

from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import Field, field_validator

from fgf.data.benchmark import Benchmark, BenchmarkSettings
from fgf.errors import FgfError
from fgf.evaluation.benchmarks import add_extra_benchmarks, open_primary_benchmarks
from fgf.evaluation.evaluator import run_evaluation
from fgf.evaluation.inputs import ModelInput, NetworkInput, ScoreFileInput
from fgf.evaluation.naming import resolve_models
from fgf.evaluation.output import REPORT_FILE, check_output_directory, write_output_files
from fgf.evaluation.results import REQUIRED_TABLES, Evaluation
from fgf.evaluation.settings import EvaluationSettings
from fgf.evaluation.spec import ComparisonSpec
from fgf.models.io.load import ModelFileSettings
from fgf.report.terminal import print_summary
from fgf.report.wandb import log_evaluation
from fgf.study.models import load_study_models
from fgf.study.stored_audits import load_training_audits
from fgf.study.stored_benchmarks import open_study_benchmarks
from fgf.study.workspace import StudyRecord, find_study
from fgf.utils.console import SYNTHETIC_DATA_NOTICE, log_message
from fgf.utils.settings import BenchmarkName, UserPath
from fgf.utils.system import retain_freed_memory
from fgf.utils.tracking import LoggerSettings, open_wandb_run

MAX_RETAINED_ALLOCATION_BYTES = 2**25  # Enough for a network's activations, but not for a large benchmark's scores.
MAX_TITLE_LENGTH = 100


class EvaluateJob(EvaluationSettings):
    """The options of evaluate.py. conf/evaluate/config.yaml documents them."""

    study: str | None
    factory: str | None
    models: list[ModelFileSettings] = Field(default_factory=list)
    before: ModelFileSettings | str | None
    after: ModelFileSettings | str | None
    control: ModelFileSettings | str | None
    benchmark: BenchmarkSettings
    benchmarks: dict[BenchmarkName, BenchmarkSettings]
    gate: bool
    out: UserPath | None
    report: bool
    faces: bool
    logger: LoggerSettings

    @field_validator("models", mode="before")
    @classmethod
    def _parse_model_paths(cls, models: object) -> list[object]:
        model_list = models if isinstance(models, list) else [models]
        return [{"path": model} if isinstance(model, str) else model for model in model_list]

    @field_validator("logger")
    @classmethod
    def _reject_lightning_loggers(cls, logger: LoggerSettings) -> LoggerSettings:
        for name in logger.components:
            raise FgfError(f"logger={name} would have no effect, because an evaluation logs only to W&B.")
        return logger

    @property
    def has_explicit_benchmark(self) -> bool:
        """Whether any option of `benchmark` differs from its default."""
        return self.benchmark != BenchmarkSettings()


class EvaluationPlan(NamedTuple):
    """What a job evaluates. `title` names the default output directory, the report and the W&B run."""

    title: str
    benchmarks: dict[str, Benchmark]
    inputs: list[ModelInput]
    specs: list[ComparisonSpec]
    study: StudyRecord | None = None  # If the benchmarks or the models are a study's.


def run_evaluation_job(job: EvaluateJob) -> Evaluation:
    """Evaluate, write the tables and the report, print the summary, and log to W&B."""
    retain_freed_memory(max_bytes=MAX_RETAINED_ALLOCATION_BYTES)
    plan = _create_plan(job)
    if plan.study and not job.label_decisions:
        job = job.model_copy(update={"label_decisions": plan.study.data.label_decisions})
    output_directory = job.out or job.workspace / "evaluations" / plan.title
    _validate_output_directory(job, output_directory)
    report_path = output_directory / REPORT_FILE if job.report else None

    config = _serialize_config(job)
    run_options: dict[str, Any] = {
        "name": f"evaluate-{plan.title}",
        "group": plan.title,
        "job_type": "evaluate",
        "config": config,
    }
    is_synthetic = any(benchmark.synthetic for benchmark in plan.benchmarks.values())
    with open_wandb_run(job.logger, job.workspace, is_synthetic, None, **run_options) as wandb_run:
        evaluation = run_evaluation(plan.benchmarks, plan.inputs, plan.specs, job)
        if plan.study:
            evaluation = replace(evaluation, training_audits=load_training_audits(job.workspace, plan.study.name))
        files = evaluation.serialize_files()
        if job.report:
            from fgf.report.html import render_report  # It imports matplotlib, which is slow.

            files |= render_report(evaluation, plan.title, config, show_faces=job.faces)
        write_output_files(output_directory, files)
        print_summary(evaluation, f"Report: {report_path}" if report_path else f"Tables: {output_directory}")
        if wandb_run:
            log_evaluation(wandb_run, evaluation, report_path, upload_faces=job.logger.faces)
    return evaluation


def _create_plan(job: EvaluateJob) -> EvaluationPlan:
    """Take the models and the benchmarks from the options, and whichever those do not give from a study."""
    sources_by_role = {"before": job.before, "after": job.after, "control": job.control}
    if not job.models and not any(sources_by_role.values()):
        return _create_study_plan(job, [], [])

    inputs, specs = resolve_models(job.models, sources_by_role)
    if job.factory:
        raise FgfError(
            f"factory={job.factory} is for a study's models. For a file, write '{{path:FILE,factory:MODULE.CLASS}}'."
        )
    if job.study and job.has_explicit_benchmark:
        raise FgfError(
            f"study= would have no effect, because the models and the benchmark are both named. "
            f"Remove study={job.study}."
        )
    needs_images = any(isinstance(model_input, NetworkInput) for model_input in inputs)
    has_benchmark = job.has_explicit_benchmark or bool(job.benchmarks) or not needs_images
    if job.study or not has_benchmark:
        if not (job.workspace / "studies").is_dir():
            raise FgfError(f"Which benchmark? {job.workspace} has no study to take it from. Add benchmark.root=DIR.")
        return _create_study_plan(job, inputs, specs)

    benchmarks = {}
    if job.has_explicit_benchmark or not job.benchmarks:
        benchmarks = open_primary_benchmarks(job.benchmark, inputs, job.workspace)
    benchmarks = add_extra_benchmarks(benchmarks, job.benchmarks, inputs, job.workspace)
    return EvaluationPlan("-".join(benchmarks)[:MAX_TITLE_LENGTH], benchmarks, inputs, specs)


def _create_study_plan(job: EvaluateJob, inputs: list[ModelInput], specs: list[ComparisonSpec]) -> EvaluationPlan:
    """Use the study's models if `inputs` is empty, and its benchmarks unless the job has its own."""
    has_explicit_models = bool(inputs)
    study = find_study(job.workspace, job.study)
    if study.data.is_generated and not job.has_explicit_benchmark:
        log_message(SYNTHETIC_DATA_NOTICE)
    description = "the study" if job.study else "the latest study,"
    if has_explicit_models:
        description = f"the benchmark of {description}"
    log_message(f"Using {description} {study.name}. study=NAME picks another.")

    if not has_explicit_models:
        inputs, specs = load_study_models(study, job.workspace, job.factory)
    if job.has_explicit_benchmark or any(isinstance(model_input, ScoreFileInput) for model_input in inputs):
        benchmarks = open_primary_benchmarks(job.benchmark, inputs, job.workspace)
    else:
        benchmarks = open_study_benchmarks(study, job.workspace)
    if not benchmarks and not job.benchmarks:
        raise FgfError(f"{study.name} has no labelled faces to test on. Add benchmark.root=DIR.")
    title = study.name
    if has_explicit_models or job.has_explicit_benchmark:
        title += f"-{Path(next(iter(benchmarks or job.benchmarks))).name}"
    benchmarks = add_extra_benchmarks(benchmarks, job.benchmarks, inputs, job.workspace)
    return EvaluationPlan(title, benchmarks, inputs, specs, study)


def _validate_output_directory(job: EvaluateJob, output_directory: Path) -> None:
    """Fail before the evaluation if a file that it always writes would replace one of the user's."""
    for option, file_name in {"decisions": "overlap.csv", "label_decisions": "label_issues.csv"}.items():
        file = getattr(job, option)
        if file and file.resolve() == (output_directory / file_name).resolve():
            raise FgfError(f"{option}={file} is about to be rewritten. Copy it elsewhere, and give the copy.")
    file_names = [f"{name}.csv" for name in REQUIRED_TABLES]
    if job.report:
        file_names.append(REPORT_FILE)
    check_output_directory(output_directory, file_names)


def _serialize_config(job: EvaluateJob) -> dict[str, Any]:
    """Return the options for the report and W&B, without the inline lists of `overlap`, which are personal names."""
    inline_names = {name: {"names"} for name, source in job.overlap.items() if isinstance(source.names, list)}
    return job.model_dump(mode="json", exclude={"overlap": inline_names})
