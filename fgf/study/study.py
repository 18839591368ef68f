"""A study: the stages that share data, backbone and loss."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations, takewhile
from pathlib import Path
from typing import Self

from fgf.data.alignment import localization
from fgf.data.alignment.localization import detect_missing_faces
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.inference.export import check_exportable
from fgf.inference.preprocessing_check import check_preprocessing
from fgf.models.card import TrainingSet
from fgf.models.face_model import FaceModel
from fgf.models.factory import create_model
from fgf.models.io.load import ModelFileSettings
from fgf.models.trainability import check_trainable
from fgf.overlap.split_membership import reject_ambiguous_numbers
from fgf.study.components import collect_key_options
from fgf.study.data_sources import DATA_SOURCES
from fgf.study.initialization import PretrainedInit, RandomInit
from fgf.study.job import TrainJob
from fgf.study.pseudo_labels import assign_pseudo_labels
from fgf.study.search import create_fallback_strategies
from fgf.study.simulation import create_simulated_benchmarks
from fgf.study.stage_names import INIT
from fgf.study.stages import MIN_VALIDATION_IDENTITIES, Stage
from fgf.study.tasks import StudyData, Task, merge_tasks, open_study_data
from fgf.study.validation import create_trial_stage
from fgf.study.workspace import MODEL_FILE, BaselineStageKeys
from fgf.training.provenance import describe_training_set
from fgf.utils.console import log_message
from fgf.utils.filesystem import compute_digest
from fgf.utils.system import select_device


@dataclass(frozen=True)
class Study:
    """A job with its data and initial network open. It defines the stages, and runner.py runs them."""

    job: TrainJob
    data: StudyData
    init: PretrainedInit | RandomInit
    stage_root: Path  # The parent of the stage directories: the workspace, or a temporary directory in a debug run.

    @classmethod
    def open(
        cls,
        job: TrainJob,
        stage_root: Path,
        model: FaceModel | None = None,
        open_sets: dict[str, FaceSet] | None = None,
    ) -> Self:
        """Open the job's model and data, unless they are given as `model` and `open_sets`."""
        # The model comes first, so that an error in it does not wait for the data.
        if model is None and job.init:
            model = job.init.load_model()
        if model is None and (job.model.name or job.model.pretrained):
            created_model = create_model(job.model)
            # With no old set to pretrain on, pretrained weights take the place of that stage, as with init=.
            model = created_model if job.starts_from_timm_weights else None
        if model is not None and job.stage.name != "scratch":
            check_trainable(model)
        if job.export:
            _check_export_path(job.export, job.init, model)
        source = DATA_SOURCES[job.data.name](job.data, job.benchmark, job.benchmarks, job.workspace, open_sets or {})
        # Of a model with no lineage, only an old set that the user supplied is evidence.
        has_unknown_lineage = model is not None and model.card.lineage is None
        saw_old_set = has_unknown_lineage and source.has_user_data and bool(job.data.old.root)
        device = select_device(job.trainer.accelerator)
        label_faces = partial(assign_pseudo_labels, model=model, workspace=job.workspace, device=device)  # type: ignore[arg-type]
        data = open_study_data(source, saw_old_set, label_faces)

        init: PretrainedInit | RandomInit = RandomInit(job.model)
        if model is not None:
            if has_unknown_lineage:
                _assume_lineage(model, data.tasks["old"] if saw_old_set else None)
            init = PretrainedInit(model, _get_init_name(job)).select_variant(stage_root)
            # General faces show a wrong colour order best.
            benchmark = data.benchmarks.get("general") or next(iter(data.benchmarks.values()), None)
            if benchmark:
                check_preprocessing(model, init.name, benchmark.faces, job.workspace, device)
        tasks = {
            role: replace(task, faces=detect_missing_faces(task.faces, init.preprocessing.aligned, job.workspace))
            for role, task in data.tasks.items()
        }
        if job.is_default_search and (data.validation is None or len(data.validation.ids) < MIN_VALIDATION_IDENTITIES):
            strategies = create_fallback_strategies(all(task.is_from_reference for task in data.new_tasks))
            names = ",".join(strategies)
            log_message(f"The general set has too few labelled subjects for auto, so strategy=[{names}] is used.")
            job = job.model_copy(update={"strategy": strategies, "uses_search": False})
        _report_shared_subjects(data)
        benchmarks = data.benchmarks | create_simulated_benchmarks(job, data, init.preprocessing)
        return cls(job, replace(data, tasks=tasks, benchmarks=benchmarks), init, stage_root)

    @cached_property
    def name(self) -> str:
        """The name of its record in the workspace."""
        job = self.job
        fingerprints = {role: task.training_set.fingerprint for role, task in self.data.tasks.items()}
        uses_detector = any(task.uses_detector for task in self.data.tasks.values())
        versions = [localization.VERSION] if uses_detector else []
        sequence_names = job.data.sequence_names
        digest = compute_digest(fingerprints, self.init.network_id, job.loss.model_dump(), *versions, *sequence_names)
        return "-".join([job.data.name, self.init.name, job.loss.name, digest[:6]]).replace(":", "_")

    @property
    def pretrained(self) -> PretrainedInit | None:
        """The model of `init=`, if there is one."""
        return self.init if isinstance(self.init, PretrainedInit) else None

    @cached_property
    def baseline_keys(self) -> BaselineStageKeys:
        """The stages with which a fine-tune or a joint stage of this job is compared."""
        before = self.pretrained or (self.create_pretrain_stage() if "old" in self.data.tasks else None)
        return BaselineStageKeys(before=before.key if before else None, control=self.create_scratch_stage().key)

    def get_directory(self, stage: Stage | PretrainedInit) -> Path:
        """Return the directory of `stage`."""
        return self.stage_root / stage.key

    def load_model(self, stage: Stage | PretrainedInit) -> FaceModel:
        """Load the model of a finished stage."""
        return self.init.load_stage_model(self.get_directory(stage))

    def load_result(self, stage: Stage) -> FaceModel:
        """Load a finished stage's model for the user, with the study's benchmarks."""
        model = self.load_model(stage)
        model.benchmarks = self.data.benchmarks
        if (
            stage.search_budget
            and stage.origin
            and model.compute_digest() == self.load_model(stage.origin).compute_digest()
        ):
            model.notes += ("It is the original model, because auto found nothing better within its budget.",)
        return model

    def create_requested_stage(self) -> Stage:
        """Return the stage that `stage=` selects."""
        factories = {
            "pretrain": self.create_pretrain_stage,
            "scratch": self.create_scratch_stage,
            "finetune": self.create_finetune_stage,
            "joint": self.create_joint_stage,
        }
        return factories[self.job.stage.name]()

    def create_pretrain_stage(self) -> Stage:
        """Return the stage that trains random weights on the old set."""
        if self.pretrained:
            raise FgfError("init= takes the place of stage=pretrain. Use stage=finetune.")
        old_task = self._require_old_task("The pretrain stage", ", or start from a model with init=FILE")
        return self._create_stage("pretrain", [old_task])

    def create_scratch_stage(self) -> Stage:
        """Return the control, which trains random weights on the new sets."""
        return self._create_stage("scratch", self.data.new_tasks)

    def create_joint_stage(self) -> Stage:
        """Return the upper bound, which trains on all sets at once."""
        data = self.job.data
        needs_old_task = "old" in self.data.tasks or not (data.sequence_names and self.pretrained)
        old_tasks = [self._require_old_task("The joint stage")] if needs_old_task else []
        stage = self._create_stage("joint", [*old_tasks, *self.data.new_tasks])
        if data.same_numbers is None:
            reject_ambiguous_numbers({task.role: task.faces for task in stage.tasks})
        return replace(stage, parent=self.pretrained, same_numbers=bool(data.same_numbers))

    def create_finetune_stage(self) -> Stage:
        """Return the fine-tune, or in a sequence the last one, whose parents are the earlier ones."""
        job = self.job
        stage = replace(
            self._create_stage("finetune", []),
            strategies=job.strategy,
            in_sequence=bool(job.data.sequence_names),
            search_budget=job.budget if job.uses_search else None,
            validation=self.data.validation if job.uses_search else None,
        )
        for name, strategy in job.strategy.items():
            if strategy.needs_old_images and not job.data.task_count:
                stage = replace(stage, rehearsed_task=self._require_old_task(f"strategy={name}"))
        if job.uses_search or any(strategy.needs_reference for strategy in job.strategy.values()):
            stage = replace(stage, reference=self.data.reference)
            if self.data.reference is None and "old" in self.data.tasks:
                stage = replace(stage, reference=self.data.tasks["old"].faces, reference_is_old=True)

        parent = self.pretrained or self.create_pretrain_stage()
        for task in self.data.new_tasks:
            task_stage = replace(stage, tasks=[task], parent=parent)
            if job.data.task_count:
                task_stage = self._add_earlier_tasks(task_stage)
            if task.is_from_reference:
                assert job.simulation_recipe and job.simulation_loss
                task_stage = replace(task_stage, recipe=job.simulation_recipe, loss=job.simulation_loss)
            task_recipe = task_stage.recipe.add_occlusions(job.data.new_sets[task.role].simulate)
            task_stage = replace(task_stage, recipe=task_recipe)
            if job.objective:
                task_stage, _ = create_trial_stage(task_stage)
            parent = task_stage
        return task_stage

    def _add_earlier_tasks(self, stage: Stage) -> Stage:
        """Give a strategy that needs old images those of all earlier tasks. It is left out if there is none yet."""
        strategies = {name: strategy for name, strategy in stage.strategies.items() if not strategy.needs_old_images}
        earlier_tasks = list(takewhile(lambda task: task is not stage.tasks[0], self.data.tasks.values()))
        if earlier_tasks and len(strategies) < len(stage.strategies):
            return replace(stage, rehearsed_task=merge_tasks(earlier_tasks))
        return replace(stage, strategies=strategies)

    def _create_stage(self, name: str, tasks: list[Task]) -> Stage:
        job = self.job
        options = collect_key_options(job, self.data.benchmarks)
        return Stage(name, self.init, tasks, getattr(job, name), job.loss, job.seed, options)

    def _require_old_task(self, requester: str, alternative: str = "") -> Task:
        if "old" not in self.data.tasks:
            raise FgfError(f"{requester} needs the old people's images. Add data.old.root=DIR{alternative}.")
        return self.data.tasks["old"]


def _check_export_path(file: Path, init: ModelFileSettings | None, model: FaceModel | None) -> None:
    check_exportable(model, file)
    source = Path(init.path).expanduser().resolve() if init else None
    if source and file.resolve() in (source, source / MODEL_FILE):
        raise FgfError(f"export={file} would replace the model that training starts from. Choose another name.")


def _assume_lineage(model: FaceModel, old_task: Task | None) -> None:
    """Record that `model` saw the complete dataset of `old_task`, or else an unknown set."""
    training_set = TrainingSet(set="old")
    if old_task:
        training_set = describe_training_set(old_task.full_dataset, old_task.training_set.set)
        training_set = training_set.model_copy(update={"stage": INIT})
    model.card = model.card.model_copy(update={"lineage": [training_set]})


def _report_shared_subjects(data: StudyData) -> None:
    """Say where a set of a sequence repeats another's subjects, whose results then measure no transfer."""
    for earlier, later in combinations(data.new_tasks, 2):
        benchmark = data.benchmarks.get(later.role)
        if benchmark is None:
            continue
        shared_count = len(benchmark.members[str(earlier.training_set.fingerprint)])
        if shared_count:
            log_message(
                f"{shared_count:,} of the {len(benchmark.subjects):,} test subjects of {later.role} are also trained "
                f"on in {earlier.role}. They count as trained on, and not as evidence of transfer to new subjects."
            )


def _get_init_name(job: TrainJob) -> str:
    name = (job.init.name or Path(job.init.path).stem) if job.init else Path(job.model.name or INIT).name
    return INIT if name == "model" else name
