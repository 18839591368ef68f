"""The option `pca`: project embeddings onto the principal components of the benchmark's training split."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from fgf.data.benchmark import Benchmark
from fgf.data.face_set import FaceSet
from fgf.errors import FgfError
from fgf.overlap.exclusion import exclude_benchmark_subjects


def open_pca_training_faces(benchmark: Benchmark) -> FaceSet:
    """Open the benchmark's training split, without the identities that are also test subjects."""
    faces = exclude_benchmark_subjects(benchmark.open_training_split(), benchmark)
    if not len(faces):
        raise FgfError(
            f"pca is fitted on DFW's training split, but every identity in it is a subject of {benchmark.name}. "
            "The benchmark must be the test split."
        )
    return faces


def project_embeddings(embeddings: Tensor, training_embeddings: Tensor, max_components: int) -> Tensor:
    """Fit a PCA on the normalized `training_embeddings`, and apply it to the normalized `embeddings`."""
    from sklearn.decomposition import PCA

    pca = PCA(min(max_components, *training_embeddings.shape), svd_solver="full")
    pca.fit(normalize(training_embeddings).numpy())
    return torch.from_numpy(pca.transform(normalize(embeddings).numpy()))
