"""The response as the model sees it: classes, or the normal scores of numbers."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import rankdata

from lowfold.preprocessing.target import Response
from lowfold.state import saved
from lowfold.supervised.inverse.slices import slice_codes

_N_KNOTS = 15
_COMPONENTS_FOR_NUMBERS, _COMPONENTS_FOR_A_CLASS = 50, 20


@saved("normal_scale")
@dataclass(frozen=True)
class NormalScale:
    """An increasing, piecewise linear map that takes some quantiles of y to normal ones.

    It keeps a heavy tail or a skew from using up the mixture, and changes no subspace.
    """

    values: np.ndarray
    scores: np.ndarray

    @classmethod
    def of(cls, y: np.ndarray) -> "NormalScale":
        n = len(y)
        levels = ndtr(np.linspace(-1, 1, _N_KNOTS) * ndtri(1 - 0.5 / n))
        values, rows = np.unique(y, return_index=True)
        if len(values) == 1:
            return cls(values + np.array([0, 1e-15]) * (abs(values[0]) or 1), np.arange(2.0))
        knots = np.isin(values, np.quantile(y, levels, method="inverted_cdf"))
        return cls(values[knots], ndtri((rankdata(y)[rows[knots]] - 0.5) / n))

    def __call__(self, y: np.ndarray) -> np.ndarray:
        piece = self._piece(y)
        return self.scores[piece] + (y - self.values[piece]) * self.slopes(y)

    def slopes(self, y: np.ndarray) -> np.ndarray:
        return (np.diff(self.scores) / np.diff(self.values))[self._piece(y)]

    def _piece(self, y: np.ndarray) -> np.ndarray:
        return np.searchsorted(self.values[1:-1], y)


@dataclass(frozen=True)
class MixtureTarget:
    """Classes are `groups`, and `y` has no columns. Numbers are its one column, all in group 0."""

    groups: np.ndarray
    y: np.ndarray
    n_groups: int

    @classmethod
    def of(cls, response: Response) -> tuple["MixtureTarget", NormalScale | None]:
        values, n = response.values, len(response.values)
        if response.classes is not None:
            return cls(values.astype(np.intp), np.empty((n, 0)), len(response.classes)), None
        scale = NormalScale.of(values)
        return cls(np.zeros(n, np.intp), scale(values)[:, None], 1), scale

    @property
    def is_continuous(self) -> bool:
        return self.y.shape[1] == 1

    @property
    def n_atoms(self) -> int:
        """The number of components in each group's mixture."""
        return _COMPONENTS_FOR_NUMBERS if self.is_continuous else _COMPONENTS_FOR_A_CLASS

    def take(self, rows: slice | np.ndarray) -> "MixtureTarget":
        return replace(self, groups=self.groups[rows], y=self.y[rows])

    def slices(self) -> np.ndarray:
        """Each row's class, or its slice of the numbers, with none empty."""
        if self.is_continuous:
            return slice_codes(self.y[:, 0], "continuous", int(np.clip(len(self.y) // 40, 2, 10)))
        return slice_codes(self.groups, "classes", self.n_groups)

    def contrasts(self) -> np.ndarray:
        """Centred, uncorrelated columns of unit variance that span the numbers or the classes."""
        table = self.y if self.is_continuous else self.groups[:, None] == np.unique(self.groups)
        left, sizes, _ = np.linalg.svd(table - table.mean(axis=0), full_matrices=False)
        return left[:, sizes > 1e-8 * np.sqrt(len(table))] * np.sqrt(len(table))
