"""Open the benchmarks of a stored study."""

from dataclasses import replace
from pathlib import Path

from fgf import legacy
from fgf.data import folders
from fgf.data.benchmark import Benchmark
from fgf.data.face_set import FaceSet
from fgf.data.labels import open_unlabeled_images
from fgf.models.io.model_file import read_card
from fgf.study.data_sources import DATA_SOURCES, DataSource
from fgf.study.holdout import verify_holdout_digest
from fgf.study.settings import POOL_ROLE, SIMULATED_BENCHMARK
from fgf.study.workspace import MODEL_FILE, StudyRecord, list_finished_stages


def open_study_benchmarks(study: StudyRecord, workspace: Path) -> dict[str, Benchmark]:
    """Return the study's benchmarks by name. One that has its own root opens without the training sets."""
    source = DATA_SOURCES[study.data.name](study.data, study.benchmark, study.benchmarks, workspace)
    primary = source.open_primary_benchmark()
    benchmarks = {primary.name: primary} if primary else {}
    for name, holdout in study.held_out.items():
        full_dataset = source.open_set(holdout.role)
        assert full_dataset is not None
        benchmarks[name] = replace(holdout.open_benchmark(name, full_dataset), synthetic=study.data.is_generated)
    if study.format == 1:
        benchmarks = _open_format_1_benchmarks(study, source, benchmarks)
    benchmarks |= source.open_extra_benchmarks()
    if study.simulated_benchmark:
        benchmarks[SIMULATED_BENCHMARK] = open_simulated_benchmark(workspace / "studies" / study.simulated_benchmark)
    return benchmarks


def open_simulated_benchmark(directory: Path) -> Benchmark:
    """Open the images with simulated occlusions that a study stored in `directory`."""
    paths = open_unlabeled_images(directory).get_paths()
    faces = folders.from_index(directory, folders.index_paths(paths, [Path(path).parent.name for path in paths]))
    return Benchmark(name=SIMULATED_BENCHMARK, faces=faces.mark_aligned().mark_cropped(), is_simulated=True)


def _open_format_1_benchmarks(
    study: StudyRecord, source: DataSource, benchmarks: dict[str, Benchmark]
) -> dict[str, Benchmark]:
    def verify_faces(faces: FaceSet) -> None:
        verify_holdout_digest(faces, str(study.held_out_digest))

    directories = [source.workspace / key for key in list_finished_stages(study, source.workspace)]
    cards = list(filter(None, (read_card(directory / MODEL_FILE) for directory in directories)))
    if study.held_out_digest:
        opened = {role: source.open_set(role) for role in (POOL_ROLE, "old", "new") if role in source.roles}
        datasets = {role: faces for role, faces in opened.items() if faces is not None}
        if POOL_ROLE in datasets:
            benchmarks = legacy.recreate_pool_holdout(datasets[POOL_ROLE], study.data.seed, cards, verify_faces)
        else:
            benchmarks = legacy.recreate_holdouts(datasets, study.data.seed, study.has_init, cards, verify_faces)
    return legacy.upgrade_benchmarks(benchmarks, directories, cards)
