"""The pairs that every model misclassifies, with thumbnails."""

import base64
import io
from dataclasses import dataclass

import torch
from PIL import Image

from fgf.data.face_set import FaceSet, UnreadableImageError
from fgf.evaluation.scores import BenchmarkScores
from fgf.metrics.pairs import GENUINE_PAIR_TYPES, OVERALL_PROTOCOL, PairType
from fgf.report.errors import UnsupportedPanelError

MAX_PAIRS_SHOWN = 12
THUMBNAIL_SIZE = 128


@dataclass(frozen=True)
class ImagePair:
    """The two images of a pair, as data URLs, and the subject of the first."""

    subject: str
    image_urls: list[str]


def find_hard_pairs(scores: BenchmarkScores, genuine: bool) -> tuple[int, list[ImagePair]]:
    """Return the number of pairs that every model misclassifies at the verdict FAR, and the hardest of them.

    `genuine` selects genuine pairs or impersonator pairs. The list has at most one pair for each subject.
    """
    pair_types = GENUINE_PAIR_TYPES[OVERALL_PROTOCOL] if genuine else [PairType.LISTED_IMPOSTOR]
    error_masks = []
    difficulty_ranks = []
    for scorer in scores.scorers.values():
        scored_pairs = scorer.select_listed_pairs(pair_types)
        rate = scorer.compute_rate(OVERALL_PROTOCOL, scores.verdict_far)
        if not len(scored_pairs) or rate.empty_reason:
            raise UnsupportedPanelError(f"The benchmark has {rate.empty_reason or 'no impersonators'}.")
        is_accepted = scored_pairs.scores > rate.threshold[0]
        error_masks.append(is_accepted != genuine)
        difficulty_ranks.append(scored_pairs.scores.argsort(descending=not genuine).argsort())
    is_hard = torch.stack(error_masks).all(dim=0)
    rank_sums = torch.stack(difficulty_ranks).sum(dim=0)
    hard_pairs = scored_pairs.pairs[is_hard][rank_sums[is_hard].argsort()].tolist()  # Hardest first.

    faces = scores.benchmark.faces
    pairs_by_subject: dict[int, ImagePair] = {}
    for image_indices in hard_pairs:
        if len(pairs_by_subject) == MAX_PAIRS_SHOWN:
            break
        subject = int(faces.labels[image_indices[0]])
        if subject not in pairs_by_subject:
            image_urls = [_create_thumbnail_url(faces, index) for index in image_indices]
            pairs_by_subject[subject] = ImagePair(faces.identities[subject], image_urls)
    return len(hard_pairs), list(pairs_by_subject.values())


def encode_data_url(content: bytes, image_subtype: str) -> str:
    """Return a data URL of the media type image/`image_subtype`."""
    return f"data:image/{image_subtype};base64,{base64.b64encode(content).decode()}"


def encode_image_url(image: Image.Image) -> str:
    """Return `image` as a JPEG data URL."""
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=85)
    return encode_data_url(buffer.getvalue(), "jpeg")


def _create_thumbnail_url(faces: FaceSet, index: int) -> str:
    try:
        pixels = faces.load_face(index, THUMBNAIL_SIZE)
    except UnreadableImageError as error:
        raise UnsupportedPanelError("The benchmark's images are not there; only embeddings were given.") from error
    return encode_image_url(Image.fromarray(pixels))
