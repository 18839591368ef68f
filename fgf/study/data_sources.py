"""One class for each `data=` choice: where its datasets are, and how they are split."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from fgf.data import splits
from fgf.data.benchmark import Benchmark, BenchmarkSettings, expand_suites, find_suite_members, open_benchmark
from fgf.data.demo.write import write_demo, write_sketches
from fgf.data.face_set import FaceSet
from fgf.data.label_decisions import LabelDecisions
from fgf.data.labels import has_pseudo_labels, open_unlabeled_images, open_with_label_table
from fgf.data.subsets import filter_identities, open_dataset
from fgf.data.task_split import TaskSplit
from fgf.errors import FgfError
from fgf.study.settings import POOL_ROLE, DataSettings, SetSettings
from fgf.utils.console import log_message
from fgf.utils.filesystem import require_existing_path

READER_OPTIONS_PATTERN = "names|clean_list|boxes|aligned"
GENERATOR_OPTIONS = {r"data\.(people|large_benchmark)": "it is about the demo's people; see data.new.people"}
POOL_OPTIONS = {r"data\.root": "data.root is for data=lfw; see data.new.root"}

type FaceSets = dict[str, FaceSet]  # By role: old, new, general, pool, or the name of a set of a sequence.


@dataclass(frozen=True)
class DataSource:
    """Opens the datasets and benchmarks of a study. Each dataset is at its `root`, and holds out its own benchmark."""

    unused_options: ClassVar[dict[str, str]] = {}  # Maps a pattern of keys to the reason why nothing reads them.
    built_in_sets: ClassVar[tuple[str, ...]] = ()  # The roles that need no `root`.
    has_built_in_benchmark: ClassVar[bool] = False
    has_user_data: ClassVar[bool] = False  # Whether a pretrained model can be assumed to have seen the old set.

    data: DataSettings
    benchmark: BenchmarkSettings
    extra_benchmarks: dict[str, BenchmarkSettings]
    workspace: Path
    open_sets: FaceSets = field(default_factory=dict)  # Those that the caller has opened already.

    @classmethod
    def validate_settings(cls, data: DataSettings, benchmark: BenchmarkSettings) -> None:
        """Raise if a dataset or a benchmark that the options call for has no location."""
        has_new_set = data.new.root or data.new.from_benchmark or data.new.simulate or data.sequence
        if "new" not in cls.built_in_sets and not has_new_set:
            raise FgfError(f"data={data.name} needs the new people's faces. Add data.new.root=DIR.")
        if data.sequence_names and benchmark.root:
            option = "data.sequence" if data.sequence else "data.task_count"
            raise FgfError(f"Each set of {option} holds out its own benchmark. Add others as benchmarks.NAME.root.")
        needs_benchmark = benchmark.kind != "auto" or data.new.from_benchmark
        if needs_benchmark and not benchmark.root and not cls.has_built_in_benchmark:
            raise FgfError(f"benchmark={benchmark.kind} needs its images. Add benchmark.root=DIR.")

    @property
    def roles(self) -> tuple[str, ...]:
        """The roles of the datasets that the study may have."""
        return (POOL_ROLE, "old", "general") if self.data.task_count else (*self.data.new_sets, "old", "general")

    def check_paths(self) -> None:
        """Raise if any path in the options does not exist, before any dataset is read."""
        datasets = [self.data.old, self.data.general, *self.data.new_sets.values()]
        for settings in (self.data, *datasets, self.benchmark, *self.extra_benchmarks.values()):
            for _, value in settings:
                if isinstance(value, Path):
                    require_existing_path(value)

    def get_settings(self, role: str) -> SetSettings:
        """Return the options of the dataset that has `role`."""
        data = self.data
        if role == "old" and data.pretrains_on_first_task:
            return data.old.model_copy(update={"name": next(iter(data.task_fractions))})
        return ({POOL_ROLE: data.new, "old": data.old, "general": data.general} | data.new_sets)[role]

    def open_set(self, role: str) -> FaceSet | None:
        """Return the complete dataset that has `role`, or None if the study has none."""
        settings = self.get_settings(role)
        if role in self.open_sets:
            return self.open_sets[role]
        benchmark = self.open_primary_benchmark() if settings.from_benchmark else None
        if benchmark:
            return benchmark.open_training_split()
        root = _download_lfw(self.workspace) if settings.download else self.find_root(role)
        if root is None:
            return None
        if settings.labels is None:
            faces = open_dataset(root, settings, self.workspace, allow_unlabeled=role == "general")
        else:
            is_unlabeled = settings.labels == "cluster"
            faces = open_unlabeled_images(root) if is_unlabeled else open_with_label_table(root, Path(settings.labels))
            faces = faces.apply_crop_flags(settings.boxes, settings.aligned)
        return LabelDecisions.read(self.data.label_decisions).apply(faces)

    def uses_reference_faces(self, role: str) -> bool:
        """Return whether the new set that has `role` is the reference faces, with simulated occlusions."""
        settings = self.get_settings(role)
        has_faces = settings.root or settings.from_benchmark or role in (*self.built_in_sets, *self.open_sets)
        return bool(settings.simulate) and not has_faces and not self.data.task_count

    def open_primary_benchmark(self) -> Benchmark | None:
        """Return the benchmark that takes the place of the held-out ones, if there is one."""
        root = self.find_benchmark_root()
        if root is None:
            return None
        settings = self.benchmark.model_copy(update={"root": root})
        settings = next(iter(find_suite_members(settings).values()), settings)
        return replace(open_benchmark(settings, self.workspace), synthetic=self.data.is_generated)

    def open_extra_benchmarks(self) -> dict[str, Benchmark]:
        """Return the rest of the primary benchmark's suite, and those of `benchmarks.NAME`."""
        other_suite_members = dict(list(find_suite_members(self.benchmark).items())[1:])
        settings_by_name = other_suite_members | expand_suites(self.extra_benchmarks)
        return {name: open_benchmark(settings, self.workspace) for name, settings in settings_by_name.items()}

    def find_root(self, role: str) -> Path | None:
        """Return the location of the dataset that has `role`."""
        return self.get_settings(role).root

    def find_benchmark_root(self) -> Path | None:
        """Return the location of the primary benchmark."""
        return self.benchmark.root

    def split_sets(self, datasets: FaceSets, holds_out: bool) -> tuple[FaceSets, FaceSets]:
        """Return the training faces of the old and new `datasets`, and with `holds_out`, their held-out faces."""
        training = {}
        holdouts = {}
        if self.data.task_count:
            split = self.split_tasks(datasets[POOL_ROLE])
            roles = ["old", *self.data.new_sets] if self.data.pretrains_on_first_task else list(self.data.new_sets)
            training = dict(zip(roles, map(split.get_training_faces, self.data.task_fractions), strict=True))
            holdouts[POOL_ROLE] = split.get_test_faces()
        for role in (*self.data.new_sets, "old"):
            if role in datasets:
                training[role] = filter_identities(datasets[role], self.get_settings(role))
                if holds_out and self.has_holdout(role) and not has_pseudo_labels(training[role]):
                    training[role], holdouts[role] = splits.split_holdout(training[role], self.data.seed)
        return training, holdouts

    def split_tasks(self, pool: FaceSet) -> TaskSplit:
        """Return the split of the complete dataset `pool` into tasks."""
        data = self.data
        faces = filter_identities(pool, data.new)
        if data.task_split:
            return TaskSplit.read(data.task_split, faces, list(data.task_fractions))
        return TaskSplit.create(faces, data.task_fractions, data.seed)

    def has_holdout(self, role: str) -> bool:
        """Return whether the dataset that has `role` gives a benchmark when there is no primary one."""
        return True


class CustomDataSource(DataSource):
    """The user's own datasets."""

    unused_options = GENERATOR_OPTIONS | POOL_OPTIONS
    has_user_data = True


class PaperDataSource(DataSource):
    """MS-Celeb-1M, VGGFace2 and DFW, whose roots conf/data/paper.yaml derives from `data.root`."""

    unused_options = GENERATOR_OPTIONS


class PooledDataSource(DataSource):
    """One dataset, whose identities are split into old, new, both and unseen. By default it is LFW."""

    unused_options = GENERATOR_OPTIONS | {
        r"data\.(old|new)\.root": "data=lfw splits one set, data.root; see data=custom",
        rf"data\.old\.({READER_OPTIONS_PATTERN}|subfolders)": "data.new's opens the one set",
    }
    built_in_sets = ("old", "new")

    @property
    def roles(self) -> tuple[str, ...]:
        """The pool takes the place of the old and the new set."""
        return (POOL_ROLE, "general")

    def find_root(self, role: str) -> Path | None:
        """Download LFW if the pool has no root."""
        return (self.data.root or _download_lfw(self.workspace)) if role == POOL_ROLE else super().find_root(role)

    def split_sets(self, datasets: FaceSets, holds_out: bool) -> tuple[FaceSets, FaceSets]:
        """Split the pool. Its held-out faces are never trained on, even if they are not needed."""
        if self.data.task_count:
            return super().split_sets(datasets, holds_out)
        old, new, holdout = splits.split_identities(datasets[POOL_ROLE], self.data.seed)
        training = {"old": filter_identities(old, self.data.old), "new": filter_identities(new, self.data.new)}
        return training, {POOL_ROLE: holdout} if holds_out else {}


class DemoDataSource(DataSource):
    """Generated faces in the layouts of MS-Celeb-1M, VGGFace2 and DFW."""

    unused_options = POOL_OPTIONS
    built_in_sets: ClassVar[tuple[str, ...]] = ("old", "new")
    has_built_in_benchmark = True

    def find_root(self, role: str) -> Path | None:
        """Generate a dataset that has no root."""
        root = super().find_root(role)
        return self.generate_set(role) if root is None and role in self.built_in_sets else root

    def find_benchmark_root(self) -> Path | None:
        """Generate the benchmark if it has no root."""
        if self.benchmark.root or not self.has_built_in_benchmark:
            return self.benchmark.root
        return self._generate_demo() / "dfw"

    def generate_set(self, role: str) -> Path:
        """Write the dataset that has `role`, unless the workspace has it, and return its root."""
        return self._generate_demo() / self.get_settings(role).name

    def _generate_demo(self) -> Path:
        return write_demo(self.workspace, self.data.people, self.data.seed, self.data.large_benchmark)


class SketchesDataSource(DemoDataSource):
    """The demo's old set, with generated sketches as the new set, and a general set."""

    built_in_sets = ("old", "new", "general")
    has_built_in_benchmark = False

    def generate_set(self, role: str) -> Path:
        """Write the sketches and the general set beside the demo's datasets."""
        if role == "old":
            return super().generate_set(role)
        return write_sketches(self.workspace, self.data.people, self.data.seed) / role

    def has_holdout(self, role: str) -> bool:
        """The old set stays complete, so that this study shares the demo's pretraining."""
        return role != "old"


DATA_SOURCES: dict[str, type[DataSource]] = {
    "custom": CustomDataSource,
    "demo": DemoDataSource,
    "lfw": PooledDataSource,
    "paper": PaperDataSource,
    "sketches": SketchesDataSource,
}


def _download_lfw(workspace: Path) -> Path:
    directory = workspace / "cache" / "lfw"
    if not (directory / "finished").exists():
        from sklearn.datasets import fetch_lfw_people

        log_message("Downloading LFW (about 180 MB).")
        try:
            # It checks the archive's SHA-256. It also loads faces, so request only a few small ones.
            fetch_lfw_people(data_home=directory, funneled=False, min_faces_per_person=500, resize=0.1, n_retries=1)
        except OSError as error:
            raise FgfError(
                f"Cannot download LFW ({error}). Give a copy with data.root or data.general.root."
            ) from error
        (directory / "finished").touch()
    return directory / "lfw_home" / "lfw"
