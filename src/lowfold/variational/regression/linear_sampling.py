"""Sample the horseshoe's posterior, where it has too many modes for a Gaussian to stand for it."""

import numpy as np

from lowfold.numerics.iteration import iterate, progress
from lowfold.variational.engine import Posterior
from lowfold.variational.regression.linear_finish import FEWEST_DEGREES, LinearFit
from lowfold.variational.regression.linear_fit import LinearProblem

# Rounds of draws go on until the chains' disagreement puts each SD's error below a share.
_BURN_IN, _ROUND, _MOST_ROUNDS, _ERROR = 300, 4000, 16, 0.05

# The multiplications that may be spent on rounds after the first, and so on chains side by side.
_WORK, _MOST_CHAINS = 5e9, 8


def by_sampling(
    problem: LinearProblem, scale: float, start: Posterior, rng: np.random.Generator
) -> LinearFit:
    """Moments for one sⱼ to each column, by the Gibbs sampler of Makalic and Schmidt (2016)."""
    rank, p = problem.root.shape
    n_rounds = int(np.clip(_WORK / (_ROUND * rank**2 * p), 1, _MOST_ROUNDS))
    chains = _Chains(problem, scale, start, min(2 * n_rounds - 1, _MOST_CHAINS), rng)
    origin = chains.draw(_BURN_IN)[0][-1, 0]  # sums about a typical draw keep their digits

    def one_round(sums: list) -> tuple[list, float]:
        w, noise, logs = chains.draw(_ROUND // len(chains.precision))
        rows = (w := w - origin).reshape(-1, p)
        parts = 1, w.mean(axis=0), (w**2).mean(axis=0), rows.T @ rows / len(rows), noise, logs
        sums = [a + b for a, b in zip(sums, parts, strict=True)]
        count, means, squares = sums[:3]
        centre = means.mean(axis=0) / count
        variances = (squares - 2 * centre * means) / count + centre**2
        errors = variances.std(axis=0) / variances.mean(axis=0) / (2 * np.sqrt(len(variances)))
        return sums, errors.max()

    nothing: list = [0] * 6
    run = iterate(one_round, nothing, tol=_ERROR, max_iter=n_rounds)
    _, means, _, products, noise, logs = (total / run.n_iter for total in run.state)
    mean = means.mean(axis=0)
    covariance = products - np.outer(mean, mean)
    determined = np.sum(chains.gram * covariance) / noise
    df = max(problem.n_rows - 1 - determined, FEWEST_DEGREES)
    return LinearFit.of(problem, origin + mean, covariance, noise, np.exp(logs), df)


class _Chains:
    """Chains side by side, each with the `precision` of the noise and those, `a`, of its priors."""

    def __init__(
        self,
        problem: LinearProblem,
        scale: float,
        start: Posterior,
        count: int,
        rng: np.random.Generator,
    ) -> None:
        _, noise, shrinkage, _, _ = start.q.values()
        self.problem, self.scale, self.rng = problem, scale, rng
        self.gram = problem.root.T @ problem.root
        self.precision = np.full((count, 1), noise.mean)
        self.a = np.tile(shrinkage.mean, (count, 1))

    def draw(self, n_steps: int) -> tuple[np.ndarray, float, np.ndarray]:
        """The weights of each step and chain, and the means of σ² and of each log sⱼ²."""
        problem, exponential = self.problem, self.rng.exponential
        draws, noise, logs = np.empty((n_steps, *self.a.shape)), 0.0, np.zeros_like(self.a)
        with progress("Sampling the weights") as tick:
            for step in range(n_steps):
                draws[step] = w = self._weights()
                gaps = problem.target - w @ problem.root.T
                squares = problem.residual + np.vecdot(gaps, gaps)[:, None]
                rate = exponential(size=squares.shape) / (1 + self.precision) + squares / 2
                self.precision = self.rng.gamma(problem.n_rows / 2, size=rate.shape) / rate
                rates = exponential(size=w.shape) / (self.scale**-2 + self.a) + w**2 / 2
                self.a = exponential(size=w.shape) / rates
                noise, logs = noise + 1 / self.precision, logs - np.log(self.a)
                tick()
        return draws, float(np.mean(noise)) / n_steps, logs.mean(axis=0) / n_steps

    def _weights(self) -> np.ndarray:
        """A draw from the prior, moved to fit perturbed data, is a draw from the posterior."""
        root, a, precision = self.problem.root, self.a, self.precision
        rank, p = root.shape
        w = self.rng.normal(size=a.shape) / np.sqrt(a)
        gap = self.problem.target - w @ root.T
        gap += self.rng.normal(size=gap.shape) / np.sqrt(precision)
        if p < 1.5 * rank:
            return w + _solve(np.tile(self.gram, (len(a), 1, 1)), a / precision, gap @ root)
        return w + _solve(root / a[:, None] @ root.T, 1 / precision, gap) @ root / a


def _solve(matrices: np.ndarray, diagonals: np.ndarray, right_sides: np.ndarray) -> np.ndarray:
    """Solve a stack of systems, once `diagonals` are added to the `matrices` in place."""
    np.einsum("kii->ki", matrices)[...] += diagonals
    return np.linalg.solve(matrices, right_sides[..., None])[..., 0]
