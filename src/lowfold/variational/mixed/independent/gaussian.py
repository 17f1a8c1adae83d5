"""The exact likelihood of a Gaussian model, from k numbers a column for each group.

With Z = Q R in a group, t = Qᵀ(y − X β) is N(0, V) with V = R Σ Rᵀ + σ² I, and what Q leaves is
pure noise. So the rows are read once. β is profiled out, which leaves the root's entries and log σ.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag, lapack

from lowfold.variational.mixed.independent import stacks
from lowfold.variational.mixed.independent.messages import GroupMessage, rough_fit, split
from lowfold.variational.mixed.newton import Point, ascend, error_axes, snap_to_boundary
from lowfold.variational.mixed.problem import (
    Linear,
    MixedProblem,
    Solution,
    column_signs,
    free_entries,
)

_LEAST_NOISE = 1e-7  # below this share of y's spread, V is singular to rounding


def solve_gaussian(problem: MixedProblem, *, reml: bool, tol: float, max_iter: int) -> Solution:
    """Maximise the likelihood by Newton's method, and from there the restricted one if asked."""
    likelihood = GaussianLikelihood.of(problem)
    run = best = ascend(likelihood, likelihood(likelihood.start()), tol=tol, max_iter=max_iter)
    if reml:
        likelihood = replace(likelihood, is_restricted=True)
        run = ascend(likelihood, likelihood(best.state.parameters), tol=tol, max_iter=max_iter)
    rows, columns = free_entries(likelihood.blocks)
    point = snap_to_boundary(likelihood, run.state, 0, rows == columns, tol)

    (root, noise), (coef, spread, changes) = likelihood.unpack(point.parameters), point.state
    axes, signs = error_axes(point.curvature), column_signs(root)
    units = np.append(signs[rows, columns], noise)[: len(axes), None]
    unrestricted = best.state.state.spread if reml else spread
    return Solution(
        coef=coef,
        roots=(root * signs,),
        family=replace(problem.family, dispersion=noise**2),
        parameter_covariance=block_diag(spread @ spread.T, units * axes @ (units * axes).T),
        effects=(likelihood.message(noise).effects(coef, root),),
        information=noise**-2,
        log_likelihood=best.state.value,
        is_exact=True,
        elbo_history=np.array(best.history),
        method="exact REML" if reml else "exact maximum likelihood",
        n_iter=best.n_iter + reml * (run.n_iter - 1),
        converged=best.converged and run.converged,
        linear=Linear(
            spread @ np.tensordot(axes, changes(), (0, 0)) @ spread.T, unrestricted @ unrestricted.T
        ),
    )


class Profiled(NamedTuple):
    """The best β, a root of its covariance, and that covariance's derivatives in those units."""

    coef: np.ndarray
    spread: np.ndarray
    changes: Callable[[], np.ndarray]


@dataclass(frozen=True)
class GaussianLikelihood:
    """The objective, whose state is `Profiled`.

    Attributes
    ----------
    factors, between : ndarray
        R and Qᵀ[X, y], with the groups last. A group of rank under k has rows of zeros.
    within : ndarray
        A triangular root of the Gram matrix of what Q leaves of [X, y].
    """

    factors: np.ndarray
    between: np.ndarray
    within: np.ndarray
    blocks: tuple[int, ...]
    size: float
    has_noise: bool
    is_restricted: bool = False

    @classmethod
    def of(cls, problem: MixedProblem) -> "GaussianLikelihood":
        """Orthogonalise within all groups at once, by modified Gram–Schmidt."""
        (term,), k = problem.terms, problem.terms[0].Z.shape[1]
        data = np.vstack([term.Z.T, problem.X.T, problem.y - problem.offset])
        upper = np.zeros((k, len(data), term.n_levels))
        for j, column in enumerate(data[:k]):
            sums = [np.bincount(term.codes, column * other) for other in data[j:]]
            is_new = sums[0] > 1e-20 * np.sum(upper[:j, j] ** 2, axis=0)
            lengths = np.sqrt(np.where(is_new, sums[0], np.inf))
            upper[j, j:] = sums / lengths
            for other, weights in zip(data[j + 1 :], upper[j, j + 1 :] / lengths, strict=True):
                other -= column * weights.take(term.codes)
        sizes = problem.size, problem.family.has_dispersion
        return cls(upper[:, :k], upper[:, k:], _triangle(data[k:].T), term.blocks, *sizes)

    def unpack(self, parameters: np.ndarray) -> tuple[np.ndarray, float]:
        """The root and σ."""
        noise = np.exp(np.clip(parameters[-1], -40, 40)) if self.has_noise else 1
        return split(parameters, 0, self.blocks)[1], float(noise)

    def message(self, noise: float) -> GroupMessage:
        weighted = self.factors / noise**2
        products = stacks.inner(weighted, self.between)
        return GroupMessage(stacks.inner(weighted, self.factors), products[:, -1], products[:, :-1])

    def start(self) -> np.ndarray:
        noise = self._rough_noise() if self.has_noise else 1.0
        gram = (self.within.T @ self.within + stacks.total(self.between, self.between)) / noise**2
        entries = rough_fit(self.message(noise), gram[:-1, :-1], gram[:-1, -1], self.blocks)[1]
        return np.append(entries, [np.log(noise)] * self.has_noise)

    def _rough_noise(self) -> float:
        """The residual standard deviation when each group's effects are free."""
        axes, values, _ = np.linalg.svd(self.within[:, :-1], full_matrices=False)
        axes, y = axes[:, values > 1e-9 * np.sqrt(self.size)], self.within[:, -1]
        dof = self.size - np.count_nonzero(stacks.diagonal(self.factors)) - axes.shape[1]
        if dof < 1:
            return 0.5
        noise = float(np.linalg.norm(y - axes @ (axes.T @ y)) / np.sqrt(dof))
        if noise < _LEAST_NOISE:
            raise ValueError(
                "The fixed and group effects reproduce the response exactly, so the likelihood has "
                "no maximum. If the response is constant within groups, keep one row a group and "
                "fit an ordinary regression."
            )
        return noise

    def __call__(self, parameters: np.ndarray, *_: object) -> Point:
        (root, noise), (k, width, m) = self.unpack(parameters), self.between.shape
        loadings, p = stacks.product(self.factors, root), width - 1
        white = stacks.inverse_root(
            stacks.outer(loadings, loadings) + noise**2 * stacks.identity(k)
        )
        between, within = stacks.inner(white, self.between), self.within / noise
        triangle = _triangle(np.hstack([within.T, *between]).T)
        spread = np.linalg.inv(triangle[:p, :p])
        coef = spread @ triangle[:p, p]
        # From here the columns are X, whitened by its information, and then the residuals.
        mixing = np.eye(width)
        mixing[:p, :p], mixing[:p, p] = spread, -coef
        between, within = mixing.T @ between, within @ mixing

        # The rows of zeros are dimensions that hold no data, and this count takes them off again.
        n_left = self.size - k * m
        value = np.log(stacks.diagonal(white)).sum() - n_left * np.log(noise)
        value -= (triangle[p, p] ** 2 + self.size * np.log(2 * np.pi)) / 2
        # To REML the whitened columns of X are so many more vectors of residuals.
        first = 0 if self.is_restricted else p
        slopes, gradient, curvature = self._between(white, loadings, between[:, first:], noise)
        misfit = np.sum(within[:, first:] ** 2)
        gradient[-1] += misfit - n_left
        curvature[-1, -1] += 2 * misfit

        def changes_of(columns: slice) -> np.ndarray:
            own = between[:, columns]
            changes = np.array([stacks.total(between, stacks.product(s, own)) for s in slopes])
            changes[-1] += 2 * within.T @ within[:, columns]
            return changes[:, :p]

        changes = changes_of(slice(first, None))
        curvature -= changes[..., -1] @ changes[..., -1].T
        if self.is_restricted:
            value -= np.log(np.abs(np.diag(triangle)[:p])).sum()
            curvature -= np.tensordot(changes[..., :p], changes[..., :p], ((1, 2), (1, 2))) / 2
        free = slice(len(parameters))
        state = Profiled(coef, spread, lambda: changes_of(slice(p))[free])
        return Point(parameters, float(value), gradient[free], curvature[free, free], state)

    def _between(
        self, white: np.ndarray, loadings: np.ndarray, residuals: np.ndarray, noise: float
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """V's derivatives where V is the identity, and the gradient and curvature at a fixed β."""
        (rows, columns), k = free_entries(self.blocks), len(white)
        R, M = stacks.inner(white, self.factors), stacks.inner(white, loadings)
        slopes = np.empty((len(rows) + 1, *white.shape))
        for slope, i, j in zip(slopes, rows, columns, strict=False):
            half = R[:, None, i] * M[:, j]
            np.add(half, half.swapaxes(0, 1), out=slope)
        slopes[-1] = 2 * noise**2 * stacks.inner(white, white)
        excess = stacks.outer(residuals, residuals) - stacks.identity(k)
        flat = slopes.reshape(len(slopes), -1)
        gradient = flat @ excess.ravel() / 2
        moved = np.einsum("aijg,jkg->aikg", slopes, excess + stacks.identity(k) / 2)
        curvature = moved.reshape(flat.shape) @ flat.T
        bend = stacks.total(R, stacks.product(excess, R))
        curvature[:-1, :-1] -= bend[rows[:, None], rows] * (columns[:, None] == columns)
        curvature[-1, -1] -= 2 * gradient[-1]
        return slopes, gradient, curvature


def _triangle(matrix: np.ndarray) -> np.ndarray:
    """R of a tall matrix's QR decomposition. The matrix is overwritten."""
    width = matrix.shape[1]
    return np.triu(lapack.dgeqrf(matrix, 64 * width, overwrite_a=True)[0][:width])
