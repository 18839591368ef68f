"""timm models that come with a config.json, on the Hugging Face hub or in a directory."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from fgf.errors import FgfError, summarize_error
from fgf.models.card import INSIGHTFACE_PREPROCESSING, Architecture, Card, Preprocessing

HUB_PREFIXES = ("hf_hub:", "hf-hub:")
FACE_INPUT_SIZE = 112
EMBEDDING_SIZES = (128, 256, 384, 512, 768, 1024)
IMAGENET_CROP_FRACTION = 0.875


def download_model(name: str) -> Path:
    """Download the config and weights of `name`, hf_hub:OWNER/NAME[@REVISION], and return the weights' path."""
    from huggingface_hub import hf_hub_download

    repository, _, revision = name.partition(":")[2].partition("@")
    try:
        hf_hub_download(repository, "config.json", revision=revision or None)
        return Path(hf_hub_download(repository, "model.safetensors", revision=revision or None))
    except Exception as error:
        raise FgfError(f"Cannot download {name}: {summarize_error(error)}") from error


def create_timm_preprocessing(config: dict[str, Any], size: int | None = None, aligned: bool = False) -> Preprocessing:
    """Convert timm's pretrained `config`, whose mean and std are for pixels from 0 to 1. `size` overrides its size."""
    size = size or config["input_size"][-1]
    values = {
        "size": size,
        "resize": size if aligned else round(size / IMAGENET_CROP_FRACTION),
        "mean": [255 * value for value in config["mean"]],
        "std": [255 * value for value in config["std"]],
        "aligned": aligned,
    }
    return Preprocessing.model_validate(values)


def read_timm_card(path: Path) -> Card | None:
    """Return the card of the timm model whose config.json is at `path`, or None if it is another library's config."""
    try:
        config = json.loads(path.read_bytes())
        return _create_card(config) if "architecture" in config else None  # transformers writes "architectures".
    except (KeyError, TypeError, ValueError) as error:
        raise FgfError(f"{path} is not a timm model's config ({error!r}).") from error


def _create_card(config: dict[str, Any]) -> Card:
    """Keep the head of a face model, which is its embedding layer, and drop that of a classifier.

    A face model takes 112 pixels, or has a usual embedding size and no label names. The config of the second type
    has the stock network's input size, whatever the model was trained on.
    """
    args = config.get("model_args", {})
    size = int(np.max(args.get("img_size", config["pretrained_cfg"]["input_size"][-1])))
    output_count = args.get("num_classes", config["num_classes"])
    has_embedding_head = output_count in EMBEDDING_SIZES and not config.get("label_names")
    is_face_model = size == FACE_INPUT_SIZE or has_embedding_head
    args["num_classes"] = output_count if is_face_model else 0
    preprocessing = create_timm_preprocessing(config["pretrained_cfg"], size, aligned=is_face_model)
    has_stock_input_size = size != FACE_INPUT_SIZE and "img_size" not in args
    if is_face_model and has_stock_input_size:
        preprocessing = INSIGHTFACE_PREPROCESSING
    return Card(
        architecture=Architecture(family="timm", name=config["architecture"], args=args),
        preprocessing=preprocessing,
        lineage=None if is_face_model else [],
    )
