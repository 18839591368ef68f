"""The gate: a non-inferiority test. A model passes when harm is ruled out, and not when it is merely unproven."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from fgf.evaluation.comparison import BenchmarkComparison
from fgf.metrics.contrasts import RatioContrast
from fgf.metrics.noninferiority import Outcome, classify_ratio
from fgf.utils.settings import Settings


class Tolerance(Settings):
    """The largest error ratios, after over before, that a passing model's confidence intervals may reach."""

    miss_ratio: Annotated[float, Field(ge=1)] = 1.25
    false_accept_ratio: Annotated[float, Field(ge=1)] = 2.0


@dataclass(frozen=True)
class Check:
    """One error ratio of the verdict, and its tolerance."""

    quantity: str  # As in contrasts.csv.
    ratio: RatioContrast
    tolerance: float
    outcome: Outcome
    is_gated: bool = True
    group: str = ""  # The condition or demographic group, if the ratio is not of the whole benchmark.


def run_checks(comparison: BenchmarkComparison, tolerance: Tolerance) -> list[Check]:
    """Check each ratio of the deciding subjects, and add a check for each group that is worse.

    The old gallery is reported but not gated, because it can be enrolled again. A group is too small to rule harm
    out, so it counts only if its finding is worse.
    """

    def create_check(quantity: str, ratio: RatioContrast, is_gated: bool = True, group: str = "") -> Check:
        option = "false_accept_ratio" if quantity == "false_accept_ratio" else "miss_ratio"
        limit = getattr(tolerance, option)
        outcome = classify_ratio(ratio, limit, accepts_worse=option in tolerance.model_fields_set or not is_gated)
        return Check(quantity, ratio, limit, "pass" if comparison.is_identical else outcome, is_gated, group)

    ratios = comparison.deciding_ratios
    if comparison.scores.benchmark.is_simulated:
        return [create_check("miss_ratio", ratios["miss_ratio"], is_gated=False)] if ratios else []
    gated_quantities = ["miss_ratio", "false_accept_ratio"]
    if comparison.deployment and comparison.deployment.is_explicit:
        gated_quantities.insert(1, "deployed_miss_ratio")
    checks = [create_check(quantity, ratios[quantity]) for quantity in gated_quantities if quantity in ratios]
    for group, group_ratios in comparison.ratios_by_group.items():
        for quantity, ratio in group_ratios.items():
            if ratio.finding == "worse":
                checks.append(create_check(quantity, ratio, group=group))
    if "gallery_miss_ratio" in ratios:
        checks.append(create_check("gallery_miss_ratio", ratios["gallery_miss_ratio"], is_gated=False))
    return checks
