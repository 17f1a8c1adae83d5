"""Linear functions for the tasks, with the shared slopes integrated out like the tasks' own.

Where columns are many, a tuned shared direction can fit the rows of every task and leave nothing
for them to explain. Here the shared and the own slopes compete on equal terms.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np

from lowfold.numerics.lattice import descend
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.supervised.multi_task.links import TaskProblem

# The own slopes' variance is a power of two between these, over the total variance of the columns.
_LEAST, _MOST = -10, 7


@dataclass(frozen=True)
class LinearFit:
    """The shared `slopes` (p × c), and the variance of a task's own relative to the noise.

    `evidence` is the log Bayes factor against a constant, and `own_evidence` that against the
    shared slopes alone.
    """

    slopes: np.ndarray
    slope_variance: float
    evidence: float
    own_evidence: float


def fit_linear(problem: TaskProblem) -> LinearFit:
    """Maximise the evidence of y = x·(β₀ + βₜ) over the prior variances of β₀ and βₜ."""
    (n, c), p, unit = problem.Y.shape, problem.X.shape[1], 1 / problem.variances.sum()
    table, ridges = np.hstack([problem.X, problem.Y]), np.logspace(-4, 2, 25) / unit

    @cache
    def fit_at(power: int) -> tuple[float, float, np.ndarray]:
        variance = unit * 2.0**power
        white = np.vstack([t.whiten(t.roots * table[t.rows], variance) for t in problem.parts])
        scatter = white.T @ white
        sizes, axes = leading_eigenpairs(scatter[:p, :p], rtol=1e-12)
        pulls = axes.T @ scatter[:p, p:]
        own_volume = sum(part.log_volume(variance) for part in problem.parts)

        def cost(ridge: float, floor: float = 1e-8) -> float:
            left = scatter[p:, p:] - (pulls.T / (sizes + ridge)) @ pulls + floor * n * np.eye(c)
            volume = own_volume + np.log1p(sizes / ridge).sum()
            freedom = problem.size - 1
            misfit = freedom * (np.linalg.slogdet(left / freedom)[1] + c)
            return (misfit + problem.volume_weight * volume) / 2

        # A plane cannot sharpen into a step, so classes need their noise floor only to be compared.
        comparable = min(cost(ridge, problem.noise_floor) for ridge in ridges)
        ridge = min(ridges, key=cost)
        return cost(ridge), comparable, axes @ (pulls / (sizes + ridge)[:, None])

    def error(point: tuple[int, ...]) -> float:
        return n + fit_at(point[0])[0] - fit_at(0)[0]

    (power,) = descend(error, (0,), [(_LEAST, _MOST)], rtol=1e-9)
    lowest, comparable, slopes = fit_at(power)
    own_evidence = fit_at(_LEAST)[0] - lowest
    return LinearFit(slopes, unit * 2.0**power, problem.null_cost - comparable, own_evidence)
