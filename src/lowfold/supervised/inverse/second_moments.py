"""Inverse regressions on second moments, which see symmetric relationships."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.spaces import Space
from lowfold.state import saved
from lowfold.supervised.inverse.base import Candidate, InverseRegression, count_slices
from lowfold.supervised.inverse.candidates import average, save_candidate
from lowfold.supervised.inverse.curvature import Residuals, curvatures, hessians
from lowfold.supervised.inverse.dimension_tests import hessian_tests, save_tests
from lowfold.supervised.inverse.grouped_tests import rank_functions, spread_tests
from lowfold.supervised.inverse.sample import Sample
from lowfold.supervised.inverse.slices import SliceMoments, Slicing
from lowfold.supervised.inverse.training import Statistic, Table
from lowfold.supervised.inverse.whitening import spectrum, whitening_factors
from lowfold.validation import check_choice

# Entries in all the slices' covariances together: 400 MB.
_MAX_ENTRIES = 50_000_000


@saved("SAVE")
class SAVE(InverseRegression):
    """Sliced average variance estimation (Cook and Weisberg 1991).

    The directions are the leading eigenvectors of Σ_h f_h (I − C_h)², where C_h is the covariance
    of the whitened rows in a slice of y that holds a share f_h of them. It sees symmetric
    relationships and changes of spread, but needs more rows than `SIR` to see a trend. The slices'
    covariances may hold 50 million entries in all.

    Parameters
    ----------
    n_components, shrinkage, target, space, winsorize, random_state, n_jobs
        As for `SIR`, whose attributes this has too.
    n_slices : int or "auto", default="auto"
        "auto" gives each slice five rows for each column, with between 2 and 5 slices.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 6))
    >>> reducer = SAVE().fit(X, X[:, 2] ** 2)
    >>> reducer.n_components_, int(reducer.loadings_.argmax())
    (1, 2)
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        n_slices: int | str = "auto",
        shrinkage: float | str = "auto",
        target: str = "auto",
        space: Space | None = None,
        winsorize: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.n_slices = n_slices
        self.shrinkage = shrinkage
        self.target = target
        self.space = space
        self.winsorize = winsorize
        self.random_state = random_state
        self.n_jobs = n_jobs

    def _n_slices(self, n_rows: int, rank: int) -> int:
        return count_slices(self.n_slices, n_rows // (5 * rank), 5)

    def _statistic(self, table: Table) -> Statistic:
        slicing = table.slicing(self._n_slices(*table.X.shape))
        _require_room(slicing, table.X.shape[1])
        return slicing.moments

    def _slices(self, sample: Sample) -> tuple[Slicing, list[SliceMoments]]:
        slicing = sample.table.slicing(self._n_slices(*sample.shape))
        _require_room(slicing, sample.shape[1])
        return slicing, sample.table.cached(slicing, lambda: sample.slice_moments(slicing))

    def _candidate(self, sample: Sample) -> Candidate:
        slices = self._slices(sample)[1]
        return lambda factors: average(save_candidate(each.scaled(factors)) for each in slices)

    def _tests(
        self, sample: Sample, eigenvalues: np.ndarray, directions: np.ndarray
    ) -> pd.DataFrame | None:
        return save_tests(sample, directions, *self._slices(sample))

    def _grouped_tests(
        self, sample: Sample, factors: np.ndarray, vectors: np.ndarray
    ) -> pd.DataFrame | None:
        functions = partial(rank_functions, self._n_slices(*sample.shape) - 1)
        return spread_tests(sample, factors[:, None] * vectors, functions, with_means=True)


def _require_room(slicing: Slicing, size: int) -> None:
    if (count := slicing.n_contrasts + len(slicing.edges)) * size**2 > _MAX_ENTRIES:
        raise ValueError(
            f"SAVE would hold {count:,} covariances of size {size:,} × {size:,}, over its limit of "
            f"{_MAX_ENTRIES:,} entries. Reduce X by PCA first, or use fewer slices or classes."
        )


@saved("PHD")
class PHD(InverseRegression):
    """Principal Hessian directions (Li 1992): those along which the mean of y is curved.

    They are the eigenvectors of the mean of r z zᵀ, over whitened rows z and residuals r, with the
    eigenvalues that are largest in size. `eigenvalues_` are in the units of y, and positive where
    it is convex. A linear trend is not seen. With several response columns, or more than two
    classes, the matrix is the root of the mean of their squared matrices.

    Parameters
    ----------
    n_components, shrinkage, target, space, winsorize, random_state, n_jobs
        As for `SIR`, whose attributes this has too.
    residuals : bool, default=True
        Whether r is what a linear fit leaves, under the same shrinkage, or y less its mean.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 6))
    >>> reducer = PHD().fit(X, X[:, 0] ** 2 - 2 * X[:, 1] ** 2)
    >>> np.sign(reducer.eigenvalues_[: reducer.n_components_]).tolist()
    [-1.0, 1.0]
    """

    def __init__(
        self,
        n_components: int | str = "auto",
        *,
        residuals: bool = True,
        shrinkage: float | str = "auto",
        target: str = "auto",
        space: Space | None = None,
        winsorize: bool = True,
        random_state: Any = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.residuals = residuals
        self.shrinkage = shrinkage
        self.target = target
        self.space = space
        self.winsorize = winsorize
        self.random_state = random_state
        self.n_jobs = n_jobs

    _has_negative_eigenvalues = True

    def _statistic(self, table: Table) -> Statistic:
        return table.with_target()

    def _residuals(self, sample: Sample, factors: np.ndarray) -> Residuals:
        check_choice("residuals", self.residuals, [True, False])
        slopes = factors[:, None] ** 2 * sample.table.cached("covariances", sample.covariances)
        centring = sample.table.cached("centring", sample.targets.centring)
        return Residuals(centring, slopes * self.residuals)

    def _candidate(self, sample: Sample) -> Candidate:
        def candidate(factors: np.ndarray) -> np.ndarray:
            residuals, products = self._residuals(sample, factors), np.outer(factors, factors)
            whitened = (each * products for each in hessians(sample, residuals))
            if residuals.n_columns == 1:
                return next(whitened)
            # Summed as they are, opposite curvatures would cancel.
            values, vectors = spectrum(average(each @ each for each in whitened))
            return vectors * np.sqrt(np.abs(values)) @ vectors.T

        return candidate

    def _tests(
        self, sample: Sample, eigenvalues: np.ndarray, directions: np.ndarray
    ) -> pd.DataFrame | None:
        residuals = self._residuals(sample, whitening_factors(sample.coordinates.variances, 0))
        if sample.targets.kind == "classes" and residuals.n_columns > 1:
            return None
        return hessian_tests(sample, directions, residuals)

    def _grouped_tests(
        self, sample: Sample, factors: np.ndarray, vectors: np.ndarray
    ) -> pd.DataFrame | None:
        residuals, directions = self._residuals(sample, factors), factors[:, None] * vectors
        # What an exactly linear y leaves is rounding, which `curvatures` has already judged.
        is_real = curvatures(sample, residuals).residuals.scatter.diagonal() > 0
        return spread_tests(
            sample, directions, lambda z, y: residuals(z, y.columns) * is_real, with_means=False
        )
