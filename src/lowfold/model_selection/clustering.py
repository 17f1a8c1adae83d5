"""Rows that resemble the others of their group, and how many independent rows they are worth."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.stats import rankdata

from lowfold.model_selection.effective_size import intraclass_correlations, variance_inflation
from lowfold.model_selection.folds import Fold, deal_folds

# Groups that inflate no variance by more than this factor are ignored.
_NEGLIGIBLE_EFFECT = 1.1
_LEAST_THINNED_ROWS, _MEASURED_ROWS = 20, 100_000


@dataclass(frozen=True)
class Clustering:
    """Each row's group, and the intraclass correlations of X and of y.

    That of X is its most clustered column's, since one such column is enough to tell the groups
    apart and so to memorise their responses.
    """

    groups: np.ndarray
    of_columns: float
    of_outputs: float

    @classmethod
    def of(
        cls, groups: np.ndarray | None, X: np.ndarray, Y: np.ndarray, rows: np.ndarray | slice
    ) -> "Clustering | None":
        """The clustering, or None if it is negligible. `X` and `Y` hold only these `rows`."""
        if groups is None:
            return None
        of_columns = _correlations(X, groups[rows]).max()
        found = cls(groups, of_columns, _correlations(Y, groups[rows]).mean(axis=1).max())
        return found if found.design_effect > _NEGLIGIBLE_EFFECT else None

    @classmethod
    def among(
        cls, groups: np.ndarray | None, X: np.ndarray, Y: np.ndarray, order: np.ndarray
    ) -> "Clustering | None":
        """The same for whole tables, measured on the first rows in a random `order`."""
        rows = order[: 0 if groups is None else _MEASURED_ROWS]
        return cls.of(groups, X[rows], Y[rows], rows)

    @cached_property
    def design_effect(self) -> float:
        """The number of rows that count as one."""
        return float(variance_inflation(self.groups, self.of_columns * self.of_outputs))

    def given(self, residuals: np.ndarray) -> "Clustering":
        """The clustering that a model leaves, from the `residuals` of the first rows."""
        found = _correlations(residuals, self.groups[: len(residuals)])
        return replace(self, of_outputs=found[0].mean())

    def thinned(self) -> np.ndarray:
        """The first rows of each group: one at least, and about as many as the group is worth."""
        step = max(1, min(self.design_effect, len(self.groups) / _LEAST_THINNED_ROWS))
        quotas = np.maximum(np.round(np.bincount(self.groups) / step), 1)
        places = pd.Series(self.groups).groupby(self.groups).cumcount().to_numpy()
        return np.flatnonzero(places < quotas[self.groups])


def of_rows(clustering: Clustering | None, rows: np.ndarray | slice) -> Clustering | None:
    """The clustering of some of the rows."""
    return clustering and replace(clustering, groups=clustering.groups[rows])


def design_effect(clustering: Clustering | None) -> float:
    """The number of rows that count as one."""
    return 1 if clustering is None else clustering.design_effect


def folds_of(
    n_rows: int, n_folds: int, strata: np.ndarray | None, clustering: Clustering | None
) -> list[Fold]:
    """The folds of rows that are in a random order. Groups stay whole."""
    # Numbered as they come, the groups are dealt alike whatever their names.
    groups = None if clustering is None else pd.factorize(clustering.groups)[0]
    folds = deal_folds(n_folds, np.arange(n_rows), strata=strata, groups=groups)
    return [fold for fold in folds if len(fold.training)]


def _correlations(table: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Two for each column: of its ranks, and of their distances from the middle."""
    ranks = rankdata(table, axis=0) - (len(table) + 1) / 2
    return np.array([intraclass_correlations(each, groups) for each in (ranks, np.abs(ranks))])
