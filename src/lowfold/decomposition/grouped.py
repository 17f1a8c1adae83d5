"""Rows in groups: their null distribution under sign flips, and their design effect."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.fft import dct, idct

from lowfold.model_selection.effective_size import intraclass_correlations, variance_inflation
from lowfold.model_selection.serial import autocorrelations
from lowfold.validation import check_groups, in_memory

# Groups count as serially correlated once their autocorrelation is this many standard errors high.
_SERIAL_ERRORS = 1.645

# A drift is made of this many of the slowest cosines for each group. Faster ones stay within one.
_COSINES_PER_GROUP = 3


def ordered_groups(groups: Any, n_rows: int) -> np.ndarray | None:
    """Number groups from 0: numbers and dates in their order, and other labels as they come."""
    if groups is None:
        return None
    labels = np.asarray(in_memory(groups))
    codes = check_groups(labels, n_rows)
    return pd.factorize(labels, sort=True)[0] if labels.dtype.kind in "iufM" else codes


@dataclass(frozen=True)
class Grouped:
    """Centred rows, sorted by their `groups`, which are numbered from 0."""

    rows: np.ndarray
    groups: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, groups: np.ndarray) -> Self:
        order = np.argsort(groups, kind="stable")
        rows = X[order] - X.mean(axis=0, dtype=np.float64)
        return cls(rows, np.unique(groups[order], return_inverse=True)[1])

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.groups)

    @cached_property
    def autocorrelation(self) -> float:
        """The lag-one autocorrelation of the groups' means, or 0 unless it is significant."""
        # A column counts as far as it differs between the groups.
        if not (shares := self._intraclass).any():
            return 0.0
        found = np.average(autocorrelations(self.rows, self.groups), weights=shares)
        count = len(self.sizes)
        error = np.linalg.norm(shares) / shares.sum() / np.sqrt(count)
        return max(float(found), 0.0) if found + 1 / count > _SERIAL_ERRORS * error else 0.0

    @property
    def is_one_series(self) -> bool:
        """Whether the groups are serially correlated, in their means or at their boundaries."""
        ends = self.sizes.cumsum()[:-1]
        jumps = np.sum((self.rows[ends] - self.rows[ends - 1]) ** 2, axis=1)
        # The mean squared jump is the variance at a correlation of ½, and twice that at none.
        return bool(
            self.autocorrelation or jumps.mean() < _squares(self.rows).sum() / len(self.rows)
        )

    @property
    def design_effect(self) -> float:
        """By how much the groups inflate the variance of a correlation between two columns.

        It is Moulton's (1986) factor, with Bartlett's for serially correlated groups.
        """
        intraclass = self._intraclass.mean() ** 2
        return float(variance_inflation(self.groups, intraclass, self.autocorrelation**2))

    def sign_flipped(self, rng: np.random.Generator) -> np.ndarray:
        """Rows whose columns are unrelated, while each keeps its variance and its dependence.

        In each column every group gets a random sign. If the groups are serially correlated, the
        slow cosines that make up their drift get the signs instead, which keeps it smooth.
        """
        cosines, rest = self._drift_and_rest
        rows = rng.choice([-1.0, 1.0], (len(self.sizes), rest.shape[1]))[self.groups]
        rows *= rest
        if cosines.size:
            rows += idct(
                rng.choice([-1, 1], cosines.shape) * cosines, n=len(rows), axis=0, norm="ortho"
            )
        rows -= rows.mean(axis=0)
        rows *= np.sqrt(_squares(self.rows) / np.maximum(_squares(rows), 1e-300))
        return rows

    @cached_property
    def _drift_and_rest(self) -> tuple[np.ndarray, np.ndarray]:
        """The cosine coefficients of the drift, if there is one, and the rows without it."""
        if not self.autocorrelation:
            return np.zeros(0), self.rows
        count = _COSINES_PER_GROUP * len(self.sizes)
        cosines = dct(self.rows, axis=0, norm="ortho")[:count].copy()
        return cosines, self.rows - idct(cosines, n=len(self.rows), axis=0, norm="ortho")

    @cached_property
    def _intraclass(self) -> np.ndarray:
        return intraclass_correlations(self.rows, self.groups)


def _squares(rows: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", rows, rows)
