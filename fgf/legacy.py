"""Everything that opens what format 1 stored. Its model files and stage records need no conversion."""

import json
import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import torch

from fgf.data import splits
from fgf.data.benchmark import Benchmark
from fgf.data.face_set import MAX_FULLY_HASHED_IMAGES, FaceSet
from fgf.data.merge import merge_face_sets
from fgf.data.names import Match, is_anonymous, normalize_name
from fgf.models.card import Card, TrainingSet
from fgf.overlap.split_membership import match_within_dataset
from fgf.utils.filesystem import compute_array_digest, compute_digest, write_atomically, write_text
from fgf.utils.tracking import CURVES_FILE

if TYPE_CHECKING:
    from fgf.study.workspace import StageRecord
    from fgf.training.recipe import Recipe

DLIB_ALIGNMENT_NOTE = (
    "These models were trained on faces that dlib aligned, and are scored on faces that YuNet aligned. "
    "Run train.py again to train on the same."
)
# Maps the name of each file that an evaluation wrote to the bytes that it starts with.
FORMAT_1_FILES = {
    r"results\.csv": b"model,subset,protocol,far_target,gar,gar_low,gar_high,far,threshold,genuine,impostor\n",
    r"contrasts\.csv": b"model,overlap,protocol,far_target,quantity,estimate,low,high,finding\n",
    r"overlap\.csv": b"subject,set,match,how,status\n",
    r"summary\.csv": b"model,protocol,eer",
    r"differences\.csv": b"model,baseline,protocol,far_target,",
    r"subjects\.csv": b"model,subject,group,genuine,",
    r"compatibility\.csv": b"model,gallery,protocol,",
    r"remedies\.csv": b"model,upper_bound,old_images,",
    r"duplicates\.csv": b"path,same_as\n",
    r"verdict\.txt": b"",
    r"report\.html": b'<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n<meta name="viewport"',
    r"report_parts/\w+\.tex": b"% Needs \\usepackage{booktabs}\n\\begin{table}\n",
    r"report_parts/(change|forgetting|forgetting_curve|remedies|roc_p\d|tsne_\d)\.pdf": b"%PDF",
}


class InferredBaselines(NamedTuple):
    """The keys of the stages with which a stage is compared."""

    before: str | None
    control: str | None


def compute_fingerprint(faces: FaceSet, hashes: np.ndarray, workspace: Path) -> str:
    """Return a dataset's fingerprint, which changes with any of its image `hashes`.

    Format 1 identified a large dataset by a sample of its images. The first content that is seen under that sample
    keeps its fingerprint, so that its stages, which may have taken weeks, are found again.
    """
    if len(faces) <= MAX_FULLY_HASHED_IMAGES:
        return faces.fingerprint
    annotations = [faces.details[name] for name in ("landmarks", "regions") if name in faces.details]
    content_digest = compute_array_digest(hashes, *annotations)
    first_digest_file = workspace / "sets" / f"{faces.fingerprint}.txt"
    if not first_digest_file.exists():
        write_text(first_digest_file, content_digest)
    if first_digest_file.read_text(encoding="utf-8") == content_digest:
        return faces.fingerprint
    return compute_digest(faces.fingerprint, content_digest)


def upgrade_checkpoint(file: Path, recipe: "Recipe", step_count: int) -> None:
    """Rewrite `file` as a Lightning checkpoint, if it exists and has format 1."""
    if not file.exists():
        return
    stored = torch.load(file, map_location="cpu", weights_only=True)
    if "state_dict" in stored:
        return
    step = stored["step"]
    for group in stored["optimizer"]["param_groups"]:
        group.update(lr=recipe.compute_lr(step, step_count), initial_lr=recipe.lr)
    step_progress = {"ready": step, "completed": step}
    no_progress = {"ready": 0, "started": 0, "completed": 0}
    optimizer_progress = {
        "step": {"total": step_progress, "current": step_progress},
        "zero_grad": {"total": no_progress, "current": no_progress},
    }
    checkpoint: dict[str, Any] = {
        "pytorch-lightning_version": "2.6.0",
        "state_dict": stored["module"],
        "optimizer_states": [stored["optimizer"]],
        "lr_schedulers": [{"last_epoch": step, "lr_lambdas": [None]}],
        "loops": {"fit_loop": {"epoch_loop.automatic_optimization.optim_progress": {"optimizer": optimizer_progress}}},
        "callbacks": {"Stopwatch": {"seconds": stored["seconds"]}},
        "MixedPrecision": stored["precision"],
    }
    with write_atomically(file) as temporary_path:
        torch.save(checkpoint, temporary_path)


def infer_baseline_keys(record: "StageRecord", records: "dict[str, StageRecord]") -> InferredBaselines:
    """Return the stages that trained with the settings of `record`'s parent. Format 1 recorded no baselines."""
    settings = records.get(record.parent or "", record).settings
    key_by_stage_name = {
        other.stage: key for key, other in records.items() if other.seed == record.seed and other.settings == settings
    }
    return InferredBaselines(record.parent or key_by_stage_name.get("pretrain"), key_by_stage_name.get("scratch"))


def find_format_1_output_files(files: dict[str, Path]) -> set[str]:
    """Return the names of those `files` of an output directory that format 1 wrote. It kept no manifest."""
    names = {
        name
        for name, file in files.items()
        for pattern, prefix in FORMAT_1_FILES.items()
        if re.fullmatch(pattern, name) and file.read_bytes().startswith(prefix)
    }
    return names if {"results.csv", "contrasts.csv"} <= names else set()


def upgrade_benchmarks(
    benchmarks: dict[str, Benchmark], stage_directories: list[Path], cards: list[Card]
) -> dict[str, Benchmark]:
    """Crop a study's `benchmarks` as format 1 did: with no face detection, and with dlib for any alignment.

    It also records in each stage's directory that its curves are of the study's one benchmark.
    """
    if len(benchmarks) == 1:
        curves = json.dumps({benchmark.digest: "" for benchmark in benchmarks.values()})
        for directory in stage_directories:
            if not (directory / CURVES_FILE).exists():
                with suppress(OSError):  # A read-only workspace loses only a plot.
                    write_text(directory / CURVES_FILE, curves)
    needs_alignment = any(card.preprocessing.aligned for card in cards)
    upgraded = {}
    for name, benchmark in benchmarks.items():
        faces = benchmark.faces
        has_landmarks = faces.get_detail("aligned").all() or "landmarks" in faces.details
        notes = (DLIB_ALIGNMENT_NOTE,) if needs_alignment and not has_landmarks else ()
        upgraded[name] = replace(benchmark, faces=faces.mark_cropped(), notes=notes)
    return upgraded


def recreate_pool_holdout(
    pool: FaceSet, seed: int, cards: list[Card], verify_faces: Callable[[FaceSet], None]
) -> dict[str, Benchmark]:
    """Split `pool` again as data=lfw did. Format 1 stored only the digest that `verify_faces` checks."""
    _, _, faces = splits.split_identities(pool, seed)
    verify_faces(faces)
    members = {
        str(training_set.fingerprint): match_within_dataset(faces, replace(faces, ids=training_set.ids or []))
        for training_set in _list_training_sets(cards)
    }
    return {"held-out": Benchmark(name="held-out", faces=faces, members=members)}


def recreate_holdouts(
    datasets: dict[str, FaceSet], seed: int, has_init: bool, cards: list[Card], verify_faces: Callable[[FaceSet], None]
) -> dict[str, Benchmark]:
    """Split the old and new `datasets` again as data=custom did, and return a benchmark for each of them."""
    pool = _merge_by_name(datasets)
    image_roles = np.repeat(list(datasets), [len(faces) for faces in datasets.values()])
    init_identities = pool.labels[(image_roles == "old") & has_init]
    is_held_out = _select_holdout(pool, init_identities, seed)
    verify_faces(pool.take(is_held_out))
    benchmarks = {}
    for role in sorted(set(image_roles[is_held_out].tolist())):
        pool_faces = pool.take(is_held_out & (image_roles == role))
        faces = datasets[role].take(is_held_out[image_roles == role])
        label_pairs = zip(pool_faces.labels, faces.labels, strict=True)
        id_by_pool_id = {pool_faces.ids[pool_label]: faces.ids[label] for pool_label, label in label_pairs}
        members = {}
        for training_set in _list_training_sets(cards):
            members[str(training_set.fingerprint)] = {
                id_by_pool_id[pool_id]: Match(name, "lineage", "accepted")
                for pool_id, name in zip(training_set.ids or (), training_set.names or (), strict=True)
                if pool_id in id_by_pool_id
            }
        benchmarks[role] = Benchmark(name=role, faces=faces, members=members)
    return benchmarks


def _list_training_sets(cards: list[Card]) -> list[TrainingSet]:
    """Return the lineage entries that came from the same split as the newest model's last set."""
    origin = cards[0].lineage[-1].origin if cards and cards[0].lineage else None
    training_sets = [training_set for card in cards for training_set in card.lineage or ()]
    return [training_set for training_set in training_sets if training_set.ids and training_set.origin == origin]


def _merge_by_name(datasets: dict[str, FaceSet]) -> FaceSet:
    """Format 1 merged identities by their names alone."""
    if len(datasets) == 1:
        return merge_face_sets(datasets)
    class_by_key: dict[str, int] = {}
    ids: list[str] = []
    labels = []
    for role, faces in datasets.items():
        name_counts = Counter(map(normalize_name, faces.identities))
        classes = []
        for identity_id, name in zip(faces.ids, faces.identities, strict=True):
            is_ambiguous = is_anonymous(name) or name_counts[normalize_name(name)] > 1
            key = f"{role}/{identity_id}" if is_ambiguous else normalize_name(name)
            if key not in class_by_key:
                class_by_key[key] = len(ids)
                ids.append(f"{role}/{identity_id}")
            classes.append(class_by_key[key])
        labels.append(np.array(classes)[faces.labels])
    return replace(merge_face_sets(datasets), labels=np.concatenate(labels), ids=ids, identities=ids)


def _select_holdout(pool: FaceSet, init_identities: np.ndarray, seed: int) -> np.ndarray:
    """Return a mask of the held-out images.

    Format 1 took up to 1,000 identities with five or more images. Every fourth gave 10 images, unless the initial
    model had seen it.
    """
    eligible_identities = np.flatnonzero(np.bincount(pool.labels) >= 5)
    identities = np.random.default_rng(seed).permutation(eligible_identities)[:1000]
    holdout_counts = np.zeros(len(pool.ids))
    holdout_counts[identities] = splits.compute_holdout_counts(pool)[identities]
    holdout_counts[np.setdiff1d(identities[::4], init_identities)] = 10
    return pool.rank_within_identity(seed) < holdout_counts[pool.labels]
