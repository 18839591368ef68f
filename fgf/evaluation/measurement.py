"""Compute the contrasts of a comparison on one benchmark, and pool them over seeds."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from statistics import mean

from torch import Tensor

from fgf.evaluation.comparison import UNTRAINED_SUFFIX, BenchmarkComparison, OperatingPoint
from fgf.evaluation.deployment import Deployment
from fgf.evaluation.scores import BenchmarkScores
from fgf.evaluation.spec import ComparisonSpec, ModelRoles
from fgf.metrics import changes
from fgf.metrics.contrasts import Contrast, RatioContrast, pool_contrasts
from fgf.metrics.forgetting import compute_forgetting_contrasts
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.metrics.scorers import EmbeddingScorer, PairScorer
from fgf.overlap.lineage import Lineages
from fgf.overlap.membership import Membership, SubjectGroups


def compare_models(
    spec: ComparisonSpec,
    scores: BenchmarkScores,
    lineages: Lineages,
    membership: Membership,
    deployments: Mapping[ModelRoles, Deployment | None],
) -> BenchmarkComparison:
    """Compare the models of `spec` at every operating point of `scores`. `deployments` has each seed's thresholds."""
    seed_comparisons = []
    for seed_spec in spec.split_by_seed():
        roles = seed_spec.first_seed
        subject_groups = lineages.resolve_groups(roles.before, roles.after, roles.control, membership)
        seed_comparisons.append(_compare_seed(seed_spec, scores, subject_groups, deployments[roles]))
    return _pool_seeds(spec, seed_comparisons) if spec.is_pooled else seed_comparisons[0]


def _compare_seed(
    spec: ComparisonSpec, scores: BenchmarkScores, subject_groups: SubjectGroups, deployment: Deployment | None
) -> BenchmarkComparison:
    roles = spec.first_seed
    scorers = {role: scores.scorers[name] for role, name in roles.names_by_role.items()}
    masks = subject_groups.masks
    contrasts_by_point = {}
    for protocol, far in product(scores.scorers[roles.evaluated_model].pairing.protocols, scores.fars):
        point = OperatingPoint(protocol, far)
        contrasts: dict[str, Contrast] = {}
        if roles.is_fine_tune:
            contrasts |= _compute_changes(scorers["before"], scorers["after"], point, subject_groups)
        if "old" in masks and masks["old"].any():
            contrasts |= compute_forgetting_contrasts(scorers, protocol, far, masks["old"], masks["unseen"])
        contrasts_by_point[point] = contrasts

    verdict_point = OperatingPoint(OVERALL_PROTOCOL, scores.verdict_far)
    if roles.is_fine_tune and changes.get_insufficient_data_reason(scorers["before"], *verdict_point):
        deployment = None
    untrained_mask = _find_untrained_mask(subject_groups)
    if deployment:
        before = scorers["before"]
        after = scorers["after"]
        cross_model = changes.create_cross_model_scorer(after, before)
        contrasts = contrasts_by_point[verdict_point]
        contrasts |= _compute_deployed_ratios(before, after, cross_model, deployment, None)
        if untrained_mask is not None and untrained_mask.any():
            ratios = {"miss_ratio": changes.compute_miss_ratio(before, after, *verdict_point, untrained_mask)}
            ratios |= _compute_deployed_ratios(before, after, cross_model, deployment, untrained_mask)
            contrasts |= {quantity + UNTRAINED_SUFFIX: ratio for quantity, ratio in ratios.items()}
    return BenchmarkComparison(
        spec=spec,
        scores=scores,
        subject_groups=subject_groups,
        untrained_mask=untrained_mask,
        contrasts_by_point=contrasts_by_point,
        deployment=deployment,
    )


def _find_untrained_mask(groups: SubjectGroups) -> Tensor | None:
    """Return the subjects that are surely outside the fine-tune, or None if no subject is known to be in it."""
    masks = groups.masks
    if not masks or not groups.new_name:
        return None
    untrained_mask = masks["others"] if "others" in masks else masks["old"] | masks["unseen"]
    return None if untrained_mask.all() else untrained_mask


def _compute_changes(
    before: PairScorer, after: PairScorer, point: OperatingPoint, subject_groups: SubjectGroups
) -> dict[str, Contrast]:
    """Compute the GAR change of each subject group, and the miss ratio, with each model at its own threshold."""
    contrasts = {"change_all": changes.compute_gar_change(before, after, *point)}
    for group, mask in subject_groups.masks.items():
        if mask.any():
            contrasts[f"change_{group}"] = changes.compute_gar_change(before, after, *point, mask)
    contrasts["miss_ratio"] = changes.compute_miss_ratio(before, after, *point)
    return contrasts


def _compute_deployed_ratios(
    before: PairScorer, after: PairScorer, cross_model: PairScorer | None, deployment: Deployment, mask: Tensor | None
) -> dict[str, RatioContrast]:
    """Compute the error ratios of replacing the model while keeping the threshold, and then the gallery too."""
    arguments = (OVERALL_PROTOCOL, deployment.threshold, mask)
    ratios = {
        "false_accept_ratio": changes.compute_false_accept_ratio(before, after, *arguments, target_far=deployment.far),
        "deployed_miss_ratio": changes.compute_deployed_miss_ratio(before, after, *arguments),
    }
    if cross_model:
        ratios["gallery_miss_ratio"] = changes.compute_deployed_miss_ratio(before, cross_model, *arguments)
    elif isinstance(after, EmbeddingScorer):
        reason = "the two models' embeddings differ in size"
        ratios["gallery_miss_ratio"] = RatioContrast.create_declined(before.weights[0], reason)
    return ratios


def _pool_seeds(spec: ComparisonSpec, seeds: list[BenchmarkComparison]) -> BenchmarkComparison:
    """Average each quantity over the seeds that have it."""
    contrasts_by_point = {}
    for point in seeds[0].contrasts_by_point:
        seed_contrasts = [seed.contrasts_by_point[point] for seed in seeds]
        pooled_contrasts = {}
        for quantity in max(seed_contrasts, key=len):
            available = [contrasts[quantity] for contrasts in seed_contrasts if quantity in contrasts]
            pooled_contrasts[quantity] = pool_contrasts(available)
        contrasts_by_point[point] = pooled_contrasts
    deployments = [seed.deployment for seed in seeds if seed.deployment]
    deployment = None
    if deployments:
        threshold = mean(deployment.threshold for deployment in deployments)
        new_threshold = mean(deployment.new_threshold for deployment in deployments)
        deployment = replace(deployments[0], threshold=threshold, new_threshold=new_threshold)
    return replace(
        next((seed for seed in seeds if seed.deployment), seeds[0]),
        spec=spec,
        contrasts_by_point=contrasts_by_point,
        deployment=deployment,
        pooled_comparisons=tuple(seeds),
    )
