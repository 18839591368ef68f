"""Stop a fine-tune that is destroying its model."""

from typing import Any

from pytorch_lightning import Callback, Trainer

from fgf.errors import FgfError
from fgf.training.callbacks.verification import VerificationCallback
from fgf.training.recipe import Recipe

MIN_INITIAL_GAR = 0.5  # Below it, a model has too little to lose for a collapse to be recognized.
COLLAPSED_GAR_FRACTION = 0.5
SAFE_LR = 1e-4
SAFE_RECIPE_OPTIONS = {"optimizer": "adamw", "batchnorm": "frozen", "classifier": "centroids"}


class CollapseMonitorCallback(Callback):
    """Raises when GAR is lower on every benchmark than before training, and has halved on one.

    A dip may pass, so that must hold at two consecutive verifications, or at the last. The GARs are those of the
    trainer's VerificationCallbacks, which must come before this callback.
    """

    is_read_only = True

    def __init__(self) -> None:
        self._initial_gars: list[float] = []
        self._was_collapsed = False
        self._last_checked_step = 0

    @property
    def state_key(self) -> str:
        """The key of this callback's state in stored checkpoints."""
        return "CollapseWatcher"

    def state_dict(self) -> dict[str, Any]:
        """Return the GARs before training, and the result of the last check."""
        return {"first": self._initial_gars, "was_collapsed": self._was_collapsed}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore `state_dict`."""
        self._initial_gars = state_dict["first"]
        self._was_collapsed = state_dict["was_collapsed"]

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        """Record the GARs before the first step."""
        self._last_checked_step = trainer.global_step
        if trainer.global_step == 0:
            self._initial_gars = [verification.gar for verification in _get_verifications(trainer)]

    def on_train_batch_end(self, trainer: Trainer, module: Any, outputs: Any, batch: Any, batch_idx: int) -> None:
        """Check a new verification."""
        step = trainer.global_step
        is_verified = any(verification.last_verified_step == step for verification in _get_verifications(trainer))
        if is_verified and step != self._last_checked_step:
            self._last_checked_step = step
            self._check_gars(trainer, module.recipe, is_final=False)

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        """Check the last verification."""
        self._check_gars(trainer, module.recipe, is_final=True)

    def _check_gars(self, trainer: Trainer, recipe: Recipe, is_final: bool) -> None:
        current_gars = [verification.gar for verification in _get_verifications(trainer)]
        if len(current_gars) != len(self._initial_gars):  # The run resumed with other benchmarks.
            return
        gar_pairs = list(zip(self._initial_gars, current_gars, strict=True))
        # The comparisons are negated so that a NaN counts as a loss.
        halved_pairs = [
            (initial, current)
            for initial, current in gar_pairs
            if initial >= MIN_INITIAL_GAR and not current >= COLLAPSED_GAR_FRACTION * initial
        ]
        is_collapsed = bool(halved_pairs) and not any(current >= initial for initial, current in gar_pairs)
        if is_collapsed and (self._was_collapsed or is_final):
            initial, current = halved_pairs[0]
            raise FgfError(
                f"The run has collapsed: by step {trainer.global_step:,}, GAR fell from {initial:.0%} to "
                f"{current:.0%}, and no benchmark gained. No model is saved.\n{_format_advice(recipe)} "
                "To study the collapse itself, add trainer.stop_on_collapse=false."
            )
        self._was_collapsed = is_collapsed


def _get_verifications(trainer: Trainer) -> list[VerificationCallback]:
    return [callback for callback in trainer.callbacks if isinstance(callback, VerificationCallback)]  # type: ignore[attr-defined]


def _format_advice(recipe: Recipe) -> str:
    changes = [f"finetune.lr={min(recipe.lr / 10, SAFE_LR):g}"]
    changes += [
        f"finetune.{name}={value}" for name, value in SAFE_RECIPE_OPTIONS.items() if getattr(recipe, name) != value
    ]
    return f"Try {' '.join(changes)}."
