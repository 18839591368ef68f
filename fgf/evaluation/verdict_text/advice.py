"""The verdict's headline, and its one next step."""

import math

from fgf.evaluation.gate import Check
from fgf.evaluation.verdict import Verdict
from fgf.evaluation.verdict_text.table import format_threshold
from fgf.metrics.noninferiority import estimate_required_subject_factor
from fgf.utils.formatting import format_list

MIN_SAMPLE_SIZE_FACTOR = 1.2  # A suggested benchmark size is at least this multiple of the current size.
MAX_SAMPLE_SIZE_FACTOR = 100  # A larger estimate is too uncertain to print.


def format_headline(verdict: Verdict) -> str:
    """Return the outcome as one sentence."""
    name = verdict.name
    before = verdict.get_shared_name("before") or "the old models"
    if verdict.spec.is_pooled:
        name += f", over {len(verdict.spec.seeds)} seeds,"
    if verdict.spec.is_superseded:
        return f"INSUFFICIENT DATA: the last fine-tune that was requested did not finish, and {name} is an earlier one."
    if verdict.outcome == "fail":
        return f"FAIL: {name} is worse than {before} on {format_list(verdict.find_benchmarks('fail'))}."
    if verdict.outcome == "insufficient_data":
        undecided = format_list(verdict.find_benchmarks("insufficient_data")) or "subjects that it was not trained on"
        return f"INSUFFICIENT DATA: {name} may be worse than {before} on {undecided}."
    if verdict.is_identical:
        cause = ", because auto found nothing better within its budget" if _uses_search(verdict) else ""
        return f"PASS: {name} has the same scores as {before}{cause}."
    improved = _find_improved_benchmarks(verdict)
    if not improved:
        return f"PASS: {name} is within tolerance of {before} on {format_list(list(verdict.benchmark_outcomes))}."
    others = [benchmark for benchmark in verdict.benchmark_outcomes if benchmark not in improved]
    remainder = f", and within tolerance on {format_list(others)}" if others else ""
    return f"PASS: {name} is better than {before} on {format_list(improved)}{remainder}."


def format_next_step(verdict: Verdict) -> str:
    """Return what to do about the outcome. It never suggests what was already done."""
    if verdict.spec.is_superseded:
        return "repeat the last train.py command until it finishes."
    if verdict.outcome == "fail":
        return _advise_on_failure(verdict)
    if verdict.outcome == "insufficient_data":
        return _advise_on_missing_data(verdict)
    if verdict.is_identical:
        return "keep the old model" + (", or allow a larger budget=." if _uses_search(verdict) else ".")
    if _lacks_real_benchmark(verdict):
        return "measure the gain on real faces before you deploy it."
    if not _find_improved_benchmarks(verdict):
        step = "it is not clearly better on any benchmark, but you may deploy it"
    elif list(verdict.comparisons) == ["new"]:
        step = "test other faces before you deploy it, by training with data.general.root=DIR"
    else:
        step = (
            "deploy one seed's model at its own threshold" if verdict.spec.is_pooled else "deploy it at that threshold"
        )
    gallery_checks = [check for check in _list_checks(verdict) if check.quantity == "gallery_miss_ratio"]
    if any(check.outcome == "fail" or check.ratio.decline_reason for check in gallery_checks):
        step += ", and enrol the gallery again"
    return f"{step}."


def format_missing_evidence(verdict: Verdict) -> list[str]:
    """Return a paragraph that asks for a real benchmark, if a fine-tune without labels has none."""
    if not _lacks_real_benchmark(verdict):
        return []
    return [
        f"It was trained on {verdict.label_free_source}, which are no evidence of a gain. Add real, labelled faces of "
        "the new kind with benchmarks.real.root=DIR."
    ]


def _lacks_real_benchmark(verdict: Verdict) -> bool:
    return bool(verdict.label_free_source) and set(verdict.benchmark_outcomes) <= {"general", "old"}


def _advise_on_failure(verdict: Verdict) -> str:
    failed_checks = [check for check in _list_checks(verdict) if check.is_gated and check.outcome == "fail"]
    deployment = verdict.deployment
    if deployment and all(check.quantity != "miss_ratio" and not check.group for check in failed_checks):
        comparison = verdict.comparisons[deployment.benchmark_name]
        threshold = "a new one" if verdict.spec.is_pooled else format_threshold(deployment.new_threshold, comparison)
        return f"do not deploy it at the old threshold. It needs {threshold}."
    if verdict.spec.strategies is None or verdict.spec.is_upper_bound:  # It is not a fine-tune of this workspace.
        return "keep the old model."
    if _uses_search(verdict):
        if "wise" in verdict.spec.strategies:
            return "keep the old model, or raise strategy.wise.share."
        return "keep the old model, or mix in more of its weights with 'strategy=[auto,wise]' strategy.wise.share=0.3."
    if verdict.spec.has_auto_alternative:
        return "use the verdict on this study's strategy=auto fine-tune, which is already trained."
    general_option = "" if "general" in verdict.comparisons else " and data.general.root=DIR"
    return f"train with strategy=auto{general_option}."


def _advise_on_missing_data(verdict: Verdict) -> str:
    requests = []
    for name in verdict.find_benchmarks("insufficient_data"):
        comparison = verdict.comparisons[name]
        checks = [check for check in verdict.checks[name] if check.is_gated and check.outcome != "pass"]
        reasons = [check.ratio.decline_reason for check in checks if check.ratio.decline_reason]
        if not reasons and any(math.isnan(check.ratio.interval[1]) for check in checks):
            return "evaluate without bootstrap=0, because the gate needs confidence intervals."
        has_subjects = comparison.scores.benchmark.has_subjects
        unit = "subjects" if has_subjects else "genuine pairs"
        size = (
            comparison.deciding_subject_count if has_subjects else len(comparison.scores.benchmark.pairing.listed_pairs)
        )
        factors = [estimate_required_subject_factor(check.ratio, check.tolerance) for check in checks]
        if reasons:
            requests.append(f"more {unit} on {name} ({reasons[0]})")
        elif factors and all(factor <= MAX_SAMPLE_SIZE_FACTOR for factor in factors):
            required_size = float(f"{max(*factors, MIN_SAMPLE_SIZE_FACTOR) * size:.2g}")
            requests.append(f"about {required_size:,.0f} {unit} on {name}")
        elif any(check.quantity == "miss_ratio" and check.ratio.has_few_errors for check in checks):
            requests.append(f"more or harder {unit} on {name}, which has too few misses")
        else:
            requests.append(f"more {unit} on {name}")
    if not requests:
        return "add a benchmark of subjects that were not trained on, as benchmarks.NAME.root=DIR."
    return f"test {format_list(requests)}."


def _list_checks(verdict: Verdict) -> list[Check]:
    return [check for checks in verdict.checks.values() for check in checks]


def _uses_search(verdict: Verdict) -> bool:
    return "auto" in (verdict.spec.strategies or [])


def _find_improved_benchmarks(verdict: Verdict) -> list[str]:
    real_checks = {name: verdict.checks[name] for name in verdict.benchmark_outcomes}
    return [name for name, checks in real_checks.items() if checks and checks[0].ratio.finding == "better"]
