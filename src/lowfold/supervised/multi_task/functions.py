"""The shared function and each task's own, as things to evaluate and differentiate."""

from dataclasses import dataclass, replace

import numpy as np

from lowfold.numerics.coordinates import PrincipalCoordinates, Scaling
from lowfold.state import saved
from lowfold.supervised.index_model.fit import Fit
from lowfold.supervised.index_model.function import IndexFunction
from lowfold.supervised.index_model.link import Link
from lowfold.supervised.multi_task.noise import task_noise
from lowfold.supervised.multi_task.random_effects import task_parts

# In a task's level, a residual counts as no more than this many deviations.
_GROSS = 6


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
    X: np.ndarray, tasks: np.ndarray, shared: IndexFunction, own: list[SumFunction]
) -> np.ndarray:
    """f₀ + fₜ at each row."""
    fitted = shared(X)
    for t, function in enumerate(own):
        fitted[tasks == t] += function(X[tasks == t])
    return fitted


def task_functions(
    fit: Fit, columns: Scaling, scaled: np.ndarray
) -> tuple[PrincipalCoordinates, IndexFunction, list[SumFunction]]:
    """Coordinates that span the fit's directions, f₀ with a mean of zero, and each fₜ.

    `scaled` holds the fit's rows, as the `columns` scale them.
    """
    (settings, posterior, link), noise, basis = task_parts(fit), task_noise(fit), fit.problem.basis
    units = columns.scale[basis.column] / basis.scale[basis.column]

    def weights(fit: Fit) -> np.ndarray:
        found = np.zeros((scaled.shape[1], len(fit.directions)))
        found[basis.column] = (fit.coefficients * units).T
        return found

    def function(fit: Fit, link: Link, first_row: int) -> IndexFunction:
        link = link.shifted(scaled[first_row] @ weights(fit) - fit.scores[:, 0])
        heights = noise.scale * link.heights
        return IndexFunction(axes.T @ weights(fit), replace(link, heights=heights))

    pairs = zip(settings.parts, posterior.trends, strict=True)
    slopes = [(noise.scale * trend @ part.axes).T for part, trend in pairs]
    spanned = [weights(fit), *slopes, *(weights(curve) for curve in settings.curves.values())]
    axes = np.linalg.qr(np.hstack(spanned))[0] * (columns.deviations > 0)[:, None]
    centred = link.heights.copy()
    centred[:, 0] -= link.shared(fit.scores).mean(axis=1)
    shared = function(fit, replace(link.shared, heights=centred), 0)

    # Student's likelihood finds the centre of skewed noise, and the levels restore its mean.
    limits = _GROSS * np.sqrt(noise.variances)
    residuals = np.clip(fit.problem.y.T / noise.scale - fit.eta, -limits, limits)
    targets, curves, own = (noise.scale * (fit.eta + residuals)).T, settings.curves, []
    for t, part in enumerate(settings.parts):
        links = [function(fit, replace(link.shared, heights=link.departures[t]), 0)]
        if t in curves:
            links.append(function(curves[t], curves[t].link, part.rows[0]))
        rest, rows = (
            SumFunction(0 * targets[0], axes.T @ slopes[t], links),
            scaled[part.rows] @ axes,
        )
        level = np.mean(targets[part.rows] - shared(rows) - rest(rows), axis=0)
        own.append(replace(rest, intercept=level))
    coordinates = PrincipalCoordinates(
        columns.mean, columns.deviations, columns.scale, axes, np.ones(axes.shape[1])
    )
    return coordinates, shared, own
