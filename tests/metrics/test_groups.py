"""Error rates by group, against a direct count of the pairs."""

import pytest
import torch
from torch.nn.functional import normalize

from fgf.metrics.bootstrap import sample_subject_weights
from fgf.metrics.groups import GroupedPairs
from fgf.metrics.pairs import Pairing
from fgf.metrics.scorers import EmbeddingScorer
from testbed.simulation import simulate_embeddings

THRESHOLD = 0.2


@pytest.mark.parametrize("is_long_list", [False, True])
def test_cells_with_labels_above_255_match_a_direct_count(is_long_list):
    embeddings, subjects = simulate_embeddings(subject_count=30, images_per_subject=4)
    # As int8, 1 and 257 are equal, 200 is negative, and 255 is the code for no label.
    label_values = torch.tensor([-1, 1, 200, 255, 257, 70_000])
    labels = label_values[torch.randint(6, subjects.shape, generator=torch.Generator().manual_seed(0))]
    pairs = torch.combinations(torch.arange(len(subjects)))
    first_subjects, second_subjects = subjects[pairs.T]
    is_genuine = first_subjects == second_subjects
    pairing = Pairing.from_subjects(subjects)
    if is_long_list:
        pairing = Pairing.from_long_list(subjects, pairs[is_genuine], pairs[~is_genuine])
    weights = sample_subject_weights(30, 5).long()
    grouped_pairs = GroupedPairs(EmbeddingScorer(embeddings, pairing, weights.byte()), labels)

    pair_cells = labels[pairs].sort(dim=1).values
    expected_cells = sorted({tuple(cell) for cell in pair_cells[is_genuine].tolist() if cell[0] >= 0})
    assert grouped_pairs.cells == expected_cells
    is_accepted = normalize(embeddings.double())[pairs].prod(dim=1).sum(dim=1) > THRESHOLD
    cross_weights = weights[first_subjects] * weights[second_subjects]
    false_accept_weights = grouped_pairs.compute_false_accept_weights(THRESHOLD)
    for cell in expected_cells:
        is_in_cell = (pair_cells == torch.tensor(cell)).all(dim=1)
        is_impostor = is_in_cell & ~is_genuine
        genuine_weight = weights[first_subjects[is_in_cell & is_genuine]].sum(dim=0)
        assert torch.equal(grouped_pairs.get_genuine_scores(cell).total_weight, genuine_weight)
        assert torch.equal(grouped_pairs.compute_impostor_weight(cell), cross_weights[is_impostor].sum(dim=0))
        assert torch.equal(false_accept_weights[cell], cross_weights[is_impostor & is_accepted].sum(dim=0))


def test_cell_stores_only_the_weights_of_its_own_subjects():
    embeddings, subjects = simulate_embeddings(subject_count=600, images_per_subject=2)
    scorer = EmbeddingScorer(embeddings, Pairing.from_subjects(subjects))
    grouped_pairs = GroupedPairs(scorer, subjects // 2)
    assert len(grouped_pairs.cells) == 300
    assert grouped_pairs.get_genuine_scores((299, 299)).count_pairs_per_subject().tolist() == [1, 1]
