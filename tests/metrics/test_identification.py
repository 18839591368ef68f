"""The rank of a probe's mate in two galleries."""

import pytest
import torch

from fgf.metrics.identification import Galleries, IdentificationScorer


@pytest.mark.parametrize(("ranks_separately", "expected_rates"), [(True, [0.5, 1, 1]), (False, [0, 0.5, 1])])
def test_other_gallery_competes_only_in_a_joint_search(ranks_separately, expected_rates):
    # Both probes are closest to a subject of the other gallery. The second also prefers a non-mate of its own.
    embeddings = torch.cat([torch.eye(4), torch.tensor([[2.0, 0, 3, 1], [3, 0, 2, 1]])])
    galleries = Galleries(*torch.arange(6).view(3, 2), ranks_separately)
    scorer = IdentificationScorer(embeddings, embeddings, galleries, torch.tensor([0, 1, 2, 3, 0, 3]), torch.ones(4, 1))
    assert [scorer.compute_rank_rate(rank).item() for rank in (1, 2, 3)] == expected_rates
