"""The tasks' links on shared inputs u, with everything else about a task integrated out.

Task t's outputs are a constant + g(u) + gₜ(u) + x·βₜ + hₜ(x) + noise. The links g and gₜ are
Gaussian processes on the same inducing points, βₜ has a Gaussian prior, and hₜ is a link along
fixed directions of the task's own. Each task's coefficients are eliminated in turn, so the cost is
linear in the number of tasks.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from lowfold.numerics.linalg import inverse_cholesky
from lowfold.numerics.smoother import (
    Smoother,
    SmootherFit,
    cauchy_kernel,
    landmark_whitening,
    through_kernel,
)
from lowfold.supervised.legacy.index_model import IndexModel, Problem


@dataclass(frozen=True)
class TaskRows:
    """One task's rows, and the singular values and vectors of its weighted, centred columns."""

    rows: np.ndarray
    roots: np.ndarray
    left: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, X: np.ndarray, rows: np.ndarray, weights: np.ndarray | None) -> "TaskRows":
        roots = np.ones(len(rows)) if weights is None else np.sqrt(weights[rows])
        centred = roots[:, None] * (X[rows] - np.average(X[rows], axis=0, weights=roots**2))
        left, sizes, _ = np.linalg.svd(centred, full_matrices=False)
        kept = sizes > 1e-8 * sizes[0]
        return cls(rows, roots[:, None], left[:, kept], sizes[kept])

    def whiten(self, table: np.ndarray, slope_variance: float) -> np.ndarray:
        """Multiply by the inverse root of the covariance that the constant and βₜ give the rows."""
        shrinkage = 1 - (1 + slope_variance * self.sizes**2) ** -0.5
        table = table - self.roots @ (self.roots.T @ table / np.vdot(self.roots, self.roots))
        return table - self.left @ (shrinkage[:, None] * (self.left.T @ table))

    def log_volume(self, slope_variance: float) -> float:
        """The log determinant of that covariance."""
        return float(np.log1p(slope_variance * self.sizes**2).sum())


@dataclass(frozen=True, kw_only=True)
class TaskProblem(Problem):
    """A problem whose rows belong to tasks, and how far the tasks are taken to differ.

    Attributes
    ----------
    parts : list of TaskRows
    precisions : ndarray of shape (n_tasks,)
        Each task's noise precision. Their geometric mean over the rows is 1.
    link_variance : float
        The variance of gₜ over that of g.
    slope_variance : float
        The variance of an entry of βₜ over that of the noise.
    own_models : dict
        The directions and settings of hₜ, for the tasks that have one.
    """

    parts: list[TaskRows]
    precisions: np.ndarray
    link_variance: float
    slope_variance: float
    own_models: dict[int, IndexModel] = field(default_factory=dict)

    def smooth(self, U: np.ndarray, inducing_rows: np.ndarray, ridge: float) -> "TaskFit":
        return TaskFit(self, U, inducing_rows, ridge)

    @property
    def volume_weight(self) -> float:
        """The factor on a log determinant: one for each output, and a little more.

        `optimise` counts n − 1 rows' worth of noise, but each task's constant takes one. Weighing
        the volume up to match keeps the optimum where it should be.
        """
        n, c = self.Y.shape
        return c * (n - 1) / max(n - len(self.parts), 1)

    @cached_property
    def own_features(self) -> list[np.ndarray]:
        """Each hₜ's whitened features, scaled so that its coefficients have unit variance."""
        features = [np.empty((len(part.rows), 0)) for part in self.parts]
        for t, model in self.own_models.items():
            part = self.parts[t]
            raw = model.smoother.features(model.inputs(self.X[part.rows])) / np.sqrt(model.ridge)
            features[t] = part.whiten(part.roots * raw, self.slope_variance * self.precisions[t])
        return features


@dataclass(frozen=True)
class RowLinks(Smoother):
    """The link g + gₜ of each fitted row's task. Inputs are those of the problem's first rows."""

    departures: np.ndarray
    members: list[np.ndarray]

    def of_task(self, task: int | None) -> Smoother:
        """gₜ alone, or g for None."""
        coefficients = self.coefficients if task is None else self.departures[task]
        return Smoother(self.landmarks, self.whitening, coefficients, self.intercept)

    def __call__(self, U: np.ndarray) -> np.ndarray:
        return self._with_departures(Smoother.__call__, U)

    def gradients(self, U: np.ndarray) -> np.ndarray:
        return self._with_departures(Smoother.gradients, U)

    def _with_departures(self, method: Callable[..., np.ndarray], U: np.ndarray) -> np.ndarray:
        total = method(self.of_task(None), U)
        for t, members in enumerate(self.members):
            if len(rows := members[members < len(U)]):
                total[rows] += method(self.of_task(t), U[rows])
        return total


class _TaskBlock:
    """One task's whitened table [Φ, Y], and what is left of it by the features of gₜ and hₜ."""

    def __init__(self, table: np.ndarray, own: np.ndarray) -> None:
        self.own = own
        self.root = inverse_cholesky(own.T @ own + np.eye(own.shape[1]))
        explained = self.root @ (own.T @ table)
        self.regression = self.root.T @ explained
        self.remainder = table - own @ self.regression
        # A sum of squares, where a difference could lose its definiteness to rounding.
        self.scatter = self.remainder.T @ self.remainder + self.regression.T @ self.regression
        self.log_volume = -2 * float(np.log(self.root.diagonal()).sum())
        self.dof = own.shape[1] - float(np.vdot(self.root, self.root))


class TaskFit(SmootherFit):
    """The posterior mean and the evidence, as for a single task.

    Its `dof` counts the coefficients of g and those of an average task.

    Attributes
    ----------
    residuals : list of ndarray
        Each task's whitened residuals.
    own_coefficients : list of ndarray
        The coefficients of each hₜ's `own_features`.
    task_dofs : ndarray of shape (n_tasks,)
        The effective number of coefficients in gₜ and hₜ.
    """

    smoother: RowLinks

    def __init__(
        self, problem: TaskProblem, U: np.ndarray, inducing_rows: np.ndarray, ridge: float
    ) -> None:
        landmarks, m, c = U[inducing_rows], len(inducing_rows), problem.Y.shape[1]
        self._inducing_kernel = cauchy_kernel(landmarks, landmarks)
        whitening = landmark_whitening(self._inducing_kernel)
        self._kernel = cauchy_kernel(U, landmarks)
        self._features = self._kernel @ whitening
        self._spread = np.sqrt(problem.link_variance / ridge)
        self._blocks, log_volume = [], 0.0
        for part, precision, own in zip(
            problem.parts, problem.precisions, problem.own_features, strict=True
        ):
            table = np.hstack([self._features[part.rows], problem.Y[part.rows]])
            variance = problem.slope_variance * precision
            table = part.whiten(table * (part.roots * np.sqrt(precision)), variance)
            self._blocks.append(_TaskBlock(table, np.hstack([self._spread * table[:, :m], own])))
            log_volume += self._blocks[-1].log_volume + part.log_volume(variance)

        total = np.sum([block.scatter for block in self._blocks], axis=0)
        self._root = inverse_cholesky(total[:m, :m] + ridge * np.eye(m))
        explained = self._root @ total[:m, m:]
        shared = self._root.T @ explained
        to_residuals = np.vstack([-shared, np.eye(c)])
        own_parts = [block.regression @ to_residuals for block in self._blocks]
        departures = self._spread * np.array([part[:m] for part in own_parts])
        members = [part.rows for part in problem.parts]

        self.smoother = RowLinks(landmarks, whitening, shared, np.zeros(c), departures, members)
        self.residuals = [block.remainder @ to_residuals for block in self._blocks]
        self.own_coefficients = [part[m:] for part in own_parts]
        self.scatter = total[m:, m:] - explained.T @ explained
        self.scatter += problem.noise_floor * len(U) * np.eye(c)
        self.complexity = problem.volume_weight * (
            log_volume / 2 - np.log(self._root.diagonal() * ridge**0.5).sum()
        )
        self.task_dofs = np.array([block.dof for block in self._blocks])
        self.dof = m - ridge * float(np.vdot(self._root, self._root)) + self.task_dofs.mean()
        self._problem, self._U, self._inducing_rows = problem, U, inducing_rows

    def loss_gradients(self, residual_dof: float) -> tuple[np.ndarray, float]:
        """The derivatives of `loss` with respect to the inputs and to the log of the ridge."""
        problem, links = self._problem, self.smoother
        m, covariance = len(links.landmarks), self._root.T @ self._root
        noise_precision = residual_dof * np.linalg.inv(self.scatter)
        by_features = np.empty_like(self._features)
        for t, (part, block) in enumerate(zip(problem.parts, self._blocks, strict=True)):
            # The posterior covariance of the task's fitted values with its link's coefficients.
            carried = np.eye(m) - self._spread * block.regression[:m, :m]
            joint = block.remainder[:, :m] @ covariance @ carried.T
            joint += self._spread * (block.own @ block.root.T) @ block.root[:, :m]
            link = links.coefficients + links.departures[t]
            derivative = (
                problem.volume_weight * joint - self.residuals[t] @ noise_precision @ link.T
            )
            precision = problem.precisions[t]
            derivative = part.whiten(derivative, problem.slope_variance * precision)
            by_features[part.rows] = derivative * (part.roots * np.sqrt(precision))

        landmarks, whitening = links.landmarks, links.whitening
        inner = -self._features.T @ by_features / 2
        by_rows, by_inducing = through_kernel(
            by_features @ whitening.T, self._kernel, self._U, landmarks
        )
        among_inducing = through_kernel(
            whitening @ inner @ whitening.T, self._inducing_kernel, landmarks, landmarks
        )
        by_rows[self._inducing_rows] += by_inducing + sum(among_inducing)
        return by_rows, float(np.trace(inner))
