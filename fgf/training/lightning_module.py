"""The LightningModule."""

import copy
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from pytorch_lightning import Callback, LightningModule
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from fgf.errors import FgfError
from fgf.models.batchnorm_folding import create_folded_features_function
from fgf.models.card import ONNX_FAMILY
from fgf.models.face_model import FaceModel
from fgf.models.loss_settings import LossSettings, create_loss_settings
from fgf.models.losses import create_loss
from fgf.models.optimization import enable_channels_last
from fgf.models.trainability import make_trainable
from fgf.training import checkpoint_metadata
from fgf.training.callbacks.unreadable_images import UnreadableImagesCallback
from fgf.training.datamodule import FINETUNE_RECIPE, FaceDataModule
from fgf.training.memory import check_batch_fits
from fgf.training.optimization import Factory, create_optimizer, create_scheduler
from fgf.training.recipe import Recipe
from fgf.training.sampler import Batch
from fgf.training.strategies import Setup, Step
from fgf.training.strategies.registry import StrategyArgument, create_strategies
from fgf.utils.config import accepts_keyword

MODULE_OPTIONS = ("optimizer", "scheduler", "lr", "warmup", "drops", "weight_decay", "batchnorm", "classifier")


class _UnfinishedRun(NamedTuple):
    """Holds the model that the strategies protect, so that it is not registered as a submodule."""

    initial_model: FaceModel


class FaceLightningModule(LightningModule):
    """Trains a face model in place, on a FaceDataModule, with a loss and any strategies against forgetting.

    It logs `train/loss`, `train/task_loss` and `train/NAME_loss` for each strategy that has a term. When `fit` ends,
    `model` has its new classifier and lineage, and is ready for `fgf.evaluate` and `fgf.export`.

    Args:
        model: From `fgf.load_model` or `fgf.wrap`.
        loss: A name from conf/loss, a dict with a `name` or a `_target_`, or a class. A class gets `embedding_size`
            and `num_classes` if it takes them, and its instances map (features, labels) to a scalar.
        strategy: A name, an instance, or a list of them.
        compile: Whether to run the backbone through `torch.compile`.
        options: The recipe's `lr`, `weight_decay`, `optimizer`, `scheduler`, `warmup`, `drops`, `batchnorm` and
            `classifier`. `optimizer` and `scheduler` may also be classes or partial functions. The defaults are
            those of a fine-tune, unless the model is untrained.
    """

    loss: nn.Module  # Created in `setup`, from the DataModule's class count.

    def __init__(
        self,
        model: FaceModel,
        loss: str | Mapping[str, Any] | LossSettings | Factory = "cosface",
        strategy: StrategyArgument = (),
        *,
        compile: bool = False,
        **options: Any,
    ) -> None:
        super().__init__()
        if not isinstance(model, FaceModel):
            raise FgfError(f"model must be a face model, got {type(model).__name__}. For a module, use fgf.wrap first.")
        if isinstance(loss, nn.Module):
            raise FgfError(f"loss must be a class or a partial function, got an instance of {type(loss).__name__}.")
        for name in set(options) - set(MODULE_OPTIONS):
            raise FgfError(
                f"FaceLightningModule has no option {name}. It takes {', '.join(MODULE_OPTIONS)}; "
                "the DataModule sets the batches, and the Trainer sets the length of the run."
            )
        self.model = model
        self.loss_source = loss if callable(loss) else create_loss_settings(loss)
        self.strategies = {name: copy.copy(one) for name, one in create_strategies(strategy).items()}
        self.factories = {name: options.pop(name) for name in ("optimizer", "scheduler") if callable(options.get(name))}
        is_untrained = model.card.lineage == []
        self.recipe = Recipe.create(**options if is_untrained else FINETUNE_RECIPE | options)
        self.uses_compile = compile
        loss_name = getattr(self.loss_source, "name", "custom")
        hyperparameters = self.recipe.model_dump(mode="json", include=set(MODULE_OPTIONS))
        self.save_hyperparameters(hyperparameters | {"loss": loss_name, "strategy": list(self.strategies)})

        self.class_ids: list[str] = []  # The identity behind each class of `loss`.
        self._unfinished_run: _UnfinishedRun | None = None
        self._rehearsing_names: list[str] = []
        self._strategy_parameters: list[Tensor] = []  # Not registered, because DDP would wait for their gradients.

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls, checkpoint_path: str | Path, map_location: Any = "cpu", strict: bool = True, **arguments: Any
    ) -> Self:
        """Restore a module without running code from the file. `arguments` override those that it was created with.

        A checkpoint names no code, so pass again any network, loss, strategy, optimizer or scheduler of your own.
        """
        checkpoint = checkpoint_metadata.read_checkpoint(Path(checkpoint_path), map_location)
        module = cls(**checkpoint_metadata.restore_arguments(checkpoint, arguments, checkpoint_path))
        initial_model = module.model.clone()
        initial_model.backbone.load_state_dict(checkpoint_metadata.get_initial_weights(checkpoint))
        module._unfinished_run = _UnfinishedRun(initial_model)
        module._create_loss(checkpoint_metadata.get_class_ids(checkpoint))
        module.load_state_dict(checkpoint["state_dict"], strict=strict)
        return module

    def forward(self, images: Tensor) -> Tensor:
        """Map uint8 RGB images at the model's input size to unit-length embeddings."""
        return self.model(images)

    def configure_callbacks(self) -> list[Callback]:
        """Make sure that unreadable training images are reported."""
        is_reported = any(isinstance(callback, UnreadableImagesCallback) for callback in self.trainer.callbacks)  # type: ignore[attr-defined]
        return [] if is_reported else [UnreadableImagesCallback()]

    def setup(self, stage: str) -> None:
        """Create the classifier and prepare the strategies. This is deterministic, so no checkpoint stores it."""
        if stage != "fit":
            return
        datamodule = self._get_datamodule()
        is_factory = callable(self.loss_source)
        datamodule.adapt_to_loss(
            accepts_keyword(self.loss_source, "num_classes") if is_factory else self.loss_source.has_classifier  # type: ignore[arg-type, union-attr]
        )
        # A module from a checkpoint has trained weights, but its strategies must see the initial ones.
        trained_weights = None
        if self._unfinished_run:
            trained_weights = copy.deepcopy(self.model.state_dict())
            self.model.load_state_dict(self._unfinished_run.initial_model.state_dict())
        self._prepare_model()
        self._trainable_weights = [weight for weight in self.model.parameters() if weight.requires_grad]
        if self.trainer.world_size > 1:
            _freeze_unused_weights(self.model)
        self.strategy_setup = Setup(
            self.model,
            datamodule.old_faces,
            self.recipe.model_copy(update={"batch_size": datamodule.batch_size, "augment": datamodule.augment}),
            datamodule.seed,
            datamodule.workspace,
            datamodule.decoded_cache_gb,
            datamodule.reference_faces,
            datamodule.train_faces,
        )
        self._unfinished_run = _UnfinishedRun(self.strategy_setup.initial_model)
        if self.class_ids != datamodule.train_faces.ids:
            self._create_loss(datamodule.train_faces.ids)
            if self.recipe.classifier == "centroids" and self._has_class_centers():
                self.loss.weight.data = self.strategy_setup.compute_centroids(datamodule.train_faces).cpu()
        self._prepare_strategies(datamodule)
        if self.trainer.strategy.root_device.type == "cpu":
            image_count = datamodule.batch_size + sum(sampler.batch_size for sampler in datamodule.rehearsal_samplers)
            check_batch_fits(self.model, image_count // self.trainer.num_nodes)
        if trained_weights is not None:
            self.model.load_state_dict(trained_weights)

    def configure_optimizers(self) -> Any:
        """Return the optimizer, with a scheduler that advances at every step."""
        parameters = [weight for weight in self.parameters() if weight.requires_grad] + self._strategy_parameters
        # Lightning cannot clip the gradients of a fused optimizer under mixed precision.
        clips_scaled_gradients = bool(self.trainer.gradient_clip_val) and "mixed" in self.trainer.precision
        fused = self.device.type == "cpu" and not clips_scaled_gradients
        optimizer = create_optimizer(parameters, self.recipe, self.factories.get("optimizer"), fused)
        step_count = self.trainer.estimated_stepping_batches
        scheduler = create_scheduler(optimizer, self.recipe, self.factories.get("scheduler"), step_count)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_train_start(self) -> None:
        """Set each layer's mode, and choose the quickest form of the forward pass."""
        self.train()
        for layer in self.model.modules():
            if isinstance(layer, _BatchNorm):
                has_frozen_weights = layer.affine and not layer.weight.requires_grad
                layer.train(self.recipe.batchnorm == "update" and not has_frozen_weights)
        self._compute_features: Callable[[Tensor], Tensor] = self.model.features
        if self.uses_compile:
            self._compute_features = torch.compile(self.model.features)
        elif not self.on_gpu:
            self._compute_features = create_folded_features_function(self.model)

    def on_train_batch_start(self, batch: list[Batch], batch_idx: int) -> None:
        """Seed dropout from the batch's index, so that a checkpoint needs no random state."""
        entropy = [self.strategy_setup.seed, batch[0].batch_index, self.global_rank]
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        if self.on_gpu:
            torch.cuda.manual_seed(seed)
        else:
            torch.default_generator.manual_seed(seed)

    def training_step(self, batch: list[Batch], batch_idx: int) -> Tensor:
        """Return the task loss plus each strategy's terms."""
        labels = batch[0].labels
        pixels = batch[0].images if len(batch) == 1 else torch.cat([part.images for part in batch])
        step = Step(pixels, self._compute_features(pixels).float(), self.strategy_setup, labels)
        task_features, *rehearsal_features = step.features.split([len(part.labels) for part in batch])
        with torch.autocast(self.device.type, enabled=False):
            task_loss = self.loss(task_features, labels)

        loss = task_loss
        terms: dict[str, Tensor | float] = dict.fromkeys(self.strategies, 0.0)
        for name, features, part in zip(self._rehearsing_names, rehearsal_features, batch[1:], strict=True):
            if len(features):
                terms[name] = self.strategies[name].rehearsal_loss(features, part.labels)
                loss = loss + terms[name]
        step_terms = {name: strategy.loss(step) for name, strategy in self.strategies.items()}
        loss = loss + sum(step_terms.values())
        self._log_losses(loss, task_loss, {name: terms[name] + step_terms[name] for name in terms})
        return loss

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        """Let the strategies change the gradients, before Lightning clips them."""
        for strategy in self.strategies.values():
            strategy.adjust_gradients()

    def optimizer_step(self, *args: Any, **kwargs: Any) -> None:
        """Let the strategies change the weights after each step."""
        super().optimizer_step(*args, **kwargs)
        for strategy in self.strategies.values():
            strategy.adjust_weights()

    def on_train_epoch_end(self) -> None:
        """Clear the gradients. Lightning would apply them again after weight averaging's BatchNorm epoch."""
        for optimizer in self.trainer.optimizers:
            optimizer.zero_grad()

    def on_fit_end(self) -> None:
        """Finish the strategies, and record the classifier and the training data in the model."""
        model = self.model.to(self.trainer.strategy.root_device)  # Lightning has moved it to the CPU.
        for strategy in self.strategies.values():
            strategy.finish(self.strategy_setup)
        for strategy in self.strategies.values():
            if strategy.after_training:
                strategy.revise(model, self.strategy_setup.initial_model)
        for weight in self._trainable_weights:
            weight.requires_grad_(True)
        model.cpu().eval()

        loss_settings = None if callable(self.loss_source) else self.loss_source.to_stored()
        step_count = model.card.steps + self.trainer.global_step
        changes = {"loss": loss_settings, "classes": self.class_ids, "steps": step_count}
        model.card = model.card.model_copy(update=changes)
        model.classifier = self.loss.state_dict()
        if not self._has_class_centers():
            model.classifier.pop("weight", None)  # Strategies would take it for the class centres.
        datamodule = self._get_datamodule()
        datamodule.get_provenance().record_in(model)
        model.benchmarks = datamodule.benchmarks
        self._unfinished_run = None

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add the strategies' parameters, and what `load_from_checkpoint` needs."""
        checkpoint["strategy_parameters"] = self._strategy_parameters
        initial_model = self._unfinished_run.initial_model if self._unfinished_run else self.model
        checkpoint_metadata.add_metadata(checkpoint, self, initial_model)

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Restore the strategies' parameters."""
        saved_parameters = checkpoint.get("strategy_parameters", [])
        for parameter, saved_parameter in zip(self._strategy_parameters, saved_parameters, strict=True):
            parameter.data.copy_(saved_parameter)

    def has_finite_state(self) -> bool:
        """Return whether every weight and buffer is finite."""
        return all(bool(tensor.isfinite().all()) for tensor in self.state_dict().values())

    def _get_datamodule(self) -> FaceDataModule:
        datamodule = self.trainer.datamodule  # type: ignore[attr-defined]
        if not isinstance(datamodule, FaceDataModule):
            raise FgfError(f"trainer.fit needs datamodule=fgf.FaceDataModule(...), got {datamodule!r}.")
        if datamodule.preprocessing != self.model.preprocessing:
            raise FgfError(
                f"The DataModule's preprocessing ({datamodule.preprocessing}) differs from the model's "
                f"({self.model.preprocessing}). Give it model.preprocessing."
            )
        return datamodule

    def _prepare_model(self) -> None:
        model = self.model
        if model.family == ONNX_FAMILY and self.recipe.batchnorm == "update":
            raise FgfError("An ONNX graph keeps its BatchNorm statistics as they are. Set finetune.batchnorm=frozen.")
        make_trainable(model)
        enable_channels_last(model.to(self.trainer.strategy.root_device))

    def _create_loss(self, class_ids: list[str]) -> None:
        self._embedding_size = self.model.get_embedding_size()
        self.class_ids = class_ids
        self.loss = create_loss(self.loss_source, self._embedding_size, len(class_ids))

    def _has_class_centers(self) -> bool:
        weight = getattr(self.loss, "weight", None)
        return isinstance(weight, Tensor) and weight.shape == (len(self.class_ids), self._embedding_size)

    def _prepare_strategies(self, datamodule: FaceDataModule) -> None:
        samplers = {}
        for name, strategy in self.strategies.items():
            self.strategy_setup.check_requirements(name, strategy)
            strategy.prepare(self.strategy_setup)
            sampler = strategy.rehearsal(self.strategy_setup)
            if sampler is not None:
                samplers[name] = sampler
        self._rehearsing_names = list(samplers)
        datamodule.rehearsal_samplers = list(samplers.values())
        strategies = self.strategies.values()
        self._strategy_parameters = [parameter for strategy in strategies for parameter in strategy.parameters()]

    def _log_losses(self, loss: Tensor, task_loss: Tensor, terms: dict[str, Tensor | float]) -> None:
        self.log("train/loss", loss.detach(), prog_bar=True)
        self.log("train/task_loss", task_loss.detach())
        # A penalty on the weights costs a pass over them, so it is computed only when a logger will record it.
        interval = self.trainer.log_every_n_steps  # type: ignore[attr-defined]
        is_logging_step = bool(interval) and (self.global_step + 1) % interval == 0
        for name, term in terms.items():
            if is_logging_step:
                term = term + self.strategies[name].compute_weight_penalty()
            if isinstance(term, Tensor):
                self.log(f"train/{name}_loss", term.detach())


def _freeze_unused_weights(model: FaceModel) -> None:
    """Freeze the weights that the embedding does not depend on, because DDP would wait for their gradients."""
    weights = [weight for weight in model.eval().parameters() if weight.requires_grad]
    gradients = torch.autograd.grad(model.features(model.create_dummy_batch()).sum(), weights, allow_unused=True)
    for weight, gradient in zip(weights, gradients, strict=True):
        weight.requires_grad_(gradient is not None)
