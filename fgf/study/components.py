"""Which of a job's Lightning components can change the weights, and so are part of its stage keys."""

from typing import TYPE_CHECKING

from fgf.data.benchmark import Benchmark
from fgf.utils.config import TARGET_KEY, Config, load_preset, resolve_target

if TYPE_CHECKING:
    from fgf.study.job import TrainJob

# Lightning's callbacks that only observe. Any other callback can say so with `is_read_only = True`.
READ_ONLY_CALLBACKS = {
    *("DeviceStatsMonitor", "LearningRateMonitor", "ThroughputMonitor", "ModelSummary", "RichModelSummary"),
    *("ModelCheckpoint", "OnExceptionCheckpoint", "RichProgressBar", "TQDMProgressBar"),
}


def collect_key_options(job: "TrainJob", benchmarks: dict[str, Benchmark]) -> Config:
    """Return the job's options of the Trainer, the modules and the callbacks that can change the weights."""
    options = job.trainer.key_options
    for name, component in {"datamodule": job.datamodule, "module": job.module}.items():
        if component != load_preset("train/config", name):
            options[name] = component
    callbacks = {name: callback for name, callback in job.callbacks.items() if not _is_read_only(name, callback)}
    if callbacks:
        options["callbacks"] = callbacks
    if any("gar/" in str(callback.get("monitor")) for callback in callbacks.values()):
        options["monitored_benchmarks"] = [benchmark.digest for benchmark in benchmarks.values()]
    return options


def _is_read_only(name: str, callback: Config) -> bool:
    callback_class = resolve_target(callback, f"callbacks.{name}")
    is_lightnings = callback[TARGET_KEY].startswith("pytorch_lightning.")
    return getattr(callback_class, "is_read_only", is_lightnings and callback_class.__name__ in READ_ONLY_CALLBACKS)
