"""Global Fréchet regression."""

from typing import Any, Self

import numpy as np

from lowfold.frechet.base import FrechetRegressor, means_in_batches
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.parallel import row_chunks, thread_map, threads
from lowfold.spaces import EmbeddedSpace, Means, Space


class GlobalFrechetRegression(FrechetRegressor):
    """Linear regression for responses in a metric space (Petersen and Müller, 2019).

    The prediction at x is the point m that minimises Σᵢ wᵢ(x) d²(m, yᵢ), where

        wᵢ(x) = 1 + (xᵢ − mean)ᵀ Σ⁻¹ (x − mean)

    and Σ is the predictors' covariance with divisor n. In a flat space that is least squares on the
    embedded responses followed by a projection, and the fit keeps only the coefficients. Collinear
    columns share their effect, as by the pseudo-inverse for standardised columns.

    Parameters
    ----------
    space : Space, optional
        Where the responses live; by default `Euclidean`.
    n_jobs : int, optional
        The number of threads, which never changes the result. By default, as many as BLAS uses.

    Attributes
    ----------
    space_ : Space
        The copy of `space` that was fitted.

    Examples
    --------
    >>> from lowfold.spaces import Wasserstein
    >>> model = GlobalFrechetRegression(Wasserstein()).fit([[0], [1]], [[0, 4], [1, 2]])
    >>> model.predict([[0.5], [2]])
    array([[0.5, 3. ],
           [1. , 1. ]])
    """

    def __init__(self, space: Space | None = None, *, n_jobs: int | None = None) -> None:
        self.space = space
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the regression.

        Parameters
        ----------
        X : array or frame of shape (n_samples, n_features)
            A frame's text and categorical columns become indicators.
        y : array of shape (n_samples, ...)
            A stack of the space's points.
        sample_weight : array of shape (n_samples,), optional
            A weight of 2 is the same as having the row twice.
        """
        X, points, weights, _ = self._read(X, y, sample_weight)
        self._coordinates = PrincipalCoordinates.of(X, standardise=True, weights=weights)
        design = self._design(X)
        weighted = design.T * weights
        # The design is nearly orthonormal already, so this second solve loses no digits.
        to_coefficients = np.linalg.solve(weighted @ design, weighted)
        with threads(self.n_jobs):
            if isinstance(self.space_, EmbeddedSpace):
                self._coefficients = _embedded_fit(self.space_, to_coefficients, points)
            else:
                self._to_coefficients = to_coefficients
                self._averager = self.space_.averager(points.copy())
        return self

    def _design(self, X: np.ndarray) -> np.ndarray:
        whitened = self._coordinates(X) / np.sqrt(self._coordinates.variances)
        return np.column_stack([np.ones(len(X)), whitened])

    def _averages(self, queries: np.ndarray) -> np.ndarray:
        return np.tensordot(self._design(queries), self._coefficients, axes=1)

    def _searched_means(self, queries: np.ndarray, chosen: np.ndarray) -> Means:
        design, mixing = self._design(queries), self._to_coefficients
        return means_in_batches(
            self._averager, lambda rows: design[rows] @ mixing, chosen, mixing.shape[1]
        )


def _embedded_fit(
    space: EmbeddedSpace, to_coefficients: np.ndarray, points: np.ndarray
) -> np.ndarray:
    """Least-squares coefficients of the embedded points, intercept first, a chunk at a time."""
    # Measured from one of the points, a large common offset costs the slopes no digits.
    origin = space.embed(points[:1])

    def share(rows: slice) -> np.ndarray:
        return np.tensordot(to_coefficients[:, rows], space.embed(points[rows]) - origin, axes=1)

    chunks = row_chunks(len(points), points[0].size, min_rows=len(to_coefficients))
    coefficients = np.asarray(sum(thread_map(share, chunks)))
    coefficients[:1] += origin
    return coefficients
