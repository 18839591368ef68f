"""The options of an evaluation, and the FARs that follow from them."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

from fgf.data.datasets.factory import DEFAULT_WORKSPACE
from fgf.evaluation.gate import Tolerance
from fgf.metrics.operating_points import DEFAULT_FAR, DEFAULT_FARS, STRICTER_FARS
from fgf.overlap.matcher import OverlapSource
from fgf.utils.settings import Settings, UserPath

BlockName = Annotated[str, Field(coerce_numbers_to_str=True, strict=False)]
Far = Annotated[float, Field(gt=0, lt=1)]


class EvaluationSettings(Settings):
    """The options that `evaluate.py` and `fgf.evaluate` share."""

    overlap: dict[str, OverlapSource] = Field(default_factory=dict)  # By training set name.
    decisions: UserPath | None = None  # An edited copy of overlap.csv.
    label_decisions: UserPath | None = None  # An edited copy of label_issues.csv.
    ensembles: list[Annotated[list[str], Field(min_length=2)]] | Literal["all"] = Field(default_factory=list)
    flip: bool | None = None  # None: only where the benchmark's protocol requires it.
    pca: PositiveInt | None = None  # The number of principal components.
    bootstrap: Annotated[int, Field(ge=0, le=20_000)] = 1000  # The number of replicates.
    fars: list[Far] | None = None
    far: Far | None = None  # The verdict FAR.
    threshold: float | None = None  # The threshold that is deployed with the `before` model.
    tolerance: Tolerance = Tolerance()
    groups: UserPath | None = None  # A table of each subject's or image's group.
    identify: bool | None = None  # None: only where the 1:N search is small.
    layers: bool | Annotated[list[BlockName], Field(min_length=1)] = False  # A list replaces the automatic blocks.
    device: Literal["auto", "cpu", "cuda"] = "auto"
    workspace: UserPath = DEFAULT_WORKSPACE

    def select_fars(self, impostor_count: int) -> list[float]:
        """Return the FARs to report, in descending order, for a benchmark with `impostor_count` impostor pairs."""
        fars = self.fars
        if fars is None:
            fars = [*DEFAULT_FARS, *(far for far in STRICTER_FARS if far * impostor_count >= 1)]
        return sorted({DEFAULT_FAR, self.far or DEFAULT_FAR, *fars}, reverse=True)
