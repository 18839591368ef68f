"""Create the callbacks of the `callbacks` config group for one stage."""

import math
from pathlib import Path
from typing import Any

from pytorch_lightning import Callback
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.errors import FgfError
from fgf.metrics.operating_points import DEFAULT_FARS, STRICTER_FARS
from fgf.models.card import TrainingSet
from fgf.overlap.matcher import OverlapMatcher, OverlapSource
from fgf.overlap.membership import Membership
from fgf.study.study import Study
from fgf.training.callbacks.collapse import CollapseMonitorCallback
from fgf.training.callbacks.verification import VerificationCallback
from fgf.utils.config import Config, create_component, resolve_target


def create_callbacks(study: Study, prefixes: dict[str, str], step_count: int) -> list[Callback]:
    """Return the job's callbacks. `prefixes` maps each benchmark to verify to the prefix of its keys.

    Verification and the collapse monitor come last, so that they see what other callbacks did to the weights.
    """
    settings = study.job.trainer
    context = {
        "size": study.init.preprocessing,
        "workspace": study.job.workspace,
        "every_n_steps": max(math.ceil(step_count / max(settings.verifications, 1)), 1),
    }
    callbacks = []
    for name, config in study.job.callbacks.items():
        target = resolve_target(config, f"callbacks.{name}")
        if _is_subclass(target, CollapseMonitorCallback) and not settings.stop_on_collapse:
            continue
        if not _is_subclass(target, VerificationCallback):
            callbacks.append(_create_callback(name, config))
        elif "benchmark" in config:
            callbacks.append(_create_callback(name, config, prefix=f"{name}/", **context))
        elif settings.verifications:
            for benchmark_name, prefix in prefixes.items():
                benchmark = study.data.benchmarks[benchmark_name]
                benchmark_context = {
                    "benchmark": benchmark,
                    "prefix": prefix,
                    "subsets": _create_subset_masks(benchmark, _collect_lineages(study), study.job.workspace),
                    "fars": (*DEFAULT_FARS, *STRICTER_FARS),
                    "cache_embeddings": True,
                }
                callbacks.append(_create_callback(name, config, **context, **benchmark_context))
    return sorted(callbacks, key=_get_priority)


def _is_subclass(target: Any, base: type) -> bool:
    return isinstance(target, type) and issubclass(target, base)


def _get_priority(callback: Callback) -> tuple[bool, bool]:
    return isinstance(callback, CollapseMonitorCallback), isinstance(callback, VerificationCallback)


def _create_callback(name: str, config: Config, **context: Any) -> Callback:
    callback = create_component(config, f"callbacks.{name}", **context)
    if not isinstance(callback, Callback):
        raise FgfError(f"callbacks.{name} must create a pytorch_lightning.Callback, got {type(callback)}.")
    return callback


def _collect_lineages(study: Study) -> dict[str, list[TrainingSet]]:
    """The sets are called old and new whatever their names, so that one dashboard serves every study."""
    lineages = {}
    if study.pretrained:
        lineages["old"] = study.pretrained.model.card.lineage or []
    elif "old" in study.data.tasks:
        lineages["old"] = [study.data.tasks["old"].training_set]
    return lineages | {"new": [task.training_set for task in study.data.new_tasks]}


def _create_subset_masks(
    benchmark: Benchmark, lineages: dict[str, list[TrainingSet]], workspace: Path
) -> dict[str, Tensor]:
    membership = Membership(len(benchmark.subjects), {})
    matcher = OverlapMatcher(benchmark, workspace)
    for role, lineage in lineages.items():
        set_matches = [matcher.match_training_set(training_set, OverlapSource()) for training_set in lineage]
        if None not in set_matches:
            membership.matches[role] = {}
            for matches in set_matches:
                membership.matches[role] |= matches or {}
    subsets = membership.build_subsets(membership.build_groups(["old"], ["new"]))
    return {name: subset.mask for name, subset in subsets.items()}
