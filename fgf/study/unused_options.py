"""Refuse an option that the user gave and that nothing would read."""

import re
from typing import TYPE_CHECKING, NamedTuple

from fgf.errors import FgfError
from fgf.study.data_sources import DATA_SOURCES, READER_OPTIONS_PATTERN

if TYPE_CHECKING:
    from fgf.study.job import TrainJob

UNUSED_OPTIONS_BY_LOSS = {"softmax": r"loss\.(scale|margin)", "contrastive": r"loss\.scale|\w+\.classifier"}


class _Rule(NamedTuple):
    applies: object
    key_pattern: str
    reason: str


def reject_unused_options(job: "TrainJob", explicit_keys: set[str]) -> None:
    """Raise for the first of `explicit_keys` that would have no effect on `job`."""
    for rule in _list_rules(job):
        unused_keys = [key for key in sorted(explicit_keys) if re.fullmatch(rule.key_pattern, key)]
        if rule.applies and unused_keys:
            raise FgfError(f"{unused_keys[0]} would have no effect, because {rule.reason}. Leave it out.")


def _list_rules(job: "TrainJob") -> list[_Rule]:
    data = job.data
    source = DATA_SOURCES[data.name]
    loss_name = job.loss.name
    has_old_set = data.old.root or data.pretrains_on_first_task or "old" in source.built_in_sets
    has_general_set = data.general.root or data.general.download or "general" in source.built_in_sets
    has_benchmark = job.benchmark.root or source.has_built_in_benchmark
    is_hub_model = (job.model.name or "").startswith("hf")
    return [
        _Rule(job.init, r"model(\..*)?", "init= brings its own network"),
        _Rule(job.init, r"pretrain\..*", "init= takes the place of pretraining"),
        _Rule(True, r"init_recipe\..*", "it is only a preset; use finetune.KEY"),
        _Rule(is_hub_model, r"model\.(size|args.*)", "a model from the hub has its own"),
        *(_Rule(True, pattern, reason) for pattern, reason in source.unused_options.items()),
        _Rule(not has_old_set, r"data\.old\.(?!root).*", "there is no data.old.root"),
        _Rule(not has_general_set, r"data\.general\.(?!root|download).*", "there is no data.general.root"),
        _Rule(data.general.download, r"data\.general\.root", "data.general.download takes its place"),
        _Rule(True, r"data\.general\.(without_benchmark|from_benchmark|name)", "the general set is not trained on"),
        _Rule(True, r"data\.(old|general)\.simulate", "occlusions are simulated for the new set, data.new"),
        _Rule(data.name == "lfw", r"data\.(old|new)\.labels", "data=lfw splits one labelled set; see data=custom"),
        _Rule(not data.task_count, r"data\.(base_fraction|task_split)", "there is no data.task_count"),
        _Rule(True, r"data\.pretrains_on_first_task", "it follows from init= and data.old.root"),
        _Rule(True, r"simulation_(recipe|loss).*", "it is only a preset; use finetune.KEY and loss="),
        _Rule(
            data.new.simulate
            and not (data.new.root or data.new.from_benchmark or data.sequence or source.built_in_sets),
            r"data\.new\.(?!simulate|name).*",
            "without data.new.root, the occlusions are drawn on the general set's faces",
        ),
        _Rule(True, r"data\.(old|new)\.download", "only data.general can be downloaded"),
        _Rule(data.new.from_benchmark, rf"data\.new\.(root|{READER_OPTIONS_PATTERN})", "the set is the benchmark's"),
        _Rule(not has_benchmark, r"benchmark\.(?!root).*", "there is no benchmark.root"),
        _Rule(True, UNUSED_OPTIONS_BY_LOSS.get(loss_name, ""), f"loss={loss_name} has no such part"),
        _Rule(not job.logger.wandb, r"logger\.(project|entity|faces)", "it is W&B's, and logger=csv sends nothing"),
    ]
