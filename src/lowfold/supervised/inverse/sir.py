"""Sliced inverse regression."""

from typing import Any

import numpy as np
import pandas as pd

from lowfold.spaces import Space
from lowfold.state import saved
from lowfold.supervised.inverse.base import Candidate, InverseRegression, count_slices
from lowfold.supervised.inverse.candidates import average, sir_candidate
from lowfold.supervised.inverse.dimension_tests import sir_tests
from lowfold.supervised.inverse.grouped_tests import mean_tests
from lowfold.supervised.inverse.sample import Sample
from lowfold.supervised.inverse.slices import Slicing
from lowfold.supervised.inverse.training import Statistic, Table


@saved("SIR")
class SIR(InverseRegression):
    """Sliced inverse regression (Li 1991): the directions along which the mean of X moves with y.

    They solve Ω b = λ Σ b, where Σ is the covariance of X and Ω that of its means in slices of y.
    For classes this is Fisher's discriminant analysis. It takes O(n p²) time, and cannot see a
    relationship that is symmetric, such as y = x². Shrinkage s adds s / (1 − s) times the mean
    principal variance to the diagonal of Σ, for columns divided by their ranges.

    Parameters
    ----------
    n_components : int or "auto", default="auto"
        "auto" takes the smallest number that a test does not reject at the 1% level, or, where
        there is no test, the smallest that predicts held-out rows about as well as any.
    n_slices : int or "auto", default="auto"
        About how many slices to cut numbers into; ties are never split. "auto" is 10, or fewer
        below 100 rows. Each class is one slice.
    shrinkage : float or "auto", default="auto"
        From 0 up to, but not including, 1. "auto" is 0 with ten rows for each column, and is
        otherwise chosen on held-out rows.
    target : {"auto", "continuous", "classes"}, default="auto"
        How to read y.
    space : Space, optional
        Where y lives, if it is a stack of distributions, matrices or other points. They are read
        as the few principal modes of their variation that are large, or that move with X.
    winsorize : bool, default=True
        Whether the fit clips the outlying cells of any column that has most of its spread in them.
    random_state : int, generator or None, default=0
        Deals the rows into folds and samples.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features)
        The directions in the units of X. Their scores have unit variance.
    loadings_ : ndarray of shape (n_components_, n_features)
        The same directions for standardised columns, at unit length.
    eigenvalues_ : ndarray of shape (rank of X,)
    dimension_tests_ : DataFrame or None
        Row d tests that d directions are enough. None with shrinkage, or with several response
        columns and no `space`. Rows that cluster in `groups` get a cluster-robust ``pvalue``
        alone, in those cases too.
    structure_found_ : bool
        Whether the method sees a relationship. If not, "auto" keeps one meaningless direction.
    shrinkage_ : float
    target_type_ : {"continuous", "classes"}
    classes_ : ndarray or None
    n_components_ : int
    mean_ : ndarray of shape (n_features,)
        The mean of each column as given. Where clipped cells would move it by 1,000 deviations,
        and so swamp the scores, it is that of the clipped column.
    n_clipped_ : ndarray of shape (n_features,)
        The number of cells that `winsorize` clipped in each column. `summary` names them.
    n_outliers_ : int
        The number of a `space`'s outlying points that were winsorized.

    Examples
    --------
    >>> X = np.random.default_rng(0).normal(size=(1000, 6))
    >>> reducer = SIR().fit(X, np.exp(X[:, 0] - X[:, 1]))
    >>> reducer.n_components_, (abs(reducer.loadings_[0]) > 0.5).tolist()
    (1, [True, True, False, False, False, False])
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

    def _n_slices(self, n_rows: int) -> int:
        return count_slices(self.n_slices, n_rows // 10, 10)

    def _slicing(self, sample: Sample) -> Slicing:
        return sample.table.slicing(self._n_slices(sample.shape[0]))

    def _statistic(self, table: Table) -> Statistic:
        return table.slicing(self._n_slices(len(table.X))).sums

    def _candidate(self, sample: Sample) -> Candidate:
        between = average(map(sir_candidate, sample.slice_means(self._slicing(sample))))
        return lambda factors: between * np.outer(factors, factors)

    def _tests(
        self, sample: Sample, eigenvalues: np.ndarray, directions: np.ndarray
    ) -> pd.DataFrame | None:
        return sir_tests(eigenvalues, sample, self._slicing(sample))

    def _grouped_tests(
        self, sample: Sample, factors: np.ndarray, vectors: np.ndarray
    ) -> pd.DataFrame | None:
        return mean_tests(sample, factors, self._slicing(sample))

    def _max_directions(self, sample: Sample) -> int:
        return min(sample.shape[1], self._slicing(sample).n_contrasts)
