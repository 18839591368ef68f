"""Locate a fine-tune's loss and gain in the network, by giving each block its old weights back."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from statistics import mean

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from fgf.data.crops import Crops
from fgf.errors import FgfError
from fgf.evaluation.comparison import BenchmarkComparison
from fgf.evaluation.spec import ModelRoles
from fgf.inference.embed import Embedder, create_crops
from fgf.metrics.changes import compute_gar_change, compute_group_gar
from fgf.metrics.cka import compute_centered_gram_matrix, compute_cka
from fgf.metrics.contrasts import pool_contrasts
from fgf.metrics.pairs import OVERALL_PROTOCOL
from fgf.metrics.scorers import PairScorer
from fgf.models.blocks import Block, BlockView, create_block_view
from fgf.models.face_model import FaceModel

MAX_CKA_IMAGES = 200
CKA_BATCH_SIZE = 20
RESET_NAMES = ("reset", "reset_onward")  # Of one block, and of everything from that block on.


@dataclass(frozen=True, eq=False)
class ModelPair:
    """One seed's networks before and after the fine-tune."""

    roles: ModelRoles
    before: BlockView
    after: BlockView

    def reset_tensors(self, start: int, stop: int | None = None) -> FaceModel:
        """Return `after` with the old tensors in the operations from index `start` to before `stop`."""
        names = self.after.list_tensor_names(start, stop)
        return self.after.replace_tensors({name: self.before.tensors[name] for name in names})

    def compute_weight_change(self, block: Block) -> float:
        """Return the norm of the change of the block's weights, over their old norm."""
        names = [
            name for name in self.after.list_tensor_names(block.start, block.stop) if name in self.after.weight_names
        ]
        if not names:
            return np.nan
        old, new = (torch.cat([view.tensors[name].flatten() for name in names]) for view in (self.before, self.after))
        return float((new.double() - old.double()).norm() / old.double().norm())


class LayerAnalysis:
    """The blocks of the fine-tunes in `seeds`. `block_names` is the user's list, and is empty for automatic blocks."""

    def __init__(
        self, seeds: Sequence[ModelRoles], models: Mapping[str, FaceModel], block_names: Sequence[str]
    ) -> None:
        if not seeds or not all(roles.before in models and roles.after in models for roles in seeds):
            raise FgfError("layers needs before and after as networks, and not as embeddings or scores.")
        self._pairs = []
        for roles in seeds:
            before, after = (create_block_view(models[str(name)]) for name in (roles.before, roles.after))
            _check_same_network(roles, before, after)
            self._pairs.append(ModelPair(roles, before, after))
        view = self._pairs[0].after
        self.blocks = view.parse_blocks(block_names) if block_names else view.find_blocks()

    def build_table(self, comparison: BenchmarkComparison, embedder: Embedder) -> pd.DataFrame:
        """Build the rows of layers.csv for one benchmark: one for each subset and block, as means over the seeds."""
        scores = comparison.scores
        point = OVERALL_PROTOCOL, scores.verdict_far
        masks: dict[str, Tensor | None] = {"all": None}
        for group, group_mask in comparison.subject_groups.masks.items():
            if comparison.has_estimate(f"change_{group}") and not group_mask.all():
                masks[group] = group_mask
        before_scorers = [scores.scorers[str(pair.roles.before)] for pair in self._pairs]
        after_scorers = [scores.scorers[str(pair.roles.after)] for pair in self._pairs]

        def create_scorer(model: FaceModel, block: Block) -> PairScorer:
            embeddings = embedder.embed(model, f"{block.name} reset")
            return scores.benchmark.create_scorer(embeddings, after_scorers[0].weights, embedder.device)

        def compute_mean_gar(scorers: list[PairScorer], mask: Tensor | None) -> float:
            return mean(float(compute_group_gar(scorer, *point, mask)[0]) for scorer in scorers)

        rows = {}
        crops = create_crops(embedder.faces, self._pairs[0].after.model.preprocessing, embedder.workspace)
        for subset, mask in masks.items():
            for block, cka in zip(self.blocks, self._compute_ckas(crops, mask), strict=True):
                rows[subset, block] = {
                    "model": comparison.name,
                    "subset": subset,
                    "block": block.name,
                    "cka": cka,
                    "weight_change": mean(pair.compute_weight_change(block) for pair in self._pairs),
                    "far_target": scores.verdict_far,
                    "gar_before": compute_mean_gar(before_scorers, mask),
                    "gar_after": compute_mean_gar(after_scorers, mask),
                }
        for block, reset_name in product(self.blocks, RESET_NAMES):
            stop = block.stop if reset_name == "reset" else None
            scorers = [create_scorer(pair.reset_tensors(block.start, stop), block) for pair in self._pairs]
            for subset, mask in masks.items():
                scorer_pairs = zip(after_scorers, scorers, strict=True)
                change = pool_contrasts([compute_gar_change(*pair, *point, mask) for pair in scorer_pairs])
                rows[subset, block] |= {
                    f"gar_{reset_name}": compute_mean_gar(scorers, mask),
                    f"{reset_name}_change": change.estimate,
                    f"{reset_name}_low": change.interval[0],
                    f"{reset_name}_high": change.interval[1],
                }
        return pd.DataFrame(rows.values())

    def _compute_ckas(self, crops: Crops, subject_mask: Tensor | None) -> list[float]:
        """Return each block's CKA on a sample of the subjects' images, with one image of each before any second."""
        faces = crops.faces
        indices = np.lexsort([np.random.default_rng(0).random(len(faces)), faces.rank_within_identity(0)])
        if subject_mask is not None:
            image_mask: np.ndarray = subject_mask.cpu().numpy()[faces.labels]
            indices = np.compress(image_mask[indices], indices)
        pixels = crops.load(indices[:MAX_CKA_IMAGES])
        seed_ckas = []
        for pair in self._pairs:
            grams = zip(*(self._compute_grams(view, pixels) for view in (pair.before, pair.after)), strict=True)
            seed_ckas.append([np.nan if old is None or new is None else compute_cka(old, new) for old, new in grams])
        return np.mean(seed_ckas, axis=0).tolist()

    def _compute_grams(self, view: BlockView, pixels: Tensor) -> list[Tensor | None]:
        batch_outputs = [view.compute_outputs(self.blocks, batch) for batch in pixels.split(CKA_BATCH_SIZE)]
        return [
            None if outputs[0] is None else compute_centered_gram_matrix(torch.cat(outputs).float())
            for outputs in zip(*batch_outputs, strict=True)
        ]


def _check_same_network(roles: ModelRoles, before: BlockView, after: BlockView) -> None:
    before_shapes, after_shapes = ({name: one.shape for name, one in view.tensors.items()} for view in (before, after))
    if before_shapes != after_shapes or before.model.preprocessing != after.model.preprocessing:
        raise FgfError(
            f"layers exchanges weights between {roles.before} and {roles.after}, but their tensors or preprocessing "
            "differ. Give both in the same format, such as a study's stages."
        )


def describe_layers(table: pd.DataFrame) -> list[str]:
    """Return sentences on layers.csv: which blocks changed, and whose reset has the largest effect on each subset."""
    changed_blocks = list(table.block[table.weight_change > 0].unique())
    if not changed_blocks:
        return ["No block's weights have changed."]
    if len(changed_blocks) == 1 and table.block.nunique() > 1:
        return [f"Only the weights of the block {changed_blocks[0]} have changed."]
    sentences = []
    for label, rows in select_main_subsets(table).items():
        change = rows.gar_after.iloc[0] - rows.gar_before.iloc[0]
        row = rows.loc[rows.reset_change.idxmax() if change < 0 else rows.reset_change.idxmin()]
        is_clear = row.reset_low > 0 if change < 0 else row.reset_high < 0
        effect = f"the reset of {row.block} has the largest effect, {100 * row.reset_change:+.1f}"
        interval = f"[{100 * row.reset_low:+.1f}, {100 * row.reset_high:+.1f}]"
        finding = f"{effect} {interval}" if is_clear else "the reset of no single block clearly reverses that"
        sentences.append(f"On {label}, GAR changed by {100 * change:+.1f} points, and {finding}.")
    return sentences


def select_main_subsets(table: pd.DataFrame) -> dict[str, pd.DataFrame]:
    """Split layers.csv by a label of benchmark and subset. A benchmark's "all" is left out if it has other subsets."""
    tables = {}
    for benchmark_name, benchmark_rows in table.dropna(subset="reset_change").groupby("benchmark", sort=False):
        for subset, rows in benchmark_rows.groupby("subset", sort=False):
            if subset != "all":
                tables[f"{benchmark_name} ({subset} subjects)"] = rows
            elif benchmark_rows.subset.nunique() == 1:
                tables[str(benchmark_name)] = rows
    return tables
