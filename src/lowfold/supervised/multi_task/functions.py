"""The shared function and each task's own, as things to evaluate and differentiate."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.state import saved
from lowfold.supervised.legacy.index_function import IndexFunction
from lowfold.supervised.legacy.index_model import IndexModel
from lowfold.supervised.multi_task.linear import LinearFit
from lowfold.supervised.multi_task.links import TaskFit, TaskProblem


@saved("sum_function")
@dataclass(frozen=True)
class SumFunction:
    """A constant, plus a linear term, plus any number of links."""

    intercept: np.ndarray
    slopes: np.ndarray
    links: list[IndexFunction]

    @classmethod
    def zero(cls, n_columns: int, n_outputs: int) -> "SumFunction":
        return cls(np.zeros(n_outputs), np.zeros((n_columns, n_outputs)), [])

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.intercept + X @ self.slopes + sum(link(X) for link in self.links)

    @property
    def basis(self) -> np.ndarray:
        return np.hstack([self.slopes, *(link.basis for link in self.links)])

    def gradients(self, X: np.ndarray) -> np.ndarray:
        c = len(self.intercept)
        linear = np.broadcast_to(np.eye(c), (len(X), c, c))
        return np.concatenate([linear, *(link.gradients(X) for link in self.links)], axis=2)

    @property
    def kernel_coefficients(self) -> np.ndarray:
        raise ValueError(
            "This function lies in no single kernel's space. Use kind='empirical', or fit with "
            "refine=False."
        )


def fitted_values(
    X: np.ndarray,
    tasks: np.ndarray,
    functions: tuple[IndexFunction | SumFunction, list[SumFunction]],
) -> np.ndarray:
    """f₀ + fₜ at each row."""
    fitted = functions[0](X)
    for t, function in enumerate(functions[1]):
        fitted[tasks == t] += function(X[tasks == t])
    return fitted


def link_functions(
    problem: TaskProblem, model: IndexModel, fit: TaskFit
) -> tuple[IndexModel, list[SumFunction]]:
    """The shared link, with a mean of zero over the rows, and everything else about each task."""
    shared = replace(model, smoother=fit.smoother.of_task(None))
    level = shared(problem.X).mean(axis=0)
    shared = replace(shared, smoother=replace(shared.smoother, intercept=-level))
    links = [[replace(model, smoother=fit.smoother.of_task(t))] for t in range(len(problem.parts))]
    for t, own in problem.own_models.items():
        coefficients = fit.own_coefficients[t] / np.sqrt(own.ridge * problem.precisions[t])
        links[t].append(replace(own, smoother=replace(own.smoother, coefficients=coefficients)))
    return shared, _completed(problem, shared, links, problem.slope_variance * problem.precisions)


def linear_functions(problem: TaskProblem, fit: LinearFit) -> tuple[SumFunction, list[SumFunction]]:
    """The same for a linear fit."""
    shared = SumFunction(-problem.X.mean(axis=0) @ fit.slopes, fit.slopes, [])
    variances = np.full(len(problem.parts), fit.slope_variance)
    return shared, _completed(problem, shared, [[] for _ in problem.parts], variances)


def _completed(
    problem: TaskProblem,
    shared: IndexFunction | SumFunction,
    links: list[list[IndexModel]],
    slope_variances: np.ndarray,
) -> list[SumFunction]:
    """Add to each task's `links` the constant and the linear term, which were integrated out."""
    functions = []
    for part, own, variance in zip(problem.parts, links, slope_variances, strict=True):
        X = problem.X[part.rows]
        left = problem.Y[part.rows] - shared(X) - sum(link(X) for link in own)
        pulls = part.roots * part.whiten(part.whiten(part.roots * left, variance), variance)
        slopes = variance * X.T @ pulls
        intercept = np.average(left - X @ slopes, axis=0, weights=part.roots[:, 0] ** 2)
        functions.append(SumFunction(intercept, slopes, [link.function for link in own]))
    return functions
