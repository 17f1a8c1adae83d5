"""Simultaneous error bounds for linear estimates, by the multiplier bootstrap of their residuals.

Gaussian multipliers show how the errors at different levels and queries move together, and so what
error rate each may have. The F distribution then allows for their sizes being estimated, and the
Cornish–Fisher expansion for their skewness.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import chdtrc, chdtri, fdtri, ndtri

from lowfold.inference.bands.estimates import LinearEstimates
from lowfold.spaces import CurvedSpace

# `resample`, with its count, seed and threads given.
Resampler = Callable[[Callable[[np.random.Generator, int], np.ndarray]], np.ndarray]
# About the number of resamples. With more units than this, and fewer columns, it is cheaper to draw
# the errors from their covariance than from a factor for each unit.
_MANY = 1000


@dataclass(frozen=True)
class BootstrapErrors:
    """The errors of m estimates, each at q levels for a band, or as one length for a ball.

    Attributes
    ----------
    variances : ndarray of shape (m, q) or (m, 1)
    skewness : ndarray of shape (m, 1)
        The size of each error's skewness, averaged over its columns.
    dimensions : ndarray of shape (m,)
        The number of equal, independent parts that each squared error resembles.
    dof : ndarray of shape (m,)
        The degrees of freedom in the estimate of each such part's variance.
    tails : ndarray of shape (m, n_resamples)
        In each resample, the chance of a larger error at the estimate's worst level.
    """

    variances: np.ndarray
    skewness: np.ndarray
    dimensions: np.ndarray
    dof: np.ndarray
    tails: np.ndarray

    @classmethod
    def joined(cls, parts: list["BootstrapErrors"]) -> "BootstrapErrors":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def margins(self, level: float, jointly: bool) -> np.ndarray:
        """Half-widths or radii that hold the truth for each estimate, or for all `jointly`."""
        tails = self.tails.min(axis=0, keepdims=True) if jointly else self.tails
        rates = np.quantile(tails, 1 - level, axis=1, method="weibull")
        # Chance in the resamples must not make a band narrower than a pointwise one.
        rates, dimensions = np.minimum(rates, 1 - level)[:, None], self.dimensions[:, None]
        normal = chdtri(dimensions, rates) / dimensions
        student = fdtri(dimensions, dimensions * self.dof[:, None], 1 - rates)
        # The two allowances overlap, since the errors of a few units always look skewed.
        excess = np.hypot(np.sqrt(student / normal) - 1, _hall_correction(self.skewness, rates))
        return (1 + excess) * np.sqrt(normal * self.variances)


def _hall_correction(skewness: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """The share by which skewness lengthens the longer side of a normal interval.

    A sample that lacks the long tail's rare values has both a low mean and a low variance. These
    are the first two terms of the inverse of the transformation of Hall (1992), which undoes that.
    """
    z = -ndtri(rates / 2)
    return skewness * (2 * z**2 + 1) / (6 * z) + skewness**2 * (5 * z**2 + 3) / 27


def errors_by_level(
    estimates: LinearEstimates, residuals: np.ndarray, resampler: Resampler, *, alone: bool = False
) -> BootstrapErrors:
    """The error in each column of the estimates, for a band.

    They are `alone` if their resamples need not be correlated with those of another fit.
    """
    sums = [
        (np.einsum("ij,ij->j", own, own), np.einsum("ij,ij,ij->j", own, own, own))
        for own in contributions(estimates, residuals)
    ]
    variances, cubes = np.swapaxes(sums, 0, 1)
    # A level without noise, such as one inside a point mass, is left out of the maximum.
    precisions = 1 / np.where(variances > 1e-20 * variances.max(), variances, np.inf)
    worst = _resampled(
        estimates,
        residuals,
        resampler,
        alone,
        lambda i, errors: (errors**2 * precisions[i]).max(axis=1),
    )
    # The levels share their skewness. Each one's own is too large beside an outlier, and too
    # small just where the sample lacks its long tail.
    n_noisy = np.count_nonzero(precisions, axis=1, keepdims=True).clip(1)
    skewness = (np.abs(cubes) * precisions**1.5).sum(axis=1, keepdims=True) / n_noisy
    return BootstrapErrors(
        variances, skewness, np.ones(len(worst)), estimates.dof, chdtrc(1, worst)
    )


def errors_in_length(
    estimates: LinearEstimates, residuals: np.ndarray, resampler: Resampler, *, alone: bool = False
) -> BootstrapErrors:
    """The length of each estimate's error, for a ball."""
    spreads = [_spread(own) for own in contributions(estimates, residuals)]
    variances, skewness, dimensions, seen = np.transpose(spreads)
    squares = _resampled(
        estimates, residuals, resampler, alone, lambda _, errors: np.vecdot(errors, errors)
    )
    ratios = squares / np.where(variances > 0, variances, np.inf)[:, None]
    tails = chdtrc(seen[:, None], seen[:, None] * ratios)
    return BootstrapErrors(variances[:, None], skewness[:, None], dimensions, estimates.dof, tails)


def critical_values(
    influences: np.ndarray, dof: np.ndarray, resampler: Resampler, level: float, jointly: bool
) -> np.ndarray:
    """How many standard errors each of m numbers may be out by.

    A row of `influences` has length 1, and holds the part of a number's error due to each unit.
    """
    m, count = influences.shape
    if jointly and m > 1:
        root = _covariance_root(influences.T) if m < count else influences.T
        errors = resampler(lambda rng, size: rng.standard_normal((size, len(root))) @ root).T
        pvalues = chdtrc(1, errors**2)
    else:  # `margins` then gives the pointwise limits, to which draws would only add noise
        pvalues = np.ones((m, 1))
    skewness = np.abs(np.sum(influences * influences**2, axis=1, keepdims=True))
    found = BootstrapErrors(np.ones((m, 1)), skewness, np.ones(m), dof, pvalues)
    return found.margins(level, jointly)[:, 0]


def as_displacements(
    space: CurvedSpace,
    centre: np.ndarray,
    points: np.ndarray,
    weights: np.ndarray,
    gradients: np.ndarray,
) -> np.ndarray:
    """How far each of the `gradients`, flattened tangents at a weighted mean, would move that mean.

    The answer is H⁻¹g, for the Hessian H of the cost, in coordinates on the span of the gradients.
    Positive curvature makes it longer than g. A space with no Hessian is taken as flat.
    """
    _, sizes, axes = np.linalg.svd(gradients, full_matrices=False)
    axes = axes[sizes > 1e-6 * sizes[0]]
    cost = space.expand(space.lift(centre[None]), space.lift(points), weights[None])
    if cost.hessian is None or len(axes) == 0:
        return gradients
    images = np.array([cost.hessian(axis.reshape(cost.pull.shape)).ravel() for axis in axes])
    curvatures, directions = np.linalg.eigh(axes @ images.T)
    # Along a direction in which the cost is flat, the mean could be anywhere.
    return gradients @ (axes.T @ directions / np.maximum(curvatures, 1e-6))


def contributions(estimates: LinearEstimates, residuals: np.ndarray) -> Iterator[np.ndarray]:
    """For each estimate in turn, the part of its error that is due to each unit."""
    units = estimates.units
    for row in estimates.mixing:
        parts = (row @ estimates.inflated)[:, None] * residuals
        yield parts if units.count == len(parts) else units.totals(parts)


def _spread(parts: np.ndarray) -> tuple[float, float, float, float]:
    """An error's variance tr(Σ), its skewness, and tr(Σ)² / tr(Σ²) in truth and in the resamples.

    Each unit's product with itself makes the error seem to have fewer dimensions than it has.
    """
    squares = np.vecdot(parts, parts)
    if (total := squares.sum()) == 0:
        return 0, 0, 1, 1
    tall = parts if len(parts) > parts.shape[1] else parts.T
    products, own = np.sum((tall.T @ tall / total) ** 2), np.sum((squares / total) ** 2)
    dimensions = (1 - own) / max(products - own, 1e-12)
    skewness = np.linalg.norm(squares / total @ parts) / np.sqrt(total)
    return total, skewness, np.clip(dimensions, 1, parts.shape[1]), 1 / products


def _resampled(
    estimates: LinearEstimates,
    residuals: np.ndarray,
    resampler: Resampler,
    alone: bool,
    measure: Callable[[int, np.ndarray], np.ndarray],
) -> np.ndarray:
    """``measure(i, errors)`` of each estimate i, when each unit's residuals get a random factor."""
    units, k, root = estimates.units, len(estimates.inflated), None
    if alone and k * residuals.shape[1] <= _MANY < units.count:
        rows = replace(estimates, mixing=np.eye(k))
        root = _covariance_root(np.hstack(list(contributions(rows, residuals))))

    def draw(rng: np.random.Generator, size: int) -> np.ndarray:
        if root is None:
            factors = rng.standard_normal((size, units.count)).take(units.codes, axis=1)
            shared = np.array([(factors * row) @ residuals for row in estimates.inflated])
        else:
            shared = np.array(np.hsplit(rng.standard_normal((size, len(root))) @ root, k))
        return np.column_stack(
            [measure(i, np.tensordot(row, shared, 1)) for i, row in enumerate(estimates.mixing)]
        )

    return resampler(draw).T


def _covariance_root(parts: np.ndarray) -> np.ndarray:
    """A square matrix whose rows give the same Gaussian resamples as the many rows of `parts`."""
    products = parts.T @ parts
    # The columns need not share a unit.
    lengths = np.sqrt(products.diagonal())
    divisors = np.where(lengths > 0, lengths, 1)
    variances, axes = np.linalg.eigh(products / divisors / divisors[:, None])
    return (axes * np.sqrt(variances.clip(0))) @ axes.T * lengths
