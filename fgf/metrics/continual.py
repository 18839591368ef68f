"""The measures of continual learning (Lopez-Paz and Ranzato, 2017; Chaudhry et al., 2018)."""

import torch
from torch import Tensor


def compute_continual_measures(gar_matrix: Tensor) -> dict[str, Tensor]:
    """Return bootstrap samples of each measure.

    `gar_matrix` has shape (1 + stages, tasks, samples). Entry [i, j] is the GAR on task j after stage i, where stage 0
    is the initial model. Transfer and forgetting need one stage for each of at least two tasks, so joint training has
    only `average` and `gain`.

    >>> gar_matrix = torch.tensor([[0.5, 0.4], [0.9, 0.5], [0.7, 0.8]])[:, :, None]
    >>> {name: round(float(samples), 2) for name, samples in compute_continual_measures(gar_matrix).items()}
    {'average': 0.75, 'gain': 0.3, 'backward_transfer': -0.2, 'forward_transfer': 0.1, 'forgetting': 0.2}
    """
    initial_gars = gar_matrix[0]
    stage_gars = gar_matrix[1:]
    final_gars = gar_matrix[-1]
    task_count = gar_matrix.shape[1]
    measures = {"average": final_gars.mean(dim=0), "gain": (final_gars - initial_gars).mean(dim=0)}
    if task_count > 1 and len(stage_gars) == task_count:
        tasks = torch.arange(task_count)
        post_training_gars = stage_gars[tasks, tasks]  # Of each task, right after the stage that trains on it.
        pre_training_gars = stage_gars[tasks[:-1], tasks[1:]]  # Right before that stage, from the second task on.
        best_earlier_gars = stage_gars[:-1].amax(dim=0)
        measures["backward_transfer"] = (final_gars - post_training_gars)[:-1].mean(dim=0)
        measures["forward_transfer"] = (pre_training_gars - initial_gars[1:]).mean(dim=0)
        measures["forgetting"] = (best_earlier_gars - final_gars)[:-1].mean(dim=0)
    return measures
