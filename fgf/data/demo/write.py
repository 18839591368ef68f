"""Write synthetic faces in the layouts of MS-Celeb-1M, VGGFace2 and DFW."""

import base64
import io
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
from filelock import FileLock

from fgf.data.demo.draw import FACE_BOX, IMAGE_SIDE, TRAITS, convert_to_sketch, render_face
from fgf.data.images import pad_boxes
from fgf.utils.console import report_progress, track_progress
from fgf.utils.filesystem import write_text

VERSION = 1  # Part of the directory names. Increment it when the same seed would give other files.
IMAGES_PER_IDENTITY = 16
IMAGES_PER_SKETCH_IDENTITY = 8
DISGUISED_IMAGES_PER_SUBJECT = 4
IMPERSONATORS_PER_SUBJECT = 2
DISGUISE_PROBABILITY = 0.4

# Membership of (old set, new set, benchmark) -> the number of such identities in each block of 20.
MEMBERSHIP_COUNTS = {
    (True, False, True): 3,
    (False, True, True): 2,
    (True, True, True): 1,
    (False, False, True): 4,
    (True, False, False): 5,
    (False, True, False): 5,
}
_GIVEN_NAMES = (
    *("Amber", "Azure", "Coral", "Crimson", "Ebony", "Golden", "Indigo", "Ivory", "Jade", "Lilac"),
    *("Maroon", "Ochre", "Olive", "Pearl", "Russet", "Saffron", "Scarlet", "Silver", "Teal", "Violet"),
)
_FAMILY_NAMES = (
    *("Badger", "Bison", "Condor", "Dolphin", "Falcon", "Gecko", "Heron", "Jackal", "Koala", "Lemur"),
    *("Magpie", "Newt", "Otter", "Panda", "Quail", "Raven", "Sparrow", "Tapir", "Walrus", "Zebra"),
)

type Identities = list[tuple[str, np.ndarray]]  # The name and traits of each.


def write_demo(workspace: Path, identity_count: int, seed: int, large_benchmark: bool = False) -> Path:
    """Return a directory in the cache of `workspace` with msceleb/, vggface2/ and dfw/, generating it if needed.

    The benchmark, dfw/, has half of the identities. With `large_benchmark` it also has four fifths of the old set's
    other identities, and additional identities that are in neither training set.
    """

    def write_datasets(root: Path) -> None:
        generator = np.random.default_rng(seed)
        names = generator.permutation(["_".join(parts) for parts in itertools.product(_GIVEN_NAMES, _FAMILY_NAMES)])
        traits = generator.random((identity_count, len(TRAITS)))
        identities = list(zip(names[:identity_count], traits, strict=True))
        membership_block = np.repeat(list(MEMBERSHIP_COUNTS), list(MEMBERSHIP_COUNTS.values()), axis=0)
        masks = np.resize(membership_block, (identity_count, 3)).T
        old_identities, new_identities, subjects = (list(itertools.compress(identities, mask)) for mask in masks)
        with report_progress("Generating the demo's faces", 3) as advance:
            _write_msceleb(root / "msceleb", old_identities, generator)
            advance(1)
            _write_vggface2(root / "vggface2", new_identities, generator)
            advance(1)
            if large_benchmark:
                subject_names = {name for name, _ in subjects}
                other_identities = [identity for identity in old_identities if identity[0] not in subject_names]
                subjects += other_identities[len(other_identities) // 5 :]
                unused_names = names[identity_count:][: identity_count // 4]
                subjects += [(name, generator.random(len(TRAITS))) for name in unused_names]
            _write_dfw(root / "dfw", subjects, generator)

    suffix = "-large" if large_benchmark else ""
    return _write_if_missing(workspace / "cache" / f"demo-v{VERSION}-{identity_count}-s{seed}{suffix}", write_datasets)


def write_sketches(workspace: Path, identity_count: int, seed: int) -> Path:
    """Return a directory in the cache of `workspace` with new/ and general/, generating it if needed.

    new/ has pencil sketches and general/ has ordinary images, each of `identity_count` other identities.
    """

    def write_datasets(root: Path) -> None:
        generator = np.random.default_rng([seed, 1])
        for identity_index in track_progress("Generating the sketches", range(2 * identity_count)):
            traits = generator.random(len(TRAITS))
            as_sketch = identity_index < identity_count
            directory = root / ("new" if as_sketch else "general") / f"p{identity_index:04}"
            for image_index in range(IMAGES_PER_SKETCH_IDENTITY):
                image = _render_training_image(traits, generator, crop=True, as_sketch=as_sketch)
                _write_image(directory / f"{image_index}.jpg", image)

    return _write_if_missing(workspace / "cache" / f"sketches-v{VERSION}-{identity_count}-s{seed}", write_datasets)


def _write_if_missing(root: Path, write_datasets: Callable[[Path], None]) -> Path:
    root.mkdir(parents=True, exist_ok=True)
    with FileLock(root / "lock"):
        if not (root / "finished").exists():
            write_datasets(root)
            write_text(root / "finished", "")
    return root


def _render_jpeg(
    traits: np.ndarray, generator: np.random.Generator, disguise_count: int, crop: bool = False, as_sketch: bool = False
) -> bytes:
    image = render_face(traits, generator, disguise_count)
    if as_sketch:
        image = convert_to_sketch(image)
    if crop:
        image = image.crop(pad_boxes(np.array([FACE_BOX]))[0].clip(0, IMAGE_SIDE).round().tolist())
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=90)
    return buffer.getvalue()


def _render_training_image(
    traits: np.ndarray, generator: np.random.Generator, crop: bool = False, as_sketch: bool = False
) -> bytes:
    disguise_count = int(generator.random() < DISGUISE_PROBABILITY)
    return _render_jpeg(traits, generator, disguise_count, crop, as_sketch)


def _write_image(path: Path, image: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(image)


def _write_msceleb(root: Path, identities: Identities, generator: np.random.Generator) -> None:
    image_lines = []
    name_lines = []
    for identity_index, (name, traits) in enumerate(identities):
        mid = f"m.0{identity_index:04x}"
        name_lines.append(f'{mid}\t"{name.replace("_", " ")}"@en\n')
        for search_rank in range(IMAGES_PER_IDENTITY):
            image = base64.b64encode(_render_training_image(traits, generator, crop=True)).decode()
            image_lines.append(f"{mid}\t{search_rank}\tdemo\tdemo\tFaceId-0\tAAAA\t{image}\n")
    write_text(root / "MsCelebV1-Faces-Aligned.tsv", "".join(image_lines))
    write_text(root / "Top1M_MidList.Name.tsv", "".join(name_lines))


def _write_vggface2(root: Path, identities: Identities, generator: np.random.Generator) -> None:
    x1, y1, x2, y2 = FACE_BOX
    identity_lines = ["Class_ID, Name, Sample_Num, Flag, Gender\n"]
    box_lines = ["NAME_ID,X,Y,W,H\n"]
    for identity_number, (name, traits) in enumerate(identities, 1):
        identity_id = f"n{identity_number:06}"
        gender = "m" if identity_number % 2 else "f"
        identity_lines.append(f'{identity_id}, "{name}", {IMAGES_PER_IDENTITY}, 1, {gender}\n')
        for image_number in range(1, IMAGES_PER_IDENTITY + 1):
            stem = f"{identity_id}/{image_number:04}_01"
            _write_image(root / "train" / f"{stem}.jpg", _render_training_image(traits, generator))
            box_lines.append(f'"{stem}",{x1},{y1},{x2 - x1},{y2 - y1}\n')
    write_text(root / "meta" / "identity_meta.csv", "".join(identity_lines))
    write_text(root / "bb_landmark" / "loose_bb_train.csv", "".join(box_lines))


def _write_dfw(root: Path, test_subjects: Identities, generator: np.random.Generator) -> None:
    training_subjects = [(f"P{number}", generator.random(len(TRAITS))) for number in range(1, len(test_subjects) // 3)]
    box = " ".join(map(str, FACE_BOX))
    for split, subjects in {"Testing_data": test_subjects, "Training_data": training_subjects}.items():
        paths = []
        for name, traits in subjects:
            for suffix, image in _render_dfw_subject(traits, generator).items():
                path = f"{split}/{name}/{name}{suffix}.jpg"
                _write_image(root / path, image)
                paths.append(path)
        write_text(root / f"{split}_face_name.txt", "".join(f"{path}\n" for path in paths))
        write_text(root / f"{split}_face_coordinate.txt", "".join(f"{path} {box}\n" for path in paths))


def _render_dfw_subject(traits: np.ndarray, generator: np.random.Generator) -> dict[str, bytes]:
    """Return a subject's images, by the file name suffix that encodes their role."""
    images = {suffix: _render_jpeg(traits, generator, disguise_count=0) for suffix in ("", "_a")}
    for number in range(1, DISGUISED_IMAGES_PER_SUBJECT + 1):
        images[f"_h_{number:03}"] = _render_jpeg(traits, generator, int(generator.integers(1, 3)))
    for number in range(1, IMPERSONATORS_PER_SUBJECT + 1):
        impersonator_traits = 0.5 * traits + 0.5 * generator.random(len(TRAITS))
        images[f"_I_{number:03}"] = _render_jpeg(impersonator_traits, generator, int(generator.integers(2)))
    return images
