"""The network that a study starts from: a pretrained model, or random weights."""

import copy
import json
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import torch

from fgf.errors import FgfError
from fgf.inference.behavior import embed_probe
from fgf.models.card import CUSTOM_FAMILY, ONNX_FAMILY, Card, Preprocessing
from fgf.models.face_model import FaceModel
from fgf.models.factory import ModelSettings, create_model, create_untrained_model, get_preprocessing
from fgf.models.io.load import load_model
from fgf.models.io.model_file import read_card, read_model_file
from fgf.models.optimization import are_outputs_close
from fgf.study.stage_names import INIT
from fgf.study.workspace import MODEL_FILE, StageRecord
from fgf.utils.filesystem import compute_digest, write_text

PROBE_FILE = "probe.json"


@dataclass(frozen=True)
class PretrainedInit:
    """A model from elsewhere. It is stored like a stage, in place of pretraining."""

    model: FaceModel
    name: str
    variant: int = 0  # Distinguishes custom networks that have the same weights and source, but other outputs.

    def select_variant(self, stage_root: Path) -> Self:
        """Return the first variant whose stored probe output is this model's, and store that of a new variant."""
        if self.model.family != CUSTOM_FAMILY:
            return self
        output = embed_probe(self.model)
        probe_file = stage_root / self.key / PROBE_FILE
        if not probe_file.exists():
            write_text(probe_file, json.dumps(output.tolist()))
        if are_outputs_close(output, torch.tensor(json.loads(probe_file.read_text()))):
            return self
        return replace(self, variant=self.variant + 1).select_variant(stage_root)

    @cached_property
    def network_id(self) -> object:
        """Identifies the network in stage keys."""
        digest = self.model.compute_digest()
        return [digest, self.frozen_weight_names, self.variant] if self.frozen_weight_names or self.variant else digest

    @cached_property
    def frozen_weight_names(self) -> list[str]:
        """The parameters that the user froze, which a model file does not record."""
        return [name for name, weight in self.model.named_parameters() if not weight.requires_grad]

    @property
    def record(self) -> StageRecord:
        """The content of its stage.json."""
        return StageRecord(
            stage=INIT, strategies=[], seed=0, settings={"name": self.name}, parent=None, old_images=True
        )

    @cached_property
    def key(self) -> str:
        """The name of its directory in the workspace."""
        return f"{INIT}-{compute_digest(self.network_id, self.model.card.model_dump(), self.name)[:10]}"

    @property
    def preprocessing(self) -> Preprocessing:
        """The model's input."""
        return self.model.preprocessing

    def create_untrained_model(self) -> FaceModel:
        """Return the same network with random weights, for a control."""
        if self.model.family not in (ONNX_FAMILY, CUSTOM_FAMILY):
            return create_untrained_model(self.model.card)
        network = copy.deepcopy(self.model.backbone)
        layers = [layer for layer in network.modules() if list(layer.parameters(recurse=False))]
        if not all(hasattr(layer, "reset_parameters") for layer in layers):
            raise FgfError(f"fgf cannot give {self.name}'s network random weights, so it can train no control for it.")
        for layer in layers:
            layer.reset_parameters()  # type: ignore[operator]
        card = Card(architecture=self.model.card.architecture, preprocessing=self.preprocessing, lineage=[])
        return FaceModel(network, card)

    def load_stage_model(self, directory: Path) -> FaceModel:
        """Load a stage's model. A custom network's code comes from `model`, never from the workspace."""
        if self.model.family != CUSTOM_FAMILY:
            model = load_model(directory)
            for name in self.frozen_weight_names:
                model.get_parameter(name).requires_grad_(False)
            return model
        card = read_card(directory / MODEL_FILE)
        assert card
        return read_model_file(directory / MODEL_FILE, card, copy.deepcopy(self.model.backbone))


@dataclass(frozen=True)
class RandomInit:
    """A network that the study builds from `model=` and trains itself."""

    settings: ModelSettings

    @property
    def name(self) -> str:
        """The network's part of the study's name."""
        return Path(self.settings.name or self.settings.family).name

    @property
    def network_id(self) -> object:
        """Identifies the network in stage keys."""
        return self.settings.model_dump()

    @cached_property
    def preprocessing(self) -> Preprocessing:
        """The network's input."""
        return get_preprocessing(self.settings)

    def create_untrained_model(self) -> FaceModel:
        """Build the network."""
        return create_model(self.settings)

    def load_stage_model(self, directory: Path) -> FaceModel:
        """Load a stage's model."""
        return load_model(directory)
