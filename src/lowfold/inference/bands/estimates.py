"""Predictions and effects as linear smoothers, with the CR2 weights of their sandwich variances."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lowfold.frechet import LocalFrechetRegression
from lowfold.inference.resampling import Units

# Singular values of the scaled design, and gaps between a leverage and 1, below this count as 0.
_TOLERANCE = 1e-6
# A window widens until its standard error has this many degrees of freedom. With fewer, Student's
# quantiles are too large to be of use. Asking for more would bring the smoothing bias back.
_MIN_DOF = 2.6
_WIDENINGS = 2 ** np.r_[0:3:0.25, 3:10, 10:60:5]
_SCOTT_MULTIPLE = 1.25
_MAX_TERMS = 1000


@dataclass(frozen=True)
class LinearEstimates:
    """Some contrasts of one weighted least-squares fit, for any table of responses.

    The m estimates are ``mixing @ weights @ table``. Many queries of a global fit mix the same few
    rows of `weights`, so that a resample costs no more for them than for the coefficients.

    Attributes
    ----------
    mixing : ndarray of shape (m, k)
    weights : ndarray of shape (k, n)
    inflated : ndarray of shape (k, n)
        The weights for `residuals`, raised to make up for the noise that the fit absorbs from each
        unit (Bell and McCaffrey, 2002).
    determined : ndarray of bool, of shape (m,)
        False where the rows do not fix an estimate, or would not without one of the units.
    """

    mixing: np.ndarray
    weights: np.ndarray
    inflated: np.ndarray
    determined: np.ndarray
    basis: np.ndarray
    roots: np.ndarray
    units: Units

    @classmethod
    def of(
        cls, design: np.ndarray, kernel: np.ndarray, contrasts: np.ndarray, units: Units
    ) -> "LinearEstimates":
        """Fit the columns of `design` with the row weights `kernel`."""
        roots = np.sqrt(kernel)
        design = design * roots[:, None]
        scales = np.linalg.norm(design, axis=0)
        scales[scales == 0] = 1
        basis, sizes, axes = np.linalg.svd(design / scales, full_matrices=False)
        kept = sizes > _TOLERANCE * sizes[0]
        basis, sizes, axes, contrasts = basis[:, kept], sizes[kept], axes[kept], contrasts / scales
        along = contrasts @ axes.T
        determined = _negligible(contrasts - along @ axes, contrasts)

        mixing, weights = along / sizes, basis.T
        if len(mixing) <= len(weights):
            mixing, weights = np.eye(len(mixing)), mixing @ weights
        inflated, unchecked = _cr2_weights(weights, basis, units)
        if unchecked.any():
            determined &= _negligible(mixing @ unchecked, mixing @ weights)
        return cls(mixing, weights * roots, inflated, determined, basis, roots, units)

    def single(self, index: int) -> "LinearEstimates":
        """One of the estimates alone."""
        return self.chosen([index])

    def chosen(self, indices: list[int]) -> "LinearEstimates":
        """Some of the estimates, each with a row of `weights` of its own."""
        rows = self.mixing[indices]
        return replace(
            self,
            mixing=np.eye(len(rows)),
            weights=rows @ self.weights,
            inflated=rows @ self.inflated,
            determined=self.determined[indices],
        )

    def residuals(self, table: np.ndarray) -> np.ndarray:
        """What the fit leaves of each row, times the root of its kernel weight."""
        # Measured from one of the rows, a constant column leaves exact zeros.
        scaled = (table - table[self.roots.argmax()]) * self.roots[:, None]
        scaled -= self.basis @ (self.basis.T @ scaled)
        return scaled

    @cached_property
    def dof(self) -> np.ndarray:
        """Satterthwaite's degrees of freedom for each estimate's variance: n − 1 for a mean.

        They are tr(Γ)² / tr(Γ²), where Γ is the covariance of the units' contributions to the error
        if all rows are equally noisy, and correlated by ½ within a unit. It is never formed, being
        diag(own) + fitted sharedᵀ + shared fittedᵀ.
        """
        units, roots, dof = self.units, self.roots[:, None], np.zeros(len(self.mixing))
        rooted = roots * self.basis
        coupled = roots * (rooted + units.totals(rooted)[units.codes])
        coupled = self.basis @ (self.basis.T @ coupled) / 2 - coupled
        for index in np.flatnonzero(self.determined):
            row = self.mixing[index] @ self.inflated
            row = row[:, None] / np.abs(row).max()
            sums = units.totals(row * np.hstack([row * roots**2, roots, self.basis, coupled]))
            own, (fitted, shared) = sums[:, 0] + sums[:, 1] ** 2, np.hsplit(sums[:, 2:], 2)
            overlap, cross = np.vecdot(fitted, shared), fitted.T @ shared
            squares = own @ (own + 4 * overlap) + 2 * np.vdot(cross, cross.T)
            squares += 2 * np.vdot(fitted.T @ fitted, shared.T @ shared)
            # Where one unit all but fixes the fit, these terms cancel down to rounding error.
            squares = max(squares, 1e-13 * (own @ own))
            dof[index] = max(np.sum(own + 2 * overlap) ** 2 / squares, 1)
        return dof


def global_estimates(
    design: np.ndarray, queries: np.ndarray, units: Units, *, slopes: bool = False
) -> LinearEstimates:
    """The linear fit at the encoded `queries`, or with `slopes` its change along each of them."""
    origin = design[0].astype(np.float64)
    contrasts = np.insert(queries if slopes else queries - origin, 0, not slopes, axis=1)
    terms = np.insert(design - origin, 0, 1, axis=1)
    return LinearEstimates.of(terms, np.ones(len(design)), contrasts, units)


def local_estimate(
    model: LocalFrechetRegression, design: np.ndarray, query: np.ndarray, units: Units
) -> LinearEstimates:
    """The local quadratic fit at an encoded query, in the window of the fitted `model`.

    That is the local linear fit less an estimate of its bias, and so its error allows for the
    noise in that estimate (Calonico, Cattaneo and Farrell, 2018).
    """
    terms = _quadratic_terms(*model.window(design, query)[1:])
    intercept, tried = np.eye(1, terms.shape[1]), []
    for widening in _WIDENINGS[:, None] * _narrowing(model, design):
        kernel = model.window(design, query, widening)[0]
        if kernel.any():
            tried.append(LinearEstimates.of(terms, kernel / kernel.max(), intercept, units))
            if tried[-1].dof[0] >= _MIN_DOF or kernel.min() > 0.9:
                break
    return max(tried, key=lambda estimate: estimate.dof[0])


def _narrowing(model: LocalFrechetRegression, design: np.ndarray) -> np.ndarray:
    """The factors that bring each automatic bandwidth within a multiple of Scott's rule.

    Cross-validation opens a window wide when noise happens to hide a bend, which is just when the
    bias is largest.
    """
    is_local = np.isfinite(model.bandwidth_)
    smooth = model.smooth_columns()[0][is_local]
    if not isinstance(model.bandwidth, str):
        return np.ones(len(smooth))
    rate = len(design) ** (-1 / (4 + len(smooth)))
    widest = _SCOTT_MULTIPLE * design[:, smooth].std(axis=0) * rate
    widest *= np.sqrt(5) if model.kernel == "epanechnikov" else 1
    return np.minimum(widest / model.bandwidth_[is_local], 1)


def _quadratic_terms(smooth: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """A constant, the offsets, and the products of each smooth offset with every offset."""
    offsets = np.hstack([smooth, linear])
    # A column of two values has no curvature to find.
    bends = [len(np.unique(column)) > 2 for column in smooth.T]
    pairs = [(i, j) for i, bent in enumerate(bends) for j in range(i + 1 - bent, offsets.shape[1])]
    if (count := 1 + offsets.shape[1] + len(pairs)) > min(len(offsets) / 2, _MAX_TERMS):
        raise ValueError(
            f"Removing the smoothing bias takes {count:,} terms, and at most {_MAX_TERMS:,} or "
            f"half of the {len(offsets):,} rows are allowed. Name fewer columns in smooth, or use "
            "GlobalFrechetRegression."
        )
    products = (offsets[:, i] * offsets[:, j] for i, j in pairs)
    return np.column_stack([np.ones(len(offsets)), offsets, *products])


def _cr2_weights(
    weights: np.ndarray, basis: np.ndarray, units: Units
) -> tuple[np.ndarray, np.ndarray]:
    """Each unit's weights times (I − H)^(−½), for its block H of the hat matrix.

    Also the part of the weights where I − H is singular, whose noise no residual shows.
    """
    inflated, unchecked = weights.copy(), np.zeros_like(weights)
    order, sizes = np.argsort(units.codes, kind="stable"), units.sizes
    for size in np.unique(sizes):
        rows = order[sizes[units.codes[order]] == size].reshape(-1, size)
        if size == 1:
            axes, roots = np.ones((len(rows), 1, 1)), np.linalg.norm(basis[rows], axis=2)
        else:
            axes, roots, _ = np.linalg.svd(basis[rows], full_matrices=False)
        singular = 1 - roots**2 < _TOLERANCE
        gains = 1 / np.sqrt(np.where(singular, 1, 1 - roots**2)) - 1
        along = np.einsum("gsr,kgs->kgr", axes, weights[:, rows])
        inflated[:, rows] += np.einsum("gsr,kgr->kgs", axes, along * gains)
        unchecked[:, rows] = np.einsum("gsr,kgr->kgs", axes, along * singular)
    return inflated, unchecked


def _negligible(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.linalg.norm(part, axis=1) <= 100 * _TOLERANCE * np.linalg.norm(whole, axis=1)
