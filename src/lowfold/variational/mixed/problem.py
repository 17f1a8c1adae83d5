"""A mixed model as plain arrays, and what a solver returns for it.

Row i has the linear predictor ηᵢ = offsetᵢ + xᵢ·β + Σₜ zₜᵢ·uₜ[codesₜᵢ], where each level of term t
has its own effect uₜ ~ N(0, Σₜ). Given η, y is Gaussian, Poisson with a log link, or binomial with
a logit link.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

FamilyName = Literal["gaussian", "poisson", "binomial"]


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


@dataclass(frozen=True)
class MixedProblem:
    """Checked float64 rows, in any order.

    The columns of `X` are orthogonal with a mean square of 1, and a Gaussian `y` has about unit
    spread, so that solvers meet no units. A binomial `y` counts successes out of `trials`, which is
    None for one trial a row and for the other families.
    """

    family: FamilyName
    y: np.ndarray
    X: np.ndarray
    terms: tuple[Term, ...]
    offset: np.ndarray
    trials: np.ndarray | None = None


@dataclass(frozen=True)
class Solution:
    """A fitted model, in the units of its `MixedProblem`.

    Attributes
    ----------
    coef : ndarray of shape (p,)
    roots : tuple of ndarray of shape (k, k)
        For each term the lower triangular L with Σ = L Lᵀ. It is singular at the boundary.
    noise : float
        The residual standard deviation of a Gaussian model, and otherwise 1.
    parameter_covariance : ndarray
        The inverse curvature of the objective with q profiled out. Its order is `coef`, each
        root's free entries (each block's lower triangle, row by row), then a Gaussian's `noise`.
    effects, effect_covariances : tuple of ndarray of shape (n_levels, k) and (n_levels, k, k)
        For each term, the mean and covariance of each level's effect given y and the parameters.
    log_likelihood : float
        With all constants. It is exact if `is_exact`, and otherwise the best approximation.
    elbo_history : ndarray
        The Gaussian variational bound, with all constants, after each step. It never falls.
    method : str
        How the estimates were reached, in a few words for the summary.
    """

    coef: np.ndarray
    roots: tuple[np.ndarray, ...]
    noise: float
    parameter_covariance: np.ndarray
    effects: tuple[np.ndarray, ...]
    effect_covariances: tuple[np.ndarray, ...]
    log_likelihood: float
    is_exact: bool
    elbo_history: np.ndarray
    method: str
    n_iter: int
    converged: bool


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
