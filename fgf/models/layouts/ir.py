"""AdaFace, CVLface and face.evoLVe. The first two have the same tensors, so the wrapper decides the channel order."""

import re

from fgf.models.backbones.ir import STAGE_WIDTHS
from fgf.models.card import INSIGHTFACE_PREPROCESSING, Architecture, Card
from fgf.models.io.checkpoint import Checkpoint, Tensors, strip_wrapper_modules
from fgf.models.layouts import Weights
from fgf.models.loss_settings import LossSettings

ADAFACE_PREPROCESSING = INSIGHTFACE_PREPROCESSING.model_copy(update={"bgr": True})
EVOLVE_PREPROCESSING = INSIGHTFACE_PREPROCESSING.model_copy(update={"std": (128.0, 128.0, 128.0)})
ADAFACE_LOSS = LossSettings(name="arcface", scale=64, margin=0.4)
CHANNEL_ORDER_AMBIGUITY = "AdaFace's files take BGR and CVLface's RGB, and this one has neither's wrapper"


def read(checkpoint: Checkpoint) -> Weights | None:
    """Read an IR or IR-SE network of any depth. Return None for any other checkpoint."""
    prefix = checkpoint.prefix_of("input_layer.0.weight", "body.0.res_layer.1.weight", "output_layer.3.weight")
    if prefix is None:
        return None
    tensors = checkpoint.under(prefix)
    args = _infer_build_args(tensors)
    card = Card(
        architecture=Architecture(family="ir", args=args), preprocessing=INSIGHTFACE_PREPROCESSING, lineage=None
    )
    prefix = strip_wrapper_modules(prefix)
    is_evolve = not args["inner_norm"]
    is_cvlface = prefix in ("net.", "model.net.")
    is_adaface = checkpoint.wrapper == "state_dict" and prefix == "model." and not args["affine"]
    if is_evolve:
        card = card.model_copy(update={"preprocessing": EVOLVE_PREPROCESSING})
        return Weights(card, tensors, is_preprocessing_assumed=True)
    if is_cvlface:
        return Weights(card, tensors)
    if is_adaface:
        head = checkpoint.tensors.get("head.kernel")
        classifier = {} if head is None else {"weight": head.T}
        loss = ADAFACE_LOSS if classifier else None
        card = card.model_copy(update={"preprocessing": ADAFACE_PREPROCESSING, "loss": loss})
        return Weights(card, tensors, classifier)
    return Weights(card, tensors, channel_order_ambiguity=CHANNEL_ORDER_AMBIGUITY)


def _infer_build_args(tensors: Tensors) -> dict:
    block_widths = [
        len(weight) for name, weight in tensors.items() if re.fullmatch(r"body\.\d+\.res_layer\.1\.weight", name)
    ]
    excitation_names = [
        name.split(".")[3] for name in tensors if re.fullmatch(r"body\.0\.res_layer\.\w+\.fc1\.weight", name)
    ]
    return {
        "depths": [block_widths.count(width) for width in STAGE_WIDTHS],
        "embedding": len(tensors["output_layer.3.weight"]),
        "inner_norm": "body.0.res_layer.2.running_mean" in tensors,
        "affine": "output_layer.4.weight" in tensors,
        "excitation": excitation_names[0] if excitation_names else None,
    }
