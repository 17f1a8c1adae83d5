"""The evidence lower bound (ELBO) on fixed draws, and its maximum over Gaussians N(m, LLᵀ).

L is lower triangular, or a vector of standard deviations in the diagonal family.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial

import numpy as np
from scipy.linalg import qr
from scipy.special import ndtri
from scipy.stats import qmc

from lowfold.numerics.iteration import iterate
from lowfold.numerics.linalg import inverse_cholesky
from lowfold.variational.black_box.ascent import Ascent, Point
from lowfold.variational.black_box.target import Target

UNBOUNDED = 1e40


def normal_draws(n_pairs: int, dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Antithetic pairs z, −z whose first three moments are exactly those of N(0, I)."""
    sobol = qmc.Sobol(dimension, seed=rng).random_base2(int(np.ceil(np.log2(n_pairs))))
    half = ndtri(sobol[:n_pairs] + 2.0**-31)
    half = half @ inverse_cholesky(half.T @ half / n_pairs).T
    return np.stack([half, -half], axis=1).reshape(-1, dimension)


def times(rows: np.ndarray, factor: np.ndarray) -> np.ndarray:
    """``rows @ factor``, where a vector stands for a diagonal matrix."""
    return rows * factor if factor.ndim == 1 else rows @ factor


@dataclass(frozen=True)
class FixedDrawElbo:
    """mean log p(m + Lz) + log det L + (d/2) log 2πe, as a function of m and L laid end to end."""

    target: Target
    draws: np.ndarray
    full: bool

    def split(self, position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        d = self.draws.shape[1]
        return position[:d], position[d:].reshape(d, d) if self.full else position[d:]

    def __call__(self, position: np.ndarray) -> Point:
        mean, factor = self.split(position)
        diagonal = factor.diagonal() if self.full else factor
        impossible = Point(position, -np.inf, np.zeros_like(position))
        if not np.all(diagonal > 0):
            return impossible
        values, gradients = np.empty(len(self.draws)), np.empty_like(self.draws)
        for row, point in enumerate(mean + times(self.draws, factor.T)):
            values[row], gradients[row] = self.target(point)
            if values[row] == -np.inf:
                return impossible
        # Differences within pairs cancel the gradient at the mean, which may dwarf the rest.
        changes, half = (gradients[::2] - gradients[1::2]) / len(values), self.draws[::2]
        if self.full:
            spread = np.tril(changes.T @ half) + np.diag(1 / diagonal)
        else:
            spread = (changes * half).sum(axis=0) + 1 / diagonal
        entropy = np.log(diagonal * np.sqrt(2 * np.pi * np.e)).sum()
        gradient = np.append(gradients.mean(axis=0), spread)
        whitened = times(changes, factor)
        if not (np.isfinite(gradient).all() and np.abs(whitened).max() < 1e100):
            return impossible
        solver = cache(partial(self._newton_solver, factor, whitened))
        is_mean = np.arange(len(position)) < len(mean)
        return Point(position, values.mean() + entropy, gradient, lambda g: solver()(g), is_mean)

    def _newton_solver(
        self, factor: np.ndarray, changes: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """The map from gradients to steps that reaches a Gaussian target in one step.

        By Stein's lemma E[∇f zᵀ] is the mean Hessian, so it costs no further calls. Its singular
        values serve as curvatures, being positive even where the density is not log-concave.
        """
        hessian = changes.T @ self.draws[::2]
        own = np.maximum(np.abs(hessian.diagonal()), 1e-8) ** -0.5
        balance = np.maximum(np.linalg.norm(hessian, axis=1), 1e-8) ** -0.5
        balanced = hessian * np.outer(balance, balance)
        squares, axes = np.linalg.eigh(balanced @ balanced.T)
        root = balance[:, None] * axes * np.maximum(squares, 1e-14) ** -0.25
        if self.full:
            upper = qr(root.T, mode="r")[0]
            root = upper.T * np.sign(upper.diagonal())
            weights = np.tri(len(root), k=-1) + np.diag(1 / (1 + root.diagonal()))
        root = times(root.T, factor.T).T

        def solve(gradient: np.ndarray) -> np.ndarray:
            for_mean, for_factor = self.split(gradient)
            if self.full:
                spread = root @ (weights * (root.T @ for_factor))
            else:
                spread = (factor * own) ** 2 / (1 + own) * for_factor
            return np.append(root @ (root.T @ for_mean), spread)

        return solve


def warm_start(target: Target, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Run L-BFGS on the log density until near its bulk. Return that point and its scales.

    The ascent stops short of the mode, which in a hierarchical model may be a spike of no mass.
    """
    scales = target.scales(start, np.ones_like(start))
    target.check_gradient(start, scales)

    def step(state: tuple[np.ndarray, np.ndarray]) -> tuple[tuple, float]:
        position, scales = state

        def objective(position: np.ndarray) -> Point:
            return Point(position, *target(position), partial(np.multiply, scales**2))

        ascent, n_steps = Ascent(objective, objective(position)), 0
        while n_steps < 20 and ascent.point.decrement > 100 * len(start) and ascent.step():
            n_steps += 1
        position = ascent.point.position
        if n_steps == 0 or np.abs(position).max() > UNBOUNDED:
            return state, 0
        return (position, target.scales(position, scales)), n_steps

    return iterate(step, (start, scales), tol=0, max_iter=30).state


def maximise(
    elbo: FixedDrawElbo, mean: np.ndarray, scales: np.ndarray, *, tol: float, max_iter: int
) -> tuple[Point, list[float]]:
    """The best point found, and the ELBO at the start and after each step."""
    ascent = Ascent(elbo, _first_point(elbo, mean, scales))
    history = [ascent.point.value]

    def step(ascent: Ascent) -> tuple[Ascent, float]:
        if not ascent.step():
            return ascent, 0
        history.append(ascent.point.value)
        if history[-1] - history[-2] > len(mean):
            ascent.memory.clear()  # curvature from so far below the maximum would mislead
        stuck = len(history) > 5 and history[-1] - history[-6] < tol / 100
        if stuck or np.abs(ascent.point.position).max() > UNBOUNDED:
            return ascent, 0
        return ascent, ascent.point.decrement / 2

    iterate(step, ascent, tol=tol, max_iter=max_iter, name="approximate_posterior")
    return ascent.point, history


def _first_point(elbo: FixedDrawElbo, mean: np.ndarray, scales: np.ndarray) -> Point:
    """Narrow q until its draws are all possible, and not far below its centre."""
    centre = elbo.target(mean)[0]
    lowest = centre - 10 * len(mean) - 1e-9 * abs(centre)
    for shrinkage in 0.25 ** np.arange(25):
        widths = shrinkage * scales
        point = elbo(np.append(mean, np.diag(widths) if elbo.full else widths))
        if point.value - np.log(widths).sum() > lowest:
            return point
    raise ValueError(
        "log_density is not finite all around start, which seems to lie on the edge of the "
        "support. Start inside it, and give bounded parameters on a log or logit scale."
    )
