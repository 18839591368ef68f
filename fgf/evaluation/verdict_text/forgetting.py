"""The paper's question in sentences: whether the old set's subjects were forgotten in particular."""

import math

from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.verdict import Verdict

TEMPLATES = {
    "acquired": {
        "positive": "{before} has an advantage on them",
        "negative": "{before} is behind {control} on them",
        "negligible": "{before} has no advantage on them beyond 2 points",
        "inconclusive": "it is unclear whether {before} has an advantage on them",
    },
    "retained": {
        "positive": "{after} has an advantage over {control}",
        "negative": "{after} is behind {control}",
        "negligible": "{after} has no advantage beyond 2 points",
        "inconclusive": "it is unclear whether {after} has an advantage",
    },
    "forgotten": {
        "positive": "the fine-tune forgot some of it",
        "negative": "the fine-tune added to it",
        "negligible": "the fine-tune forgot less than 2 points",
        "inconclusive": "it is unclear how much the fine-tune forgot",
    },
}
TEMPLATES_WITHOUT_CONTROL = {
    "positive": "the fine-tune lost more on them than on unseen subjects",
    "negative": "the fine-tune gained more on them than on unseen subjects",
    "negligible": "the fine-tune changed them like unseen subjects, within 2 points",
    "inconclusive": "it is unclear whether the fine-tune lost more on them than on unseen subjects",
}


def format_forgetting(verdict: Verdict) -> list[str]:
    """Return a paragraph for each benchmark on which forgetting could be measured."""
    names = {
        "before": verdict.get_shared_name("before") or "the old model",
        "after": verdict.name,
        "control": verdict.get_shared_name("control") or "the control",
    }
    paragraphs = []
    for benchmark_name, comparison in verdict.comparisons.items():
        contrasts = {quantity: comparison.contrasts[quantity] for quantity in TEMPLATES.keys() & comparison.contrasts}
        if not contrasts:
            continue
        clauses = []
        for quantity in filter(contrasts.__contains__, TEMPLATES):
            contrast = contrasts[quantity]
            templates = TEMPLATES_WITHOUT_CONTROL if list(contrasts) == ["forgotten"] else TEMPLATES[quantity]
            if contrast.decline_reason:
                clauses.append(f"{quantity} cannot be measured: {contrast.decline_reason}")
            else:
                sentence = templates[contrast.finding].format(**names)
                clauses.append(f"{sentence} ({quantity} {_format_points(comparison, quantity)})")
        if all(contrast.decline_reason for contrast in contrasts.values()):
            reason = next(iter(contrasts.values())).decline_reason
            clauses = [f"forgetting cannot be measured: {reason}"]
        scope = f"Of {benchmark_name}'s subjects, {comparison.count_subjects('old'):,} are only in the old set"
        is_unclear = any(contrast.finding == "inconclusive" for contrast in contrasts.values())
        margin = " A finding needs its whole interval beyond 2 points." if is_unclear else ""
        paragraphs.append(f"{scope}: {'; '.join(clauses)}.{margin}{_format_control_count(comparison)}")
    return paragraphs


def _format_control_count(comparison: BenchmarkComparison) -> str:
    control_count = len(comparison.spec.get_model_names("control"))
    seed_count = len(comparison.spec.seeds)
    if 0 < control_count < seed_count:
        return f" Acquired and retained rest on {control_count} of the {seed_count} seeds. The others have no control."
    return ""


def _format_points(comparison: BenchmarkComparison, quantity: str) -> str:
    """Format a difference of rates in percentage points, with its interval and its range over seeds."""
    contrast = comparison.contrasts[quantity]
    low, high = contrast.interval
    text = f"{100 * contrast.estimate:+.1f} points"
    if not math.isnan(low):
        text += f" [{100 * low:+.1f}, {100 * high:+.1f}]"
    seed_estimates = [
        100 * seed.contrasts[quantity].estimate for seed in comparison.seed_comparisons if quantity in seed.contrasts
    ]
    if len(seed_estimates) > 1:
        text += f", seeds {min(seed_estimates):+.1f} to {max(seed_estimates):+.1f}"
    return text
