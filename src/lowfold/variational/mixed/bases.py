"""The bases of ``poly`` and ``ns``. Each has constants to learn, and columns at any values."""

import numpy as np
from scipy.interpolate import BSpline


def recurrence_of(x: np.ndarray, degree: int) -> np.ndarray:
    """The centres a and spreads b of bₖ pₖ₊₁ = (x − aₖ) pₖ − bₖ₋₁ pₖ₋₁, with p₀ = 1.

    They make the polynomials orthogonal on `x`, each with a mean square of 1 (Stieltjes).
    """
    steps, previous, current, spread = [], np.zeros_like(x), np.ones_like(x), 0.0
    for _ in range(degree):
        centre = np.mean(x * current**2)
        following = (x - centre) * current - spread * previous
        spread = np.sqrt(np.mean(following**2))
        previous, current = current, following / spread
        steps.append((centre, spread))
    return np.array(steps)


def polynomials(x: np.ndarray, recurrence: np.ndarray) -> np.ndarray:
    """The polynomials p₁, p₂, … at `x`, one to a column."""
    columns, last_spread = [np.zeros_like(x), np.ones_like(x)], 0.0
    for centre, spread in recurrence:
        columns.append(((x - centre) * columns[-1] - last_spread * columns[-2]) / spread)
        last_spread = spread
    return np.column_stack(columns[2:])


def knots_of(x: np.ndarray, df: int) -> np.ndarray:
    """The df + 1 evenly spaced quantiles of `x`, from its least value to its greatest."""
    return np.quantile(x, np.linspace(0, 1, df + 1))


def natural_splines(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """A basis of the cubic splines that are 0 at the first knot, and straight beyond both ends.

    Of the B-splines, only the first is not 0 at the first knot. The others are combined by an
    orthonormal basis of the coefficients that give no curvature at either end. Householder's QR
    chooses that basis, which makes the columns those of R's ``splines::ns``.
    """
    # On the unit interval, so that the derivatives neither overflow nor underflow.
    x, knots = ((values - knots[0]) / (knots[-1] - knots[0]) for values in (x, knots))
    padded = np.concatenate([np.zeros(3), knots, np.ones(3)])
    coefficients = np.eye(len(knots) + 2)[:, 1:]
    curvatures = BSpline(padded, coefficients, 3)([0, 1], nu=2)
    unbent = np.linalg.qr(curvatures.T, mode="complete").Q[:, 2:]
    splines, inside = BSpline(padded, coefficients @ unbent, 3), x.clip(0, 1)
    columns = splines(inside)
    if (beyond := x != inside).any():
        columns[beyond] += (x - inside)[beyond, None] * splines(inside[beyond], nu=1)
    return columns
