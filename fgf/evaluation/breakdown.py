"""Error rates for each condition or demographic group, at one threshold for the whole benchmark."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from fgf.data.benchmark import Benchmark
from fgf.data.conditions import Conditions, GroupTable
from fgf.metrics.changes import MIN_SUBJECTS, has_identical_scores
from fgf.metrics.contrasts import RatioContrast
from fgf.metrics.groups import GroupCell, GroupedPairs
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.metrics.scorers import PairScorer

type GroupRatios = dict[GroupCell, dict[str, RatioContrast]]  # The inner keys are GATED_RATIO_NAMES.


@dataclass(frozen=True)
class GroupErrorRates:
    """The bootstrap samples of one model's error rates on one group."""

    miss_rate: Tensor
    false_accept_rate: Tensor


class GroupBreakdown:
    """One benchmark's pairs, split by the labels of one attribute.

    A group is the pairs whose two rows have a given two labels. Groups in which fewer than MIN_SUBJECTS subjects
    have genuine pairs are omitted.

    Args:
        attribute: The name of what the labels describe, such as "condition".
        labels: A string for each row of the benchmark; "" is no label.
        scorers: Each model's scorer, by name.
        far: The FAR over the whole benchmark that sets each model's threshold.
    """

    def __init__(self, attribute: str, labels: np.ndarray, scorers: dict[str, PairScorer], far: float) -> None:
        self.attribute = attribute
        self.far = far
        # The appended "" sorts first, so that rows without a label get the code -1.
        unique_labels, codes = np.unique(np.append(labels, ""), return_inverse=True)
        label_names = unique_labels[1:]
        device = next(iter(scorers.values())).weights.device
        row_codes = torch.from_numpy(codes[:-1] - 1).to(device)
        self._grouped_pairs = {name: GroupedPairs(scorer, row_codes) for name, scorer in scorers.items()}

        # The groups, their sizes and their bootstrap weights are the same for every model.
        grouped_pairs = next(iter(self._grouped_pairs.values()))
        self.genuine_scores = {}
        for cell in grouped_pairs.cells:
            genuine_scores = grouped_pairs.get_genuine_scores(cell)
            if genuine_scores.count_pairs_per_subject().count_nonzero() >= MIN_SUBJECTS:
                self.genuine_scores[cell] = genuine_scores
        self._impostor_weights = {cell: grouped_pairs.compute_impostor_weight(cell) for cell in self.genuine_scores}
        self.genuine_counts = {cell: int(scores.total_weight[0]) for cell, scores in self.genuine_scores.items()}
        self.impostor_counts = {cell: int(weight[0]) for cell, weight in self._impostor_weights.items()}
        self.group_names = {
            cell: " / ".join(dict.fromkeys(label_names[list(cell)].tolist())) for cell in self.genuine_scores
        }

    @cached_property
    def error_rates(self) -> dict[str, dict[GroupCell, GroupErrorRates]]:
        """Each model's error rates on each group, at the model's own threshold."""
        error_rates = {}
        for model_name, grouped_pairs in self._grouped_pairs.items():
            threshold = float(grouped_pairs.scorer.compute_rate(OVERALL_PROTOCOL, self.far).threshold[0])
            fars = self._compute_fars(model_name, threshold)
            error_rates[model_name] = {
                cell: GroupErrorRates(1 - grouped_pairs.compute_gar(cell, self.far), fars[cell])
                for cell in self.group_names
            }
        return error_rates

    def compute_ratios(self, before: str, after: str, deployed_threshold: float, target_far: float) -> GroupRatios:
        """Compute each group's error ratios between the models named `after` and `before`.

        As in the verdict, misses count at each model's own threshold, and false accepts at `deployed_threshold`.
        """
        fars_after = self._compute_fars(after, deployed_threshold)
        fars_before = self._compute_fars(before, deployed_threshold)
        is_identical = has_identical_scores(self._grouped_pairs[before].scorer, self._grouped_pairs[after].scorer)
        ratios: GroupRatios = {}
        for cell, genuine_scores in self.genuine_scores.items():
            misses = [self._grouped_pairs[name].apply_own_threshold(cell, self.far) for name in (after, before)]
            ratios[cell] = {
                "miss_ratio": RatioContrast.from_misses(*misses),
                "false_accept_ratio": RatioContrast.from_false_accept_rates(
                    fars_after[cell], fars_before[cell], self.impostor_counts[cell], genuine_scores, target_far
                ),
            }
            ratios[cell] = {name: ratio.mark_identical(is_identical) for name, ratio in ratios[cell].items()}
        return ratios

    def _compute_fars(self, model_name: str, threshold: float) -> dict[GroupCell, Tensor]:
        accepted_weights = self._grouped_pairs[model_name].compute_false_accept_weights(threshold)
        return {cell: accepted_weights[cell] / weight.double() for cell, weight in self._impostor_weights.items()}


def get_row_labels(table: GroupTable, benchmark: Benchmark) -> Conditions:
    """Look up each of the benchmark's rows in the user's `table`, by image path or by subject."""
    faces = benchmark.faces
    row_subjects = benchmark.pairing.subjects.numpy()
    subject_keys = list(zip(faces.ids, faces.identities, strict=True)) if benchmark.has_ids else [()] * len(faces.ids)
    if benchmark.rows_are_images:
        return table.get_conditions(benchmark.paths, [subject_keys[subject] for subject in row_subjects])
    subject_labels = table.get_conditions([""] * len(subject_keys), subject_keys)
    return {attribute: labels[row_subjects] for attribute, labels in subject_labels.items()}
