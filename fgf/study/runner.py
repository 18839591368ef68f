"""Run a job: produce the stages that the workspace lacks, and record them in the study. fit.py trains one stage."""

import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import mean

from fgf.data import splits
from fgf.data.alignment.localization import list_detection_problems
from fgf.errors import FgfError
from fgf.inference.export import export
from fgf.models.face_model import FaceModel
from fgf.report.terminal import print_verdict
from fgf.study.fit import train_stage
from fgf.study.initialization import PretrainedInit
from fgf.study.job import TrainJob
from fgf.study.label_audit import audit_training_sets
from fgf.study.search import StrategySearch
from fgf.study.simulation import write_sample_picture
from fgf.study.stages import MIN_VALIDATION_IDENTITIES, Stage
from fgf.study.study import Study
from fgf.study.validation import ErrorRatios, Validator, compute_objective
from fgf.study.verdict import evaluate_finetune
from fgf.study.workspace import (
    SEARCH_FILE,
    STAGE_FILE,
    StageRecord,
    StudyRecord,
    add_to_study,
    is_finished,
    lock_stage_directory,
    save_stage,
)
from fgf.training.distributed import SINGLE_PROCESS, DistributedContext, join_process_group, launch_processes
from fgf.utils.console import log_message
from fgf.utils.filesystem import write_text
from fgf.utils.system import flush_denormals, is_cluster_launch, retain_freed_memory, select_device
from fgf.utils.tracking import CURVES_FILE, METRICS_FILE, OCCLUSION_SAMPLES_FILE


@flush_denormals()
def run_job(job: TrainJob) -> float | None:
    """Run a job of train.py, on as many processes as it asks for. Return its objective, if it has one."""
    retain_freed_memory()
    context = join_process_group(job.trainer.accelerator)
    device = context.select_device(job.trainer.accelerator)
    with open_stage_root(job, context) as stage_root:
        study = Study.open(job, stage_root)
        stages = _plan_stages(study, context)
        has_work = not all(is_finished(study.get_directory(stage)) for stage in stages)
        if has_work and job.trainer.devices > 1 and not is_cluster_launch():
            launch_processes(_run_rank, job.trainer.devices, device, job, stage_root)
        else:
            run_stages(study, context)
        if job.only_shared or not context.is_global_zero:
            return 0.0 if job.objective else None
        if job.objective:
            return _compute_job_objective(study)
        _export_and_report(study, study.create_requested_stage())
        return None


def run_stages(study: Study, context: DistributedContext = SINGLE_PROCESS, is_recorded: bool = True) -> None:
    """Produce the requested stage and those that it needs. With `is_recorded`, add them to the study's record."""
    job = study.job
    is_recorded = is_recorded and context.is_global_zero and not job.objective and not job.trainer.is_shortened
    if context.is_global_zero:
        _report_image_problems(study)
    stages = _plan_stages(study, context)
    # The request is recorded first, so that no gate takes an earlier fine-tune for one that failed.
    if is_recorded:
        _record_stages(study, stages)
    for stage in stages:
        if not run_stage_if_missing(study, stage, context):
            return
        if isinstance(stage, Stage) and context.is_global_zero and not job.objective and not job.trainer.is_shortened:
            audit_training_sets(study, stage)


def run_stage_if_missing(study: Study, stage: Stage | PretrainedInit, context: DistributedContext) -> bool:
    """Produce `stage` unless it is finished. Return False if another job has it, and this job does not wait.

    Rank 0 alone locks and decides, so that no rank skips a stage that another trains.
    """
    directory = study.get_directory(stage)
    needs_lock = context.is_global_zero and not is_finished(directory)
    lock = lock_stage_directory(directory, wait=not study.job.only_shared) if needs_lock else nullcontext(True)
    with lock as has_lock:
        rank_states = context.gather((stage.key, has_lock, is_finished(directory)))
        keys = sorted({key for key, _, _ in rank_states})
        if len(keys) > 1:
            raise FgfError(f"The ranks are on different stages, {keys}. Give each the same command and data.")
        _, has_lock, was_finished = rank_states[0]
        if was_finished:
            log_message(f"Already finished: {directory}")
        elif has_lock:
            _produce_stage(study, stage, context)
    context.wait_for_all()  # The next stage reads what rank 0 has just written.
    return has_lock


@contextmanager
def open_stage_root(job: TrainJob, context: DistributedContext = SINGLE_PROCESS) -> Iterator[Path]:
    """Yield the parent of the job's stage directories. That of a debug run is deleted afterwards."""
    if not job.trainer.is_shortened:
        yield job.workspace
        return
    job.workspace.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".debug-", dir=job.workspace) as directory:
        yield Path(context.gather(directory)[0])
        context.wait_for_all()
    log_message("This was a shortened debug run, so none of its stages is stored.")


def _export_and_report(study: Study, stage: Stage) -> None:
    """Export the stage's model if the job asks for that, and end with a fine-tune's verdict."""
    job = study.job
    has_verdict = job.verdict and stage.name == "finetune" and not job.trainer.is_shortened
    verdict = evaluate_finetune(study, stage) if has_verdict and study.data.benchmarks else None
    if job.export:
        far = verdict.deployment.far if verdict and verdict.deployment else None
        export(study.load_result(stage), job.export, workspace=job.workspace, far=far)
    if verdict:
        print_verdict(verdict)
    elif has_verdict:
        log_message("There is no verdict without labelled faces. Test the model with benchmarks.real.root=DIR.")


def _produce_stage(study: Study, stage: Stage | PretrainedInit, context: DistributedContext) -> None:
    if isinstance(stage, PretrainedInit):
        if context.is_global_zero:
            save_stage(study.get_directory(stage), stage.record, stage.model, seconds=0.0)
    elif stage.unrevised_stage:
        if context.is_global_zero:
            _revise_stage(study, stage, stage.unrevised_stage)
    elif stage.search_budget:
        _search_stage(study, stage, context)
    else:
        train_stage(study, stage, context)
    if isinstance(stage, Stage) and stage.recipe.augment.simulation and context.is_global_zero:
        file = study.get_directory(stage) / OCCLUSION_SAMPLES_FILE
        simulation = stage.recipe.augment.simulation
        write_sample_picture(file, stage.faces, simulation, study.init.preprocessing, study.job.workspace)


def _revise_stage(study: Study, stage: Stage, unrevised_stage: Stage) -> None:
    assert stage.parent
    model = study.load_model(unrevised_stage)
    before = study.load_model(stage.parent)
    for strategy in stage.strategies.values():
        strategy.revise(model, before)
    seconds = StageRecord.read(study.get_directory(unrevised_stage) / STAGE_FILE).seconds
    save_stage(study.get_directory(stage), stage.record, model, seconds)


def _search_stage(study: Study, stage: Stage, context: DistributedContext) -> None:
    def get_model(required_stage: Stage | PretrainedInit) -> FaceModel:
        if required_stage is not stage.parent and required_stage is not stage.origin:
            run_stage_if_missing(study, required_stage, context)
        return study.load_model(required_stage)

    start_time = time.monotonic()
    device = context.select_device(study.job.trainer.accelerator)
    result = StrategySearch(stage, get_model, study.job.workspace, device, context).run()
    if not context.is_global_zero:
        return
    directory = study.get_directory(stage)
    write_text(directory / SEARCH_FILE, result.table.to_csv(index=False, lineterminator="\n"))
    if result.trained_stage:
        for name in (CURVES_FILE, METRICS_FILE):
            log_file = study.get_directory(result.trained_stage) / name
            if log_file.exists():
                shutil.copy(log_file, directory)
    save_stage(directory, stage.record, result.model, time.monotonic() - start_time)


@flush_denormals()
def _run_rank(job: TrainJob, stage_root: Path) -> None:
    retain_freed_memory()
    run_stages(Study.open(job, stage_root), join_process_group(job.trainer.accelerator))


def _plan_stages(study: Study, context: DistributedContext) -> list[Stage | PretrainedInit]:
    """Return the stages to produce, in order, after checking that each can be."""
    job = study.job
    stages = study.create_requested_stage().resolve_dependencies()
    process_count = context.world_size if context.environment else job.trainer.devices
    for stage in stages:
        if isinstance(stage, Stage):
            stage.check_requirements()
            if stage.recipe.batch_size % process_count:
                raise FgfError(
                    f"A batch of {stage.recipe.batch_size} cannot be shared evenly by {process_count} devices. "
                    "Change recipe.batch_size."
                )
    if job.trainer.devices > process_count:
        raise FgfError(f"trainer.devices={job.trainer.devices}, but the launcher started {process_count} processes.")
    return stages[:1] if job.only_shared and job.stage.name == "finetune" else stages


def _record_stages(study: Study, stages: list[Stage | PretrainedInit]) -> None:
    job = study.job
    compared_keys = [stage.key for stage in stages if stage.record.stage in ("finetune", "joint")]
    benchmarks = study.data.benchmarks.values()
    record = StudyRecord(
        format=2,
        name=study.name,
        data=job.data,
        benchmark=job.benchmark,
        benchmarks=job.benchmarks,
        stages=[stage.key for stage in stages],
        partners=dict.fromkeys(compared_keys, study.baseline_keys),
        held_out=study.data.holdout_records,
        simulated_benchmark=next((one.faces.source.name for one in benchmarks if one.is_simulated), None),
    )
    add_to_study(job.workspace, record)
    split_file = job.workspace / "studies" / f"{study.name}.split.csv"
    if study.data.task_split and not split_file.exists():
        study.data.task_split.write(split_file)
        log_message(f"The split into tasks is in {split_file}. data.task_split=FILE repeats it.")


def _compute_job_objective(study: Study) -> float:
    job = study.job
    stage = study.create_finetune_stage()
    assert stage.origin
    before = study.load_model(stage.origin)
    after = study.load_model(stage)
    device = select_device(job.trainer.accelerator)
    validation_sets = [splits.split_validation(task.faces)[1] for task in study.data.new_tasks]
    gain = mean(Validator(faces, before, job.workspace, device).compute_gain(after) for faces in validation_sets)
    general = study.data.validation
    ratios = ErrorRatios()
    if general is not None and len(general.ids) >= MIN_VALIDATION_IDENTITIES:
        ratios = Validator(general, before, job.workspace, device).compute_error_ratios(after)
    objective = compute_objective(gain, ratios, job.budget)
    log_message(
        f"Objective: {objective:.4f}. On validation people, {100 * gain:+.1f} points on the new faces; {ratios}."
    )
    return objective


def _report_image_problems(study: Study) -> None:
    """List the training images that duplicate a benchmark's, and those in which detection was uncertain."""
    tasks = study.data.tasks.values()
    directory = study.job.workspace / "studies"
    duplicates = [report for task in tasks for report in task.duplicate_reports]
    if duplicates:
        file = directory / f"{study.name}.repeats.txt"
        write_text(file, "".join(f"{line}\n" for line in duplicates))
        outcome = "stay in training" if study.job.data.keep_repeats else "are left out of training"
        log_message(f"{len(duplicates):,} training photographs are also in the benchmark, and {outcome}. See {file}")
    problems = [
        f"{task.training_set.set}: {path}: {problem}"
        for task in tasks
        for path, problem in list_detection_problems(task.faces)
    ]
    if problems:
        file = directory / f"{study.name}.detections.txt"
        write_text(file, "".join(f"{line}\n" for line in problems))
        log_message(f"{len(problems):,} training images have no face, several or a rotated one. See {file}")
