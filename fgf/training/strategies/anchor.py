"""Keep the embeddings of unlabeled reference faces where the old model put them."""

from typing import ClassVar

import numpy as np
import torch
from pydantic import NonNegativeFloat, PositiveInt
from torch import Tensor
from torch.nn.functional import cosine_similarity

from fgf.inference.embed import embed_batches
from fgf.training.sampler import IdentityBalancedBatchSampler
from fgf.training.strategies import Setup, Strategy
from fgf.utils.console import report_progress


class Anchor(Strategy):
    """Adds `per_batch` of up to `faces` reference images to each batch, and penalizes their cosine drift."""

    needs_reference: ClassVar[bool] = True

    strength: NonNegativeFloat = 15.0
    per_batch: PositiveInt = 16
    faces: PositiveInt = 2000

    def rehearsal(self, setup: Setup) -> IdentityBalancedBatchSampler | None:
        """Embed the reference images with the old model. Each image's label is its index."""
        if not self.strength:
            return None
        crops = setup.sample_balanced_crops(setup.get_reference_faces(), self.faces)
        batch_anchors = []
        with report_progress("Embedding the anchors", len(crops.faces)) as advance:
            for batch in crops.iterate_batches(errors={}):
                views = [embed_batches(setup.teacher.features, [view], setup.device) for view in (batch, batch.flip(3))]
                batch_anchors.append(torch.stack(views, dim=1))
                advance(len(batch))
        self.anchors = torch.cat(batch_anchors)  # (images, original and mirrored, embedding_size)
        indices = np.arange(len(crops.faces))
        return IdentityBalancedBatchSampler(setup.open_images(crops.faces), indices, self.per_batch, (setup.seed, 4))

    def rehearsal_loss(self, features: Tensor, labels: Tensor) -> Tensor:
        """Return the cosine distance to the nearer of two anchors, because augmentation may have mirrored the image."""
        cosines = cosine_similarity(features[:, None], self.anchors[labels], dim=2).amax(dim=1)
        return self.strength * (1 - cosines).mean()
