"""The search behind strategy=auto: the strategies that gain most on validation identities within the budget."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import pandas as pd
import torch

from fgf.models.face_model import FaceModel
from fgf.models.loss_settings import LossSettings
from fgf.study.stages import Stage
from fgf.study.validation import USABLE_BUDGET_FRACTION, ErrorRatios, Validator, create_trial_stage
from fgf.training.distributed import DistributedContext
from fgf.training.strategies import Strategy
from fgf.training.strategies.anchor import Anchor
from fgf.training.strategies.nullspace import Nullspace
from fgf.training.strategies.wise import Wise
from fgf.utils.console import log_message

type Strategies = dict[str, Strategy]

# From the least to the most constrained. A change needs a new version in stages.SEARCH_CODE.
SEARCH_SPACE: list[Strategies] = [
    {"anchor": Anchor(strength=200), "nullspace": Nullspace(damping=0.05, boost=15)},
    {"anchor": Anchor(strength=60), "nullspace": Nullspace(damping=0.02, boost=10)},
    {"anchor": Anchor(strength=200), "nullspace": Nullspace(damping=0.01, boost=10)},
]
INITIAL_TRIAL_INDEX = 1
SIMULATION_STRATEGIES: Strategies = {
    "anchor": Anchor(strength=60, per_batch=8),
    "nullspace": Nullspace(damping=0.1, boost=4),
}
SIMULATION_OLD_WEIGHT_SHARE = 0.35  # It costs none of the gain on real occlusions, so it is the least that is tried.
EXTRA_MARGIN = 0.2  # It keeps the task loss active against a strong anchor, which gains more for the same cost.
OLD_WEIGHT_SHARES = (0.0, 0.1, 0.2, 0.35, 0.5, 0.7)  # Tried in turn until the budget holds.
DESCRIBED_OPTIONS = ("strength", "damping", "boost", "share")


@dataclass(frozen=True)
class TrialResult:
    """The validation scores of one trained model, mixed with `old_weight_share` of the old weights."""

    strategies: Strategies
    old_weight_share: float
    ratios: ErrorRatios
    is_within_budget: bool
    gain: float | None = None  # None for the final fine-tune, which trains on the validation identities too.

    @property
    def name(self) -> str:
        """The strategies with their main options."""
        interpolation = {"wise": Wise(share=self.old_weight_share)} if self.old_weight_share else {}
        descriptions = [_describe_strategy(*item) for item in (self.strategies | interpolation).items()]
        return " + ".join(descriptions) or "naive"

    def __str__(self) -> str:
        gain = "the final training" if self.gain is None else f"{100 * self.gain:+.1f} points on the new faces"
        return f"{self.name}: {gain}; {self.ratios}.{'' if self.is_within_budget else ' That is over the budget.'}"


@dataclass(frozen=True)
class SearchResult:
    """The chosen model, and a row for every result."""

    model: FaceModel
    trained_stage: Stage | None  # None if nothing beats the model that the search started from.
    table: pd.DataFrame


class StrategySearch:
    """Trains trials of `stage`, and then the best of them on all identities.

    `get_model(stage)` trains a stage unless it is finished, and returns its model.
    """

    def __init__(
        self,
        stage: Stage,
        get_model: Callable[..., FaceModel],
        workspace: Path,
        device: torch.device,
        context: DistributedContext,
    ) -> None:
        assert stage.search_budget and stage.validation is not None
        self._budget = stage.search_budget
        self._get_model = get_model
        self._context = context
        self._final_stage = replace(stage, search_budget=None, validation=None, loss=_increase_margin(stage.loss))
        self._parent_model = get_model(stage.parent)
        (self._task,) = stage.tasks
        self._min_share = SIMULATION_OLD_WEIGHT_SHARE if self._task.is_from_reference else 0.0
        if self._task.is_from_reference and not stage.in_sequence:  # No trial is selected, so it needs no margin.
            self._budget = self._budget.scale(1 / USABLE_BUDGET_FRACTION)
        if self._task.has_real_labels:
            self._trial_stage, new_validation_faces = create_trial_stage(self._final_stage)
            self._new_validator = Validator(new_validation_faces, self._parent_model, workspace, device)
        # The origin is the reference, so that a sequence has one budget for all of its stages.
        self._general_validator = Validator(stage.validation, get_model(stage.origin), workspace, device)
        self._results: list[TrialResult] = []

    def run(self) -> SearchResult:
        """Run the search."""
        strategies = self._select_strategies()
        if strategies:
            model, result = self._train_within_budget(strategies, is_trial=False)
            if result.is_within_budget:
                log_message(f"auto chose {result.name}.")
                return SearchResult(model, _add_strategies(self._final_stage, strategies), self._build_table(result))
        log_message(
            "Nothing that auto tried beats the original within the budget, so this stage's model is the original."
        )
        return SearchResult(self._parent_model, None, self._build_table(None))

    def _select_strategies(self) -> Strategies | None:
        """Return the best trial's strategies, or None if none gains. Without labels, no trial could measure a gain."""
        if self._task.is_from_reference:
            return SIMULATION_STRATEGIES
        if not self._task.has_real_labels:
            return SEARCH_SPACE[-1]  # It needs the least of the old weights.
        self._run_trials()
        useful_results = [result for result in self._results if result.is_within_budget and (result.gain or 0) > 0]
        return max(useful_results, key=lambda result: result.gain or 0).strategies if useful_results else None

    def _run_trials(self) -> None:
        """Run the initial trial, and then a less constrained one if it needed no old weights, or else a more.

        In a sequence, costs that are too small for the validation identities to show add up. So it has one trial.
        """
        if self._final_stage.in_sequence:
            self._train_within_budget(SEARCH_SPACE[-1], is_trial=True)
            return
        _, result = self._train_within_budget(SEARCH_SPACE[INITIAL_TRIAL_INDEX], is_trial=True)
        next_index = INITIAL_TRIAL_INDEX + 1 if result.old_weight_share else INITIAL_TRIAL_INDEX - 1
        self._train_within_budget(SEARCH_SPACE[next_index], is_trial=True)

    def _train_within_budget(self, strategies: Strategies, is_trial: bool) -> tuple[FaceModel, TrialResult]:
        """Train, and mix in the smallest share of the old weights that meets the budget, or else the largest."""
        stage = _add_strategies(self._trial_stage if is_trial else self._final_stage, strategies)
        trained_model = self._get_model(stage)
        for share in (share for share in OLD_WEIGHT_SHARES if share >= self._min_share):
            model = trained_model.clone()
            Wise(share=share).revise(model, self._parent_model)
            ratios = self._context.gather(self._general_validator.compute_error_ratios(model))[0]
            is_within_budget = not ratios.compute_excess(self._budget)
            if is_within_budget:
                break
        gain = self._context.gather(self._new_validator.compute_gain(model))[0] if is_trial else None
        result = TrialResult(strategies, share, ratios, is_within_budget, gain)
        self._results.append(result)
        log_message(f"Tried {result}")
        return model, result

    def _build_table(self, chosen: TrialResult | None) -> pd.DataFrame:
        rows = [
            {"remedies": result.name, "gain": result.gain, **asdict(result.ratios)}
            | {"within_budget": result.is_within_budget, "chosen": result is chosen}
            for result in self._results
        ]
        return pd.DataFrame(rows)


def create_fallback_strategies(is_simulation: bool) -> Strategies:
    """Return what takes the place of the default search when the general set has no identities for validation."""
    if is_simulation:
        return SIMULATION_STRATEGIES | {"wise": Wise(share=SIMULATION_OLD_WEIGHT_SHARE)}
    return {"anchor": Anchor(), "nullspace": Nullspace()}


def _add_strategies(stage: Stage, strategies: Strategies) -> Stage:
    """A strategy that the user named beside auto keeps the user's options."""
    return replace(stage, strategies=dict(sorted((strategies | stage.strategies).items())))


def _increase_margin(loss: LossSettings) -> LossSettings:
    has_margin = loss.name in ("cosface", "arcface")
    return loss.model_copy(update={"margin": min(loss.margin + EXTRA_MARGIN, 1)}) if has_margin else loss


def _describe_strategy(name: str, strategy: Strategy) -> str:
    options = strategy.options
    values = [f"{option} {options[option]:g}" for option in DESCRIBED_OPTIONS if option in options]
    return f"{name} ({', '.join(values)})"
