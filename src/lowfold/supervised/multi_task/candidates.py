"""A candidate set of shared directions, and how far the tasks differ along them."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from lowfold.numerics.lattice import descend
from lowfold.numerics.neighbours import spread_rows
from lowfold.supervised.legacy.index_model import IndexModel, Start
from lowfold.supervised.legacy.optimise import optimise, optimise_round
from lowfold.supervised.multi_task.links import TaskFit, TaskProblem
from lowfold.supervised.multi_task.own_directions import find_own_models

# Each task's noise variance is shrunk towards the common one, as by this many rows.
_NOISE_PRIOR_ROWS = 10


@dataclass(frozen=True)
class Candidate:
    """Shared directions, the problem that they were fitted in, and the tasks' own directions.

    `gain` is the log evidence that `own_models` add to the model's. It is negative if the problem
    holds them already, since the model has not paid for the choice of their directions.
    """

    problem: TaskProblem
    model: IndexModel
    own_models: dict[int, IndexModel]
    gain: float = 0.0

    @property
    def evidence(self) -> float:
        return self.model.evidence + self.gain

    @property
    def hides_shared(self) -> bool:
        """Whether most tasks, and at least two, have much the same direction as their own."""
        if not self.own_models:
            return False
        roots = np.sqrt(self.problem.variances)[:, None]
        own = roots * np.hstack([model.basis for model in self.own_models.values()])
        shared = roots * self.model.basis
        n_users = np.linalg.norm(own - shared @ (shared.T @ own), 2) ** 2
        return bool(n_users > max(1.9, 0.6 * len(self.problem.parts)))


def fit_at(problem: TaskProblem, point: Start) -> TaskFit:
    U, count = point.inputs(problem.X), max(2, min(point.n_landmarks, len(problem.X) // 2))
    return problem.smooth(U, spread_rows(U[: 4 * count], count), point.ridge)


def settled(problem: TaskProblem, model: IndexModel) -> tuple[TaskProblem, IndexModel]:
    """Tune how far the tasks differ, and optimise the directions under those settings."""
    tuned, start = _tuned(problem, model) if len(problem.parts) > 1 else (problem, model)
    # One step gives the new settings' evidence, and `optimise` undoes any round that overfits.
    return tuned, optimise(tuned, optimise_round(tuned, start, max_iter=1))


def _tuned(problem: TaskProblem, model: IndexModel) -> tuple[TaskProblem, Start]:
    """Raise the evidence over the two variances, and then re-estimate each task's noise."""
    n, unit = len(problem.X), 1 / problem.variances.sum()

    def at(point: tuple[int, ...]) -> tuple[TaskProblem, Start]:
        link, slope = 4.0 ** point[0], unit * 4.0 ** point[1]
        # The variance of g + gₜ stays as it is.
        ridge = model.ridge * (1 + link) / (1 + problem.link_variance)
        changed = replace(problem, link_variance=link, slope_variance=slope)
        return changed, Start(model.basis, model.stretch, ridge, model.n_landmarks)

    @cache
    def cost(point: tuple[int, ...]) -> float:
        return fit_at(*at(point)).loss(problem.size - 1)

    now = np.log([problem.link_variance, problem.slope_variance / unit]) / np.log(4)
    here = tuple(round(value) for value in now)
    # `descend` compares relative to the error's size, so that must be positive.
    best = descend(lambda point: n + cost(point) - cost(here), here, [(-7, 2), (-4, 8)], rtol=1e-9)
    problem, start = at(best)
    if not problem.is_continuous:
        return problem, start
    fit, counts = fit_at(problem, start), np.array([len(part.rows) for part in problem.parts])
    squares = np.array([np.vdot(r, r) for r in fit.residuals]) / problem.precisions + 1e-100
    free = np.maximum(counts - 1 - fit.task_dofs, 1)
    common = np.exp(np.average(np.log(squares / free), weights=free))
    logs = np.log((squares + _NOISE_PRIOR_ROWS * common) / (free + _NOISE_PRIOR_ROWS))
    return replace(problem, precisions=np.exp(np.average(logs, weights=counts) - logs)), start


def links_at(problem: TaskProblem, model: IndexModel) -> np.ndarray:
    return fit_at(problem, model).smoother(model.inputs(problem.X))


def with_own_models(problem: TaskProblem, model: IndexModel) -> Candidate:
    known = {t: own.basis[:, :1] for t, own in problem.own_models.items()}
    return Candidate(problem, model, *find_own_models(problem, links_at(problem, model), known))
