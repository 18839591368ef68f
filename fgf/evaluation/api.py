"""`fgf.evaluate`, the Python interface of evaluation."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fgf.data.benchmark import Benchmark
from fgf.data.benchmark_factory import convert_to_strings
from fgf.evaluation.benchmarks import add_extra_benchmarks, open_primary_benchmarks
from fgf.evaluation.evaluator import run_evaluation
from fgf.evaluation.inputs import FaceModelInput, ModelInput
from fgf.evaluation.naming import resolve_models
from fgf.evaluation.results import Evaluation
from fgf.evaluation.settings import EvaluationSettings
from fgf.utils.settings import validate_config


def evaluate(
    models: Sequence[Any] | Mapping[str, Any] = (),
    benchmark: Any = None,
    *,
    benchmarks: Mapping[str, Any] | None = None,
    before: Any = None,
    after: Any = None,
    control: Any = None,
    overlap: Mapping[str, Any] | None = None,
    **options: Any,
) -> Evaluation:
    """Score models on benchmarks, and compare `after` with `before`.

    A model is a file of weights, embeddings or scores, a module from `load_model`, `wrap` or `finetune`, or an array
    with a row for each benchmark image. With several benchmarks, give a model's arrays as a dict by benchmark name.

    Args:
        models: The models to score, as a list or by name.
        benchmark: A path, a face set, or each row's image path or subject. The default is the paths in the .npz
            files, or the benchmarks that `finetune` held out.
        benchmarks: Additional benchmarks, by name.
        before: The model that the fine-tune started from. Each role is a model, or the name of one in `models`.
        after: The fine-tuned model.
        control: A model that was never trained on the old set.
        overlap: For each training set, such as "old" or "new", its identities' names or a file of them.
        **options: The options of evaluate.py: bootstrap, fars, far, threshold, tolerance, ensembles, flip, pca,
            decisions, label_decisions, groups, identify, layers, device and workspace.

    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> subjects = np.repeat(np.arange(40), 5)
    >>> clean = rng.normal(size=(40, 64))[subjects] + 0.2 * rng.normal(size=(200, 64))
    >>> noisy = clean + 2 * rng.normal(size=(200, 64))
    >>> tables = evaluate(before=clean, after=noisy, benchmark=subjects)
    >>> tables.results.loc[0, ["model", "far_target", "gar", "genuine", "impostor"]].to_dict()
    {'model': 'before', 'far_target': 0.01, 'gar': 1.0, 'genuine': 400, 'impostor': 19500}
    >>> tables.contrasts.loc[0, ["quantity", "finding"]].tolist()
    ['change_all', 'negative']
    """
    overlap_options = {name: _parse_overlap_source(source) for name, source in (overlap or {}).items()}
    settings = validate_config(EvaluationSettings, {"overlap": overlap_options, **options})
    inputs, specs = resolve_models(models, {"before": before, "after": after, "control": control})
    if benchmark is None and not benchmarks:
        benchmarks = _find_holdout_benchmarks(inputs)
    primary_benchmarks = {}
    if benchmark is not None or not benchmarks:
        primary_benchmarks = open_primary_benchmarks(benchmark, inputs, settings.workspace)
    all_benchmarks = add_extra_benchmarks(primary_benchmarks, benchmarks or {}, inputs, settings.workspace)
    return run_evaluation(all_benchmarks, inputs, specs, settings)


def _find_holdout_benchmarks(inputs: list[ModelInput]) -> dict[str, Benchmark]:
    """Return the held-out benchmarks of the last input that came from `fgf.finetune`."""
    for model_input in reversed(inputs):
        if isinstance(model_input, FaceModelInput) and model_input.model.benchmarks:
            return dict(model_input.model.benchmarks)
    return {}


def _parse_overlap_source(source: Any) -> Mapping[str, Any]:
    """Convert a path or a list of names to the options of an OverlapSource."""
    if isinstance(source, Mapping):
        return source
    if source is None or isinstance(source, str | Path):
        return {"names": source}
    return {"names": convert_to_strings(source)}
