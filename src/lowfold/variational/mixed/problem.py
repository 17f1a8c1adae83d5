"""A mixed model as plain arrays, and what a solver returns for it.

Row i has the linear predictor ηᵢ = offsetᵢ + xᵢ·β + Σₜ zₜᵢ·uₜ[codesₜᵢ], where each level of term t
has its own effect uₜ ~ N(0, Σₜ). Given η, y follows one of the `families`.
"""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property

import numpy as np
from scipy.sparse import csc_array

from lowfold.state import saved
from lowfold.variational.mixed.families import Family, Form


@dataclass(frozen=True)
class Term:
    """The random effects of one grouping column.

    Attributes
    ----------
    codes : ndarray of shape (n,)
        Each row's level, from 0. Every level has a row.
    Z : ndarray of shape (n, k)
        Within each block the columns are orthogonal, with a mean square of 1.
    blocks : tuple of int
        The sizes of the diagonal blocks of Σ. Effects in different blocks are uncorrelated.
    """

    codes: np.ndarray
    Z: np.ndarray
    n_levels: int
    blocks: tuple[int, ...]

    def per_level(self, values: np.ndarray) -> np.ndarray | None:
        """The one of `values` that each level has in all its rows, or None if some level varies.

        Given another term's `codes`, it is each level's parent, or None unless they are nested.
        """
        last = np.empty(self.n_levels, dtype=values.dtype)
        last[self.codes] = values
        return last if np.array_equal(last[self.codes], values) else None

    @cached_property
    def _transposed(self) -> csc_array:
        (n, k), codes = self.Z.shape, self.codes
        places = (k * codes[:, None] + np.arange(k)).ravel()
        return csc_array((self.Z.ravel(), places, k * np.arange(n + 1)), (k * self.n_levels, n))

    def level_sums(self, values: np.ndarray) -> np.ndarray:
        """Zᵀ `values` within each level, of shape (n_levels, k, n_columns)."""
        return (self._transposed @ values).reshape(self.n_levels, self.Z.shape[1], values.shape[1])

    def at_rows(self, effects: np.ndarray) -> np.ndarray:
        """Each row's z times its level's `effects`, whose first two axes are (n_levels, k)."""
        return self._transposed.T @ effects.reshape(self._transposed.shape[0], *effects.shape[2:])


@dataclass(frozen=True)
class MixedProblem:
    """Checked float64 rows, in any order.

    The columns of `X` are orthogonal with a mean square of 1, and a Gaussian `y` has about unit
    spread, so that solvers meet no units. A binomial `y` counts successes out of `trials`, which is
    None for one trial a row and for the other families. A row counts `weights` times, but a
    Gaussian row has already been scaled by the root of its weight.
    """

    family: Family
    y: np.ndarray
    X: np.ndarray
    terms: tuple[Term, ...]
    offset: np.ndarray
    trials: np.ndarray | None = None
    weights: np.ndarray | None = None

    @cached_property
    def form(self) -> Form:
        weights = np.ones(len(self.y)) if self.weights is None else self.weights
        return self.family.form(self.y, self.trials, weights)

    def link(self, solution: "Solution") -> np.ndarray:
        """Each row's η at the estimated coefficients and effects."""
        pairs = zip(self.terms, solution.effects, strict=True)
        return sum((t.at_rows(own.means) for t, own in pairs), self.offset + self.X @ solution.coef)

    def holding(self, coef: np.ndarray) -> "MixedProblem":
        """The problem with its coefficients fixed, as part of the offset."""
        held = replace(self, X=self.X[:, :0], offset=self.offset + self.X @ coef)
        vars(held)["form"] = self.form  # which is as large as the data, and has not changed
        return held

    def at(self, coordinate: float) -> "MixedProblem":
        """The problem at another dispersion, if its family has one."""
        if not self.family.has_dispersion:
            return self
        return replace(self, family=self.family.at(coordinate))

    @property
    def size(self) -> float:
        """The number of rows, each counted by its weight."""
        return len(self.y) if self.weights is None else float(self.weights.sum())

    @property
    def counts(self) -> np.ndarray | float:
        """How many times a row holds one trial's information."""
        return (1.0 if self.trials is None else self.trials) * (
            1.0 if self.weights is None else self.weights
        )


@saved("mixed_effects")
@dataclass(frozen=True)
class Effects:
    """What is known of one term's effects, given y and the parameters.

    Attributes
    ----------
    means, covariances : ndarray of shape (n_levels, k) and (n_levels, k, k)
    drift : ndarray of shape (n_levels, k, p)
        How far the means fall as each coefficient rises.
    shared : dict
        By the place of an earlier term, the pairs of levels that share a row, each as
        ``its level · n_levels + this level``, and the covariance of their effects.
    """

    means: np.ndarray
    covariances: np.ndarray
    drift: np.ndarray
    shared: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)


@dataclass(frozen=True)
class Linear:
    """What only a Gaussian model gives.

    Attributes
    ----------
    fluctuations : ndarray of shape (n_parameters, p, p)
        How the coefficients' covariance changes with independent errors of unit size in the
        variance parameters. Satterthwaite's degrees of freedom follow from them.
    unrestricted_covariance : ndarray of shape (p, p)
        The coefficients' covariance at the maximum of the likelihood, whether or not REML was used.
    """

    fluctuations: np.ndarray
    unrestricted_covariance: np.ndarray


@dataclass(frozen=True)
class Solution:
    """A fitted model, in the units of its `MixedProblem`.

    Attributes
    ----------
    coef : ndarray of shape (p,)
    roots : tuple of ndarray of shape (k, k)
        For each term the lower triangular L with Σ = L Lᵀ. It is singular at the boundary.
    family : Family
        With its estimated dispersion.
    parameter_covariance : ndarray
        The inverse curvature of the objective with q profiled out. Its order is `coef`, each
        root's free entries (each block's lower triangle, row by row), then any dispersion.
        That is a Gaussian's standard deviation, and otherwise the family's `coordinate`.
    information : ndarray of shape (n,), or float
        Each row's about its η, in the Gaussian approximation behind the effects' `drift`.
    log_likelihood : float
        Its maximum, with all constants, even under REML. It is approximate unless `is_exact`.
    elbo_history : ndarray
        The Gaussian variational bound, with all constants, after each step. It never falls.
    method : str
        How the estimates were reached, in a few words for the summary.
    """

    coef: np.ndarray
    roots: tuple[np.ndarray, ...]
    family: Family
    parameter_covariance: np.ndarray
    effects: tuple[Effects, ...]
    information: np.ndarray | float
    log_likelihood: float
    is_exact: bool
    elbo_history: np.ndarray
    method: str
    n_iter: int
    converged: bool
    linear: Linear | None = None


@cache
def free_entries(blocks: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and the columns of each diagonal block's lower triangle, row by row."""
    block = np.repeat(np.arange(len(blocks)), blocks)
    rows, columns = np.nonzero(np.tril(block[:, None] == block))
    return rows, columns


def unpack_root(entries: np.ndarray, blocks: tuple[int, ...]) -> np.ndarray:
    """The root that has these free entries. Its inverse is ``root[free_entries(blocks)]``."""
    root = np.zeros((sum(blocks), sum(blocks)))
    root[free_entries(blocks)] = entries
    return root


def column_signs(root: np.ndarray) -> np.ndarray:
    """The signs that make a root's diagonal positive. They leave Σ as it is."""
    return np.where(np.diag(root) < 0, -1.0, np.ones_like(root))


def covariance_changes(
    terms: tuple[Term, ...], roots: tuple[np.ndarray, ...], H: np.ndarray
) -> list[np.ndarray]:
    """The derivative of Hᵀ V H in each root's free entries, where V is the rows' covariance."""
    changes = []
    for term, root in zip(terms, roots, strict=True):
        sums = term.level_sums(H)
        whitened = np.tensordot(root, sums, (0, 1))
        for i, j in zip(*free_entries(term.blocks), strict=True):
            half = sums[:, i].T @ whitened[j]
            changes.append(half + half.T)
    return changes
