"""The workspace: a directory for each stage, and a record for each study."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal, Self

from filelock import FileLock, Timeout
from pydantic import Field, JsonValue, ValidationError

from fgf.data.benchmark import BenchmarkSettings
from fgf.errors import FgfError, format_suggestion, format_truncated_list
from fgf.models.face_model import FaceModel
from fgf.models.io.model_file import save_model
from fgf.study.holdout import HoldoutRecord
from fgf.study.settings import DataSettings
from fgf.utils.console import log_message
from fgf.utils.filesystem import write_text
from fgf.utils.settings import Settings

MODEL_FILE = "model.safetensors"
STAGE_FILE = "stage.json"
SEARCH_FILE = "search.csv"
CHECKPOINT_FILE = "checkpoint.pt"
SEQUENCE_SET_KEY = "set"  # In the settings of a sequence's stage, it names the set that the stage learnt.


class Record(Settings):
    """A JSON file in the workspace. Its field names are part of the stored format."""

    @classmethod
    def read(cls, file: Path) -> Self:
        """Read and validate `file`."""
        try:
            return cls.model_validate_json(file.read_bytes())
        except ValidationError as error:
            raise FgfError(f"{file} is damaged, or from a newer fgf: {error.errors()[0]['msg']}.") from error

    def write(self, file: Path) -> None:
        """Write `file` atomically."""
        write_text(file, self.model_dump_json(indent=2) + "\n")


class StageRecord(Record):
    """The content of stage.json."""

    format: Literal[1] = 1
    stage: str
    strategies: list[str]
    seed: int
    settings: dict[str, JsonValue]  # What distinguishes it from the study's other stages of its type.
    parent: str | None  # The key of the stage that it started from.
    old_images: bool
    seconds: float = 0


class BaselineStageKeys(Settings):
    """The keys of the stages with which a stage is compared. They may never have been trained."""

    before: str | None
    control: str | None


class StudyRecord(Record):
    """The content of studies/NAME.json."""

    format: Literal[1, 2]
    name: str
    data: DataSettings
    benchmark: BenchmarkSettings
    benchmarks: dict[str, BenchmarkSettings] = Field(default_factory=dict)
    stages: list[str]  # Their keys, in the order in which they were last requested.
    partners: dict[str, BaselineStageKeys] = Field(default_factory=dict)  # By stage key.
    held_out: dict[str, HoldoutRecord] = Field(default_factory=dict)  # By benchmark name.
    simulated_benchmark: str | None = Field(default=None, exclude_if=lambda name: name is None)  # In studies/.
    # Format 1 has these in place of `held_out`.
    held_out_digest: str | None = Field(default=None, exclude=True)
    has_init: bool = Field(default=False, exclude=True)


def is_finished(directory: Path) -> bool:
    """Return whether the stage in `directory` has its model."""
    return (directory / MODEL_FILE).exists()


def save_stage(directory: Path, record: StageRecord, model: FaceModel, seconds: float) -> None:
    """Store a finished stage that took `seconds`, and delete its checkpoint."""
    record.model_copy(update={"seconds": seconds}).write(directory / STAGE_FILE)
    save_model(model, directory / MODEL_FILE)  # After the record, because it marks the stage as finished.
    (directory / CHECKPOINT_FILE).unlink(missing_ok=True)
    log_message(f"Saved {directory / MODEL_FILE}")


@contextmanager
def lock_stage_directory(directory: Path, wait: bool = True) -> Iterator[bool]:
    """Yield whether this process holds the stage's lock. The lock ends with its process, so it cannot go stale."""
    directory.mkdir(parents=True, exist_ok=True)
    lock = FileLock(directory / ".lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log_message(f"Another job is training {directory.name}{'; waiting for it' if wait else ''}.")
        if wait:
            lock.acquire()
    try:
        if lock.is_locked:
            for partial_file in directory.glob(".partial-*"):
                partial_file.unlink()
        yield lock.is_locked
    finally:
        lock.release()


def add_to_study(workspace: Path, study: StudyRecord) -> None:
    """Write `study`, with the stages of any earlier record of it before its own."""
    file = workspace / "studies" / f"{study.name}.json"
    file.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(file.parent / ".lock"):
        earlier = StudyRecord.read(file) if file.exists() else study
        stages = [key for key in earlier.stages if key not in study.stages] + study.stages
        study.model_copy(update={"stages": stages, "partners": earlier.partners | study.partners}).write(file)


def find_study(workspace: Path, name: str | None) -> StudyRecord:
    """Return the newest study, or the newest whose name starts with `name`."""
    files = sorted((workspace / "studies").glob("[!.]*.json"), key=lambda file: -file.stat().st_mtime_ns)
    if not files:
        raise FgfError(f"{workspace} has no study yet. Run train.py first, or name files with 'models=[FILE]'.")
    for file in files:
        if file.stem.startswith(name or ""):
            return StudyRecord.read(file)
    names = [file.stem for file in files]
    suggestion = format_suggestion(name or "", names)
    raise FgfError(f"{workspace} has no study {name!r}.{suggestion} It has {format_truncated_list(names, 8)}.")


def list_finished_stages(study: StudyRecord, workspace: Path) -> list[str]:
    """Return the keys of the study's finished stages, newest first."""
    return [stage_key for stage_key in reversed(study.stages) if is_finished(workspace / stage_key)]


def is_search_key(stage_key: str) -> bool:
    """Return whether `stage_key` is that of a fine-tune with strategy=auto."""
    return stage_key.startswith("finetune-") and "-auto-" in stage_key
