"""One comparison of models on one benchmark: its contrasts, and the findings that follow from them."""

from dataclasses import dataclass
from functools import cached_property
from statistics import mean
from typing import NamedTuple, cast

from torch import Tensor

from fgf.evaluation.breakdown import GroupBreakdown, GroupRatios
from fgf.evaluation.deployment import Deployment
from fgf.evaluation.identification import Measure
from fgf.evaluation.ratios import GATED_RATIO_NAMES
from fgf.evaluation.scores import BenchmarkScores
from fgf.evaluation.spec import ComparisonSpec, Role
from fgf.metrics.changes import FlipCounts, compute_group_gar, count_flips, has_identical_scores
from fgf.metrics.contrasts import Contrast, RatioContrast, pool_contrasts
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.overlap.membership import SubjectGroups

UNTRAINED_SUFFIX = "_untrained"  # Ends the name of a ratio that counts only the subjects outside the fine-tune.
UNTRAINED_GROUPS = ("unseen", "others")  # The subject groups that the fine-tune did not train on.


class OperatingPoint(NamedTuple):
    """A protocol and a target FAR."""

    protocol: int
    far: float


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BenchmarkComparison:
    """The models of `spec`, compared on the benchmark of `scores`. Several seeds are pooled.

    Unless stated otherwise, a rate is for the overall protocol at the verdict FAR, and is the mean over seeds.
    `measurement.compare_models` creates instances.
    """

    spec: ComparisonSpec
    scores: BenchmarkScores
    subject_groups: SubjectGroups
    # By quantity, as in contrasts.csv. Only the verdict's operating point has the ratios at the deployed threshold.
    contrasts_by_point: dict[OperatingPoint, dict[str, Contrast]]
    untrained_mask: Tensor | None  # The subjects outside the fine-tune. None if no subject is known to be in it.
    deployment: Deployment | None  # None without `before` and `after`, or if the benchmark is too small.
    pooled_comparisons: tuple["BenchmarkComparison", ...] = ()  # One for each seed, if there are several.

    @property
    def name(self) -> str:
        """The name in the tables and the verdict."""
        return self.spec.name

    @property
    def seed_comparisons(self) -> tuple["BenchmarkComparison", ...]:
        """The comparison of each seed, which is this one if there is only one seed."""
        return self.pooled_comparisons or (self,)

    @property
    def contrasts(self) -> dict[str, Contrast]:
        """The contrasts at the verdict's operating point, by quantity."""
        return self.contrasts_by_point[OperatingPoint(OVERALL_PROTOCOL, self.scores.verdict_far)]

    # Findings

    def get_finding(self, quantity: str) -> str | None:
        """Return the finding of the contrast `quantity`, or None if there is no such contrast."""
        return self.contrasts[quantity].finding if quantity in self.contrasts else None

    def has_estimate(self, quantity: str) -> bool:
        """Return whether the contrast `quantity` exists and was not declined."""
        return self.get_finding(quantity) not in (None, "declined")

    @property
    def untrained_group(self) -> str | None:
        """The subject group that was not trained on, if the benchmark also has subjects that were."""
        if "change_new" not in self.contrasts:
            return None
        return next((group for group in UNTRAINED_GROUPS if self.has_estimate(f"change_{group}")), None)

    @property
    def is_fully_trained_on(self) -> bool:
        """Whether every subject is, or may be, in the fine-tune."""
        return self.untrained_mask is not None and not self.untrained_mask.any()

    @property
    def deciding_mask(self) -> Tensor | None:
        """The subjects that decide the verdict: those outside the fine-tune. None stands for all subjects."""
        return None if self.is_fully_trained_on else self.untrained_mask

    @property
    def deciding_subject_count(self) -> int:
        """The number of subjects that decide the verdict."""
        return self.count_subjects() if self.deciding_mask is None else int(self.deciding_mask.sum())

    @cached_property
    def deciding_ratios(self) -> dict[str, RatioContrast]:
        """The error ratios of the deciding subjects, by the name that they have for all subjects."""
        return {
            quantity: self.contrasts.get(quantity + UNTRAINED_SUFFIX, contrast)  # type: ignore[misc]
            for quantity, contrast in self.contrasts.items()
            if isinstance(contrast, RatioContrast) and not quantity.endswith(UNTRAINED_SUFFIX)
        }

    @cached_property
    def is_identical(self) -> bool:
        """Whether `before` and `after` have the same scores, for every seed."""
        scorers = self.scores.scorers
        return all(
            roles.before and roles.after and has_identical_scores(scorers[roles.before], scorers[roles.after])
            for roles in self.spec.seeds
        )

    @property
    def is_worse(self) -> bool:
        """Whether the deciding subjects' finding on misses or on false accepts is "worse"."""
        return "worse" in self._get_deciding_findings(*GATED_RATIO_NAMES)

    @property
    def is_threshold_valid(self) -> bool | None:
        """Whether `after` can keep the deployed threshold; None if that is inconclusive."""
        return _is_acceptable(*self._get_deciding_findings("false_accept_ratio", "deployed_miss_ratio"))

    @property
    def is_gallery_valid(self) -> bool | None:
        """Whether `after` can keep a gallery that `before` enrolled; None if that is inconclusive."""
        (finding,) = self._get_deciding_findings("gallery_miss_ratio")
        return False if finding == "declined" else _is_acceptable(finding)

    def _get_deciding_findings(self, *quantities: str) -> list[str | None]:
        ratios = self.deciding_ratios
        return [ratios[quantity].finding if quantity in ratios else None for quantity in quantities]

    # Verification rates

    def count_subjects(self, group: str = "all") -> int:
        """Return the number of subjects in `group`, which is "all" or a key of `subject_groups.masks`."""
        if group == "all":
            return len(self.scores.benchmark.subjects)
        return int(self.subject_groups.masks[group].sum())

    def compute_gar(self, role: Role, group: str = "all") -> float:
        """Return the GAR of the model in `role` on `group`, at the model's threshold over the whole benchmark."""
        mask = self.subject_groups.masks.get(group)
        scorers = [self.scores.scorers[name] for name in self.spec.get_model_names(role)]
        return mean(
            float(compute_group_gar(scorer, OVERALL_PROTOCOL, self.scores.verdict_far, mask)[0]) for scorer in scorers
        )

    @cached_property
    def rates_at_new_threshold(self) -> tuple[float, float]:
        """The deciding subjects' miss rate and FAR, with each seed's `after` at its recommended threshold."""
        miss_rates = []
        false_accept_rates = []
        for seed in self.seed_comparisons:
            if seed.deployment:
                scorer = self.scores.scorers[seed.spec.first_seed.evaluated_model]
                arguments = (OVERALL_PROTOCOL, seed.deployment.new_threshold, self.deciding_mask)
                miss_rates.append(1 - float(scorer.compute_gar_at(*arguments)[0]))
                false_accept_rates.append(float(scorer.compute_far_at(*arguments)[0]))
        return mean(miss_rates), mean(false_accept_rates)

    @cached_property
    def flip_counts(self) -> FlipCounts:
        """The numbers of pairs whose decision differs between `before` and `after`, as a mean over seeds."""
        scorers = self.scores.scorers
        seed_counts = [
            count_flips(scorers[roles.before], scorers[roles.after], OVERALL_PROTOCOL, self.scores.verdict_far)
            for roles in self.spec.seeds
            if roles.before and roles.after
        ]
        return FlipCounts(*(round(mean(counts)) for counts in zip(*seed_counts, strict=True)))

    # Conditions and demographic groups

    @cached_property
    def ratios_by_attribute(self) -> dict[str, GroupRatios]:
        """The groups' error ratios for each of `scores.breakdowns`, with findings corrected for their number."""
        if self.deployment is None:
            return {}
        breakdowns = self.scores.breakdowns
        comparison_count = len(GATED_RATIO_NAMES) * sum(len(breakdown.group_names) for breakdown in breakdowns)
        ratios_by_attribute = {breakdown.attribute: self._compute_group_ratios(breakdown) for breakdown in breakdowns}
        for group_ratios in ratios_by_attribute.values():
            for cell, ratios in group_ratios.items():
                group_ratios[cell] = {
                    name: ratio.correct_for_multiplicity(comparison_count) for name, ratio in ratios.items()
                }
        return ratios_by_attribute

    @property
    def ratios_by_group(self) -> dict[str, dict[str, RatioContrast]]:
        """The same ratios by group name, which starts with the attribute if there are several."""
        breakdowns = self.scores.breakdowns
        ratios_by_group = {}
        for breakdown in breakdowns:
            prefix = f"{breakdown.attribute} " if len(breakdowns) > 1 else ""
            for cell, ratios in self.ratios_by_attribute.get(breakdown.attribute, {}).items():
                ratios_by_group[prefix + breakdown.group_names[cell]] = ratios
        return ratios_by_group

    def _compute_group_ratios(self, breakdown: GroupBreakdown) -> GroupRatios:
        if not self.pooled_comparisons:
            roles = self.spec.first_seed
            assert roles.before and roles.after and self.deployment
            return breakdown.compute_ratios(roles.before, roles.after, self.deployment.threshold, self.deployment.far)
        seed_ratios = [
            seed.ratios_by_attribute[breakdown.attribute]
            for seed in self.pooled_comparisons
            if seed.ratios_by_attribute
        ]
        pooled_ratios: GroupRatios = {}
        for cell in breakdown.group_names:
            pooled_ratios[cell] = {
                name: cast(RatioContrast, pool_contrasts([ratios[cell][name] for ratios in seed_ratios]))
                for name in GATED_RATIO_NAMES
            }
        return pooled_ratios

    # Identification

    def compute_identification_change(self, measure: Measure, use_old_gallery: bool = False) -> Contrast | None:
        """Return the measure of `after` minus that of `before`, or None unless every seed has both."""
        identification = self.scores.identification
        changes = []
        for roles in self.spec.seeds:
            if identification is None or not roles.before or not roles.after:
                return None
            change = identification.compute_change(roles.before, roles.after, measure, use_old_gallery)
            if change is None:
                return None
            changes.append(change)
        return pool_contrasts(changes)


def _is_acceptable(*findings: str | None) -> bool | None:
    """Return False if any finding is "worse", True if all are "better" or "negligible", and otherwise None."""
    if "worse" in findings:
        return False
    return True if set(findings) <= {"better", "negligible"} else None
