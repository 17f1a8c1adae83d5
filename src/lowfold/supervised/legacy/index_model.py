"""The model y = g(Vᵀx) + noise, and the data that it is fitted to.

The link g is the Gaussian-process smoother. Its inputs are u = AᵀVᵀx, where the scores Vᵀx are
uncorrelated with unit variance, and the d × d stretch A holds the length scales.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lowfold.model_selection.clustering import Clustering, design_effect, of_rows
from lowfold.numerics.coordinates import PrincipalCoordinates
from lowfold.numerics.moments import moments
from lowfold.numerics.smoother import SmootherFit
from lowfold.preprocessing.target import Response
from lowfold.supervised.legacy.index_function import IndexFunction, Projection


@dataclass(frozen=True)
class Problem:
    """Rows in random order: uncorrelated columns `X` with the given `variances`, and outputs.

    If `column_axes` are given, ``X @ column_axes`` holds the columns of the user's table. With a
    `clustering`, the likelihood is tempered to count the rows for what they are worth.
    """

    X: np.ndarray
    Y: np.ndarray
    variances: np.ndarray
    is_continuous: bool
    weights: np.ndarray | None = None
    class_noise: float = 0.2
    column_axes: np.ndarray | None = None
    clustering: Clustering | None = None

    @classmethod
    def of(
        cls,
        X: np.ndarray,
        coordinates: PrincipalCoordinates,
        response: Response,
        order: np.ndarray,
        clustering: Clustering | None = None,
    ) -> "Problem":
        is_continuous = response.kind == "continuous"
        rows, outputs = coordinates(X, order), response.outputs[order]
        is_used = coordinates.axes.any(axis=1)
        # Where columns outnumber rows, a column's axis lies mostly outside the coordinates.
        column_axes = coordinates.axes[is_used].T if 0 < is_used.sum() < len(X) else None
        return cls(
            rows,
            outputs,
            coordinates.variances,
            is_continuous,
            column_axes=column_axes,
            clustering=of_rows(clustering, order),
        )

    @property
    def size(self) -> float:
        """The effective number of rows."""
        return len(self.X) / design_effect(self.clustering)

    @property
    def noise_floor(self) -> float:
        # Classes that separate would otherwise pay without limit for a sharper step, and the few
        # rows at the margin would set the answer.
        return 1e-8 if self.is_continuous else self.class_noise

    def smooth(self, U: np.ndarray, landmark_rows: np.ndarray, ridge: float) -> SmootherFit:
        """Fit the link on the inputs `U`."""
        return SmootherFit(U, self.Y, landmark_rows, ridge, self.noise_floor, self.weights)

    def take(self, rows: slice | np.ndarray) -> "Problem":
        weights = None if self.weights is None else self.weights[rows]
        return replace(
            self,
            X=self.X[rows],
            Y=self.Y[rows],
            weights=weights,
            clustering=of_rows(self.clustering, rows),
        )

    def thinned(self) -> "Problem":
        """Rows that are nearly independent, for a step that must leave them out one at a time."""
        return self if self.clustering is None else self.take(self.clustering.thinned())

    def orthonormalising(self, directions: np.ndarray) -> np.ndarray:
        """The triangular T for which ``directions @ T`` gives uncorrelated unit scores."""
        triangle = np.linalg.qr(directions * np.sqrt(self.variances)[:, None], mode="r")
        return np.linalg.inv(triangle)

    @cached_property
    def column_orders(self) -> np.ndarray:
        """The order of the rows by each column of the user's table: (n_columns, n_rows)."""
        assert self.column_axes is not None
        columns = self.column_axes.T @ self.X.T
        columns /= np.maximum(columns.std(axis=1, keepdims=True), 1e-100)
        # Rounding restores the ties that the change of coordinates broke.
        return np.argsort(columns.round(6), axis=1, kind="stable")

    @cached_property
    def null_cost(self) -> float:
        """Minus the log evidence of the model with no directions."""
        n, c = self.size, self.Y.shape[1]
        total = moments(self.Y, self.weights)
        covariance = (total.scatter + self.noise_floor * total.weight * np.eye(c)) / (n - 1)
        return (n - 1) / 2 * (np.linalg.slogdet(covariance)[1] + c)


@dataclass(frozen=True)
class Start(Projection):
    """A point of the search: the directions V, the stretch A, and the smoother's settings."""

    ridge: float
    n_landmarks: int

    @classmethod
    def along(cls, directions: np.ndarray, problem: Problem) -> "Start":
        """A smooth link along any independent directions."""
        d = directions.shape[1]
        basis = directions @ problem.orthonormalising(directions)
        return cls(basis, np.eye(d) * 0.5 / np.sqrt(d), ridge=0.03, n_landmarks=64)


@dataclass(frozen=True)
class IndexModel(IndexFunction, Start):
    """A fitted link on directions that are ordered from the steepest down.

    Its `evidence` is the log Bayes factor against a constant, with the directions integrated out by
    Laplace's method. Its `uncertainty` is the posterior variance of the least certain score.
    """

    dof: float
    evidence: float
    uncertainty: float
    n_iter: int = 0
    converged: bool = False

    @property
    def function(self) -> IndexFunction:
        """The fitted function alone, which is all that an estimator keeps."""
        return IndexFunction(self.basis, self.stretch, self.smoother)
