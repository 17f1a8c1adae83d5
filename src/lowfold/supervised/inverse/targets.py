"""A target whose rows may be clustered in groups."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from lowfold.model_selection.clustering import Clustering, of_rows
from lowfold.preprocessing.target import Target
from lowfold.spaces import Space
from lowfold.supervised.objects.columns import response_columns


@dataclass(frozen=True)
class ClusteredTarget(Target):
    """`n_outliers` counts the points of a space that were winsorized."""

    clustering: Clustering | None = None
    n_outliers: int = 0

    def take(self, rows: np.ndarray | slice) -> Self:
        return replace(super().take(rows), clustering=of_rows(self.clustering, rows))


def read_targets(
    X: np.ndarray,
    y: Any,
    target: str,
    space: Space | None,
    groups: np.ndarray | None,
    winsorize: bool,
) -> ClusteredTarget:
    """The response of an inverse regression, with or without a space."""
    if space is None:
        return ClusteredTarget.read(y, len(X), target)
    columns, n_outliers = response_columns(space, X, y, target, groups, winsorize)
    return replace(ClusteredTarget.read(columns, len(X), "continuous"), n_outliers=n_outliers)
