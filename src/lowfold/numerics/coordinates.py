"""Coordinates on the span of the centred rows, so that nothing forms p × p when p > n."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.arrays import beside, is_on_device
from lowfold.messages import THE_X
from lowfold.numerics import Array
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.numerics.moments import Moments, moments
from lowfold.numerics.parallel import row_chunks
from lowfold.state import saved

# The eigenproblem has the size of the shorter side: at this size 800 MB and some minutes.
MAX_SHORTER_SIDE = 10_000

# Variances below this fraction of the largest are rounding error in a Gram matrix.
_RANK_TOLERANCE = 1e-12


def column_scales(
    total: Moments, dtype: np.dtype, *, standardise: bool, ddof: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Each column's deviation, which is 0 if it is constant, and the scale to divide it by."""
    scatter = total.scatter if total.scatter.ndim == 1 else total.scatter.diagonal()
    deviations = np.sqrt(scatter / (total.weight - ddof))
    # A column that differs only in its last bits is a constant that was computed.
    varies = deviations > 2 * np.finfo(dtype).eps * np.abs(total.mean)
    return deviations * varies, np.where(varies & standardise, deviations, 1.0)


def require_short_side(n: int, p: int) -> None:
    """Raise an error if the eigenproblem of an n × p table is too large."""
    if min(n, p) > MAX_SHORTER_SIDE:
        raise ValueError(
            f"X is {n:,} × {p:,}, but its shorter side may be at most {MAX_SHORTER_SIDE:,}. "
            "Keep fewer columns, or fit on a sample of the rows."
        )


@dataclass(frozen=True)
class Scaling:
    """The map x ↦ (x − mean) / scale, which sends a column without deviation to zero."""

    mean: np.ndarray
    deviations: np.ndarray
    scale: np.ndarray

    @classmethod
    def of(cls, total: Moments, dtype: np.dtype, *, standardise: bool, ddof: int = 0) -> "Scaling":
        """For rows with these moments that were stored as `dtype`."""
        return cls(total.mean, *column_scales(total, dtype, standardise=standardise, ddof=ddof))

    @property
    def factors(self) -> np.ndarray:
        """What multiplies each centred column."""
        return (self.deviations > 0) / self.scale

    @property
    def scaled_deviations(self) -> np.ndarray:
        return self.deviations / self.scale

    def rows(self, X: Array) -> Array:
        """A scaled copy of the rows in float64, on their device if they have one."""
        scaled, factors = X - beside(self.mean, X), self.factors
        if np.any(factors != 1):
            scaled *= beside(factors, X)
        return scaled

    def products(self, matrix: np.ndarray) -> np.ndarray:
        """The scaled rows' scatter or covariance matrix, from that of the rows themselves."""
        factors = self.factors
        scaled = matrix * factors
        scaled *= factors[:, None]
        return scaled

    def rounding_variances(self, axes: np.ndarray, dtype: np.dtype) -> np.ndarray:
        """The most variance that storing X as `dtype` adds along each row of `axes`, once scaled.

        An axis with no more than this is an exact dependence among the columns.
        """
        errors = np.finfo(dtype).eps * np.hypot(self.mean, self.deviations) * self.factors
        return np.einsum("ij,ij,j->i", axes, axes, errors**2)


@saved("principal_coordinates")
@dataclass(frozen=True)
class PrincipalCoordinates:
    """The map x ↦ ((x − mean) / scale) · axes, which keeps distances between scaled rows.

    The coordinates are uncorrelated on the rows that they were made from, with the `variances`
    given, from the largest down. Constant columns have zero `deviations` and zero rows in `axes`.
    """

    mean: np.ndarray
    deviations: np.ndarray
    scale: np.ndarray
    axes: np.ndarray
    variances: np.ndarray

    @classmethod
    def of(
        cls, X: np.ndarray, *, standardise: bool, weights: np.ndarray | None = None
    ) -> "PrincipalCoordinates":
        n, p = X.shape
        require_short_side(n, p)
        total = moments(X, weights, diagonal=p > n)
        if p <= n:
            return cls.of_moments(total, X.dtype, standardise=standardise)
        columns = Scaling.of(total, X.dtype, standardise=standardise)
        scaled = columns.rows(X)
        if weights is not None:
            scaled *= np.sqrt(weights / weights.mean())[:, None]
        variances, left = leading_eigenpairs(scaled @ scaled.T / n, _RANK_TOLERANCE)
        axes = scaled.T @ (left / np.sqrt(n * variances))
        return cls._along(axes, variances, columns).without_rounding(X.dtype)

    @classmethod
    def of_moments(
        cls, total: Moments, dtype: np.dtype, *, standardise: bool
    ) -> "PrincipalCoordinates":
        """From the whole scatter matrix of rows that were stored as `dtype`."""
        columns = Scaling.of(total, dtype, standardise=standardise)
        variances, axes = leading_eigenpairs(columns.products(total.covariance()), _RANK_TOLERANCE)
        axes = axes * (columns.deviations > 0)[:, None]
        return cls._along(axes, variances, columns).without_rounding(dtype)

    @classmethod
    def _along(
        cls, axes: np.ndarray, variances: np.ndarray, columns: Scaling
    ) -> "PrincipalCoordinates":
        return cls(columns.mean, columns.deviations, columns.scale, axes, variances)

    @property
    def scaling(self) -> Scaling:
        return Scaling(self.mean, self.deviations, self.scale)

    def without_rounding(self, dtype: np.dtype) -> "PrincipalCoordinates":
        """Drop the coordinates that vary only because X was stored as `dtype`."""
        if (is_real := self.variances > self.scaling.rounding_variances(self.axes.T, dtype)).all():
            return self
        return replace(self, axes=self.axes[:, is_real], variances=self.variances[is_real])

    def on_columns(self, X: np.ndarray, columns: np.ndarray) -> "PrincipalCoordinates":
        """Coordinates with the same scaling that use only some `columns` of `X`."""
        part = self.of(
            (X[:, columns] - self.mean[columns]) / self.scale[columns], standardise=False
        )
        axes = np.zeros((len(self.mean), len(part.variances)))
        axes[columns] = part.axes
        return replace(self, axes=axes, variances=part.variances)

    def require_rank(self, n_components: int) -> None:
        """Raise an error unless the rows vary in at least `n_components` directions."""
        rank = len(self.variances)
        if rank == 0:
            raise ValueError("Every column of " + THE_X + " is constant. Supply columns that vary.")
        if n_components > rank:
            raise ValueError(
                f"{n_components} directions were asked for, but X (n_features={len(self.mean)}) "
                f"varies in only {rank}. Ask for at most {rank}."
            )

    def __call__(self, X: np.ndarray, order: np.ndarray | None = None) -> np.ndarray:
        """The coordinates of the rows of `X`, or of those listed in `order`."""
        if is_on_device(X):
            return (X - beside(self.mean, X)) @ beside(self.axes / self.scale[:, None], X)
        coordinates = np.empty((len(X if order is None else order), self.axes.shape[1]))
        for rows in row_chunks(len(coordinates), X.shape[1], min_rows=256):
            scaled = X[rows if order is None else order[rows]] - self.mean
            scaled /= self.scale
            np.matmul(scaled, self.axes, out=coordinates[rows])
        return coordinates

    def squared_offsets(self, X: np.ndarray) -> np.ndarray:
        """Each row's squared distance from the span, which the coordinates leave out."""
        scaled = self.scaling.rows(X)
        return np.sum((scaled - scaled @ self.axes @ self.axes.T) ** 2, axis=1)

    def in_columns(self, directions: np.ndarray) -> np.ndarray:
        """Express gradients or directions, along the last axis, in the original columns' units."""
        return directions @ self.axes.T / self.scale


def partial_whitening(variances: np.ndarray, n_rows: float) -> np.ndarray:
    """Column factors that equalise the variances, but less so the fewer rows each column has."""
    return (variances + variances.mean() * (0.1 + len(variances) / n_rows)) ** -0.5
