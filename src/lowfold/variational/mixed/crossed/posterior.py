"""The Gaussian posterior of the effects when each row's likelihood is a Gaussian *site*.

Effects are whitened, uₜ = Lₜ vₜ with v ~ N(0, I), so that a singular Σ is nothing special. Then
η = offset + X β + A v, and v has the precision I + Aᵀ W A, where W holds the sites' precisions.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, pinvh, solve_triangular

from lowfold.numerics.linalg import conjugate_gradients
from lowfold.variational.mixed.crossed.layout import Layout
from lowfold.variational.mixed.newton import error_axes
from lowfold.variational.mixed.problem import Effects, MixedProblem

_MAX_SOLVER_STEPS = 1000
_SMALL_MATRIX = 20_000  # entries, up to which SciPy's checks cost more than dense products
_ALL = slice(None)


class Sites(NamedTuple):
    """Row i's stand-in for its likelihood is exp(shiftᵢ η − precisionᵢ η² / 2)."""

    precision: np.ndarray
    shift: np.ndarray

    def slope(self, eta: np.ndarray) -> np.ndarray:
        return self.shift - self.precision * eta


class Smoothed(NamedTuple):
    """The v that fits each column of X, what it leaves, and a root of β's covariance."""

    fits: np.ndarray
    residuals: np.ndarray
    spread: np.ndarray


class EffectsDesign:
    """The matrix A, with its nonzero entries in `rows`, for given roots."""

    def __init__(
        self, problem: MixedProblem, layout: Layout, roots: tuple[np.ndarray, ...]
    ) -> None:
        self.problem, self.layout, self.roots = problem, layout, roots
        self.rows = np.hstack([t.Z @ root for t, root in zip(problem.terms, roots, strict=True)])
        n, width = self.rows.shape
        self.matrix: Any
        if layout.is_exact and n * layout.size <= _SMALL_MATRIX:
            self.matrix = np.zeros((n, layout.size))
            self.matrix[np.arange(n)[:, None], layout.columns] = self.rows
        else:
            entries = self.rows.ravel(), layout.columns.ravel(), np.arange(n + 1) * width
            self.matrix = sparse.csr_array(entries, shape=(n, layout.size))
        self.transpose = self.matrix.T


class PrecisionFactor:
    """The precision of v, factored on the layout's pattern."""

    def __init__(self, design: EffectsDesign, weights: np.ndarray) -> None:
        from lowfold.variational.mixed.crossed import loops

        self.design, self.weights = design, weights
        layout = design.layout
        self._pattern = layout.starts, layout.indices, layout.n_sparse
        self._values = values = np.zeros(len(layout.indices))
        values[layout.starts[:-1]] = 1
        loops.add_outer_products(values, layout.slots, design.rows, weights)
        largest = values[layout.starts[layout.n_sparse : -1]].max(initial=0)
        loops.eliminate(values, *self._pattern)

        self._upper = ~np.tri(layout.size - layout.n_sparse, k=-1, dtype=bool)
        dense = np.zeros(self._upper.shape)
        dense[self._upper] = values[layout.starts[layout.n_sparse] :]
        self._root, failed = lapack.dpotrf(dense.T, lower=True)
        if failed:  # the elimination's rounding has swamped the prior
            dense[np.diag_indices_from(dense)] += 1e-10 * largest
            self._root = lapack.dpotrf(dense.T, lower=True)[0]
        pivots = np.append(values[layout.starts[: layout.n_sparse]], np.diag(self._root) ** 2)
        self.log_determinant = float(np.log(pivots).sum())

    def covariance(self) -> np.ndarray:
        """The entries of q's covariance that lie on the pattern."""
        from lowfold.variational.mixed.crossed import loops

        inverse = np.zeros_like(self._values)
        if self._root.size:
            dense = lapack.dpotri(self._root, lower=True)[0].T[self._upper]
            inverse[-len(dense) :] = dense
        loops.invert(self._values, *self._pattern, inverse)
        return inverse

    def regress(
        self, slopes: np.ndarray, effects: np.ndarray, tol: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Newton's step in β and v together, from `effects` where the sites have these `slopes`.

        No correlation is dropped here, which is what makes crossed intercepts converge.
        """
        design, weights, X = self.design, self.weights, self.design.problem.X
        right_side = design.transpose @ slopes - effects
        if design.layout.is_exact:
            fits, residuals, spread = self.fixed
            coef_step = spread @ ((slopes @ residuals + effects @ fits) @ spread)
            return coef_step, self._solve(right_side) - fits @ coef_step
        weighted = X * weights[:, None]
        coupling = design.transpose @ weighted
        inverse, pull = pinvh(X.T @ weighted), slopes @ X

        def apply(v: np.ndarray) -> np.ndarray:
            absorbed = coupling @ (inverse @ (v @ coupling))
            return v + design.transpose @ (weights * (design.matrix @ v)) - absorbed

        right_side -= coupling @ (inverse @ pull)
        step = conjugate_gradients(
            apply, right_side, self._solve, tol=tol, max_iter=_MAX_SOLVER_STEPS
        ).state
        return inverse @ (pull - step @ coupling), step

    def solve(self, right_side: np.ndarray, tol: float = 1e-9) -> np.ndarray:
        """(I + Aᵀ W A)⁻¹ times each column, with no correlation dropped."""
        if self.design.layout.is_exact or not right_side.size:
            return self._solve(right_side)
        return conjugate_gradients(
            lambda v: v + self._information @ v,
            right_side,
            self._solve,
            tol=tol,
            max_iter=_MAX_SOLVER_STEPS,
        ).state

    def smooth(self, columns: np.ndarray, tol: float = 1e-9) -> tuple[np.ndarray, ...]:
        """The v that fits each column, what it leaves, and their Gram matrix in (W⁻¹ + A Aᵀ)⁻¹."""
        design, weights = self.design, self.weights[:, None]
        fits = self.solve(design.transpose @ (weights * columns), tol)
        residuals = columns - design.matrix @ fits
        # As a sum of squares this is definite, and second order in the solver's error.
        return fits, residuals, residuals.T @ (weights * residuals) + fits.T @ fits

    @cached_property
    def fixed(self) -> Smoothed:
        fits, residuals, information = self.smooth(self.design.problem.X)
        return Smoothed(fits, residuals, error_axes(information))

    def whitened_product(self, vectors: np.ndarray) -> np.ndarray:
        """F⁻¹ (I + Aᵀ W A) F⁻ᵀ times each row, for this factor F. An exact one changes nothing."""
        from lowfold.variational.mixed.crossed import loops

        starts, _, n = self._pattern
        x, deviations = vectors.T.copy(), np.sqrt(self._values[starts[:n], None])
        x[:n] /= deviations
        x[n:] = solve_triangular(self._root, x[n:], trans="T", lower=True)
        loops.solve_backward(self._values, *self._pattern, x)
        x += self._information @ x
        loops.solve_forward(self._values, *self._pattern, x)
        x[:n] *= deviations
        x[n:] = solve_triangular(self._root, x[n:], lower=True)
        return x.T

    @cached_property
    def _information(self) -> sparse.csr_array:
        return self.design.transpose @ (sparse.diags_array(self.weights) @ self.design.matrix)

    def _solve(self, right_side: np.ndarray) -> np.ndarray:
        from lowfold.variational.mixed.crossed import loops

        x = (right_side if right_side.ndim == 2 else right_side[:, None]).copy()
        loops.solve_forward(self._values, *self._pattern, x)
        if (tail := x[self.design.layout.n_sparse :]).size:
            tail[:] = lapack.dpotrs(self._root, tail, lower=True)[0]
        loops.solve_backward(self._values, *self._pattern, x)
        return x.reshape(right_side.shape)


@dataclass(frozen=True)
class EffectsPosterior:
    """q(v) for given roots and sites, at the best β.

    Attributes
    ----------
    effects, covariance : ndarray
        The mean of v, and its covariance on the layout's pattern.
    mean, variance : ndarray of shape (n,)
        Those of η.
    cross : ndarray of shape (n, K)
        The covariance of each row's η with its own effects.
    """

    factor: PrecisionFactor
    sites: Sites
    coef: np.ndarray
    effects: np.ndarray
    covariance: np.ndarray
    mean: np.ndarray
    variance: np.ndarray
    cross: np.ndarray

    @property
    def complexity(self) -> float:
        """Minus the log of the prior's integral against the sites, each scaled to 1 at the mean."""
        return float(self.effects @ self.effects + self.factor.log_determinant) / 2

    def root_gradients(self) -> list[np.ndarray]:
        """The objective's gradient in each root, once the sites have settled."""
        design = self.factor.design
        scores = self.sites.slope(self.mean)[:, None] * self.effects[design.layout.columns]
        scores -= self.sites.precision[:, None] * self.cross
        terms = design.problem.terms
        return [term.Z.T @ own for term, own in zip(terms, self.by_term(scores), strict=True)]

    def by_term(self, values: np.ndarray) -> list[np.ndarray]:
        """Split an array of shape (n, K) into each term's columns."""
        ends = [0, *accumulate(map(len, self.factor.design.roots))]
        return [values[:, start:end] for start, end in pairwise(ends)]

    def level_covariances(self, t: int) -> np.ndarray:
        """The covariance of v within each level of term `t`."""
        layout = self.factor.design.layout
        own = layout.effects[t]
        a, b = np.indices((own.shape[1],) * 2)
        return self.covariance[layout.starts[own[:, np.minimum(a, b)]] + np.abs(a - b)]

    def row_covariances(self, rows: np.ndarray | slice = _ALL) -> np.ndarray:
        """The covariance of each row's own K effects."""
        width = self.cross.shape[1]
        pairs = np.empty((width, width), int)
        upper = np.triu_indices(width)
        pairs[upper] = pairs.T[upper] = np.arange(len(upper[0]))
        slots = self.factor.design.layout.slots[rows]
        return np.where(slots >= 0, self.covariance[slots], 0)[:, pairs]

    def term_effects(self, fits: np.ndarray) -> tuple[Effects, ...]:
        """Each term's effects u, given the v that `fits` each column of X."""
        design, results = self.factor.design, []
        terms, roots = design.problem.terms, design.roots
        places = [own[0] for own in self.by_term(np.arange(self.cross.shape[1])[None])]
        for t, (own, root) in enumerate(zip(design.layout.effects, roots, strict=True)):
            shared = {}
            for s in range(t):
                pairs = terms[s].codes * terms[t].n_levels + terms[t].codes
                pairs, rows = np.unique(pairs, return_index=True)
                block = self.row_covariances(rows)[:, places[s][:, None], places[t]]
                shared[s] = pairs, roots[s] @ block @ root.T
            covariances = root @ self.level_covariances(t) @ root.T
            results.append(
                Effects(self.effects[own] @ root.T, covariances, root @ fits[own], shared)
            )
        return tuple(results)


def condition(
    design: EffectsDesign, sites: Sites, coef: np.ndarray, effects: np.ndarray, tol: float
) -> EffectsPosterior:
    """Condition on the sites. The solver shrinks the error of `coef` and `effects` by `tol`."""
    from lowfold.variational.mixed.crossed import loops

    X, offset = design.problem.X, design.problem.offset
    factor = PrecisionFactor(design, sites.precision)
    slopes = sites.slope(offset + X @ coef + design.matrix @ effects)
    coef_step, effects_step = factor.regress(slopes, effects, tol)
    coef, effects = coef + coef_step, effects + effects_step
    mean = offset + X @ coef + design.matrix @ effects
    covariance, cross = factor.covariance(), np.zeros_like(design.rows)
    loops.multiply_rows(covariance, design.layout.slots, design.rows, cross)
    variance = np.maximum(np.einsum("ij,ij->i", cross, design.rows), 0)
    return EffectsPosterior(factor, sites, coef, effects, covariance, mean, variance, cross)
