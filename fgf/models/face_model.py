"""A backbone together with its preprocessing and lineage."""

import copy
import hashlib
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate, normalize

from fgf.errors import FgfError
from fgf.models.card import Card, Preprocessing
from fgf.models.io.checkpoint_layout import CheckpointLayout
from fgf.models.kernels import use_fast_cpu_kernels


def extract_embeddings(output: Any) -> Tensor:
    """Return the embeddings in a network's `output`, as (N, dimensions).

    Of a tuple or list, the first element is used: some networks also return the embedding's norm, or logits.
    """
    if isinstance(output, tuple | list):
        output = output[0]
    if isinstance(output, np.ndarray):
        output = torch.from_numpy(output)
    if not isinstance(output, Tensor):
        raise FgfError(
            f"The network returns a {type(output).__name__}. It must return embeddings, or a tuple that starts "
            "with them."
        )
    return output.flatten(1)


def copy_network(network: nn.Module) -> nn.Module:
    """Return a deep copy of `network`, even if a layer holds a tensor with a gradient history, as a pruned one does."""
    detached_tensors = {
        id(value): value.detach().clone()
        for layer in network.modules()
        for value in vars(layer).values()
        if isinstance(value, Tensor) and not value.is_leaf
    }
    return copy.deepcopy(network, detached_tensors)


def _encode_state(value: Any) -> Any:
    """Return the bytes of a state dict's entry. A quantized layer's entries include dtypes and tuples of tensors."""
    if isinstance(value, tuple | list):
        return b"".join(map(_encode_state, value))
    if not isinstance(value, Tensor):
        return repr(value).encode()
    tensor = value.dequantize() if value.is_quantized else value.detach()
    return tensor.cpu().contiguous().flatten().view(torch.uint8).numpy().data


class FaceModel(nn.Module):
    """Maps uint8 RGB batches at its input size to unit-length embeddings.

    Attributes:
        backbone: The network, from normalised pixels to embeddings.
        card: The architecture, preprocessing and lineage.
        classifier: The weights of the last stage's loss, which some strategies need.
        train_image_hashes: int64 hashes of the images that fgf trained the model on.
        covariances: The covariance of each layer's inputs, which strategy=nullspace stores.
        checkpoint_layout: The layout of the checkpoint that the model was loaded from, for export.
        unused_tensors: The tensors of that checkpoint that are not the backbone's.
        is_preprocessing_trusted: False if the preprocessing was assumed or user-supplied, and so should be checked.
        benchmarks: The benchmarks that `fgf.finetune` held out from the model's training, by name.
        notes: Sentences that an evaluation or an export of the model must show. They name no subject and no path.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, backbone: nn.Module, card: Card, classifier: dict[str, Tensor] | None = None) -> None:
        super().__init__()
        self.backbone = backbone
        self.card = card
        self.classifier = classifier or {}
        self.train_image_hashes = np.empty(0, np.int64)
        self.covariances: dict[str, Tensor] = {}
        self.checkpoint_layout: CheckpointLayout | None = None
        self.unused_tensors: dict[str, Tensor] = {}
        self.is_preprocessing_trusted = True
        self.benchmarks: dict[str, Any] = {}
        self.notes: tuple[str, ...] = ()
        for name in ("mean", "std"):
            values = torch.tensor(getattr(card.preprocessing, name), dtype=torch.float32)
            self.register_buffer(name, values.view(3, 1, 1), persistent=False)

    @property
    def preprocessing(self) -> Preprocessing:
        """How faces are cropped and normalised for this model."""
        return self.card.preprocessing

    @property
    def input_size(self) -> int | tuple[int, int]:
        """The side of a square input, or else its height and width, in pixels."""
        return self.preprocessing.size

    @property
    def family(self) -> str:
        """The name of a module of `fgf.models.backbones`, or else "onnx" or "custom"."""
        return self.card.architecture.family

    def preprocess_pixels(self, pixels: Tensor) -> Tensor:
        """Convert `pixels`, RGB (N, 3, H, W) from 0 to 255, to the backbone's input.

        They are centre-cropped to the input size, so a model with a non-square input also accepts square images.
        """
        height, width = self.preprocessing.shape
        top = (pixels.shape[2] - height) // 2
        left = (pixels.shape[3] - width) // 2
        pixels = pixels[..., top:, left:][..., :height, :width]
        # Expand to the memory layout of one image: broadcasting over three interleaved channels is much slower.
        mean = torch.empty_like(pixels[:1], dtype=self.mean.dtype).copy_(self.mean)
        std = torch.empty_like(pixels[:1], dtype=self.std.dtype).copy_(self.std)
        normalized = (pixels - mean) / std
        return normalized.flip(1) if self.preprocessing.bgr else normalized

    def features(self, pixels: Tensor) -> Tensor:
        """Embed `pixels`, RGB (N, 3, H, W) from 0 to 255 in any dtype, without L2 normalisation."""
        with use_fast_cpu_kernels(pixels):
            return extract_embeddings(self.backbone(self.preprocess_pixels(pixels)))

    def forward(self, images: Tensor | np.ndarray) -> Tensor:
        """Embed uint8 RGB `images`, (N, 3, H, W), as unit-length float32 rows."""
        images = torch.as_tensor(images)
        height, width = self.preprocessing.shape
        side = self.preprocessing.side
        if images.dtype != torch.uint8:
            raise FgfError(f"images must be uint8, from 0 to 255, got {images.dtype}.")
        if images.shape[1:] not in ((3, height, width), (3, side, side)):
            raise FgfError(f"images must have shape (N, 3, {height}, {width}), got {tuple(images.shape)}.")
        return normalize(self.features(images).float())

    def create_dummy_batch(self, image_count: int = 3) -> Tensor:
        """Return smooth pseudo-random images, float (N, 3, H, W) from 0 to 255, that are the same on every call."""
        noise = torch.rand(image_count, 3, 12, 12, generator=torch.Generator().manual_seed(0))
        images = interpolate(noise, self.preprocessing.shape, mode="bilinear")
        return 255 * images.to(self.mean.device)

    @torch.no_grad()
    def get_embedding_size(self) -> int:
        """Return the number of embedding dimensions, by running the backbone on one image."""
        was_training = self.training
        embeddings = self.eval().features(self.create_dummy_batch(1))
        self.train(was_training)
        return embeddings.shape[1]

    def copy_with_backbone(self, backbone: nn.Module) -> Self:
        """Return a shallow copy that has `backbone`, and shares every other attribute."""
        model = copy.copy(self)
        model._modules = {"backbone": backbone}
        model._buffers = dict(self._buffers)
        return model

    def clone(self) -> Self:
        """Return a copy that has a deep copy of the backbone, and shares every other attribute."""
        return self.copy_with_backbone(copy_network(self.backbone))

    def compute_digest(self) -> str:
        """Hash the architecture, the preprocessing, the weights and any ONNX graph. Stage keys contain this."""
        hasher = hashlib.sha256(self.card.model_dump_json(include={"architecture", "preprocessing"}).encode())
        for name, value in self.state_dict().items():
            hasher.update(name.encode())
            hasher.update(_encode_state(value))
        hasher.update(getattr(self.backbone, "serialized_structure", b""))
        return hasher.hexdigest()[:16]
