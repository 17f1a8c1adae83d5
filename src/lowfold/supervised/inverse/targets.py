"""A target whose rows may be clustered in groups."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from lowfold.model_selection.clustering import Clustering, of_rows
from lowfold.preprocessing.target import Target


@dataclass(frozen=True)
class Targets(Target):
    """`n_outliers` counts the points of a space that were winsorized."""

    clustering: Clustering | None = None
    n_outliers: int = 0

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(super().take(rows), clustering=of_rows(self.clustering, rows))
