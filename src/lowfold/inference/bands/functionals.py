"""Confidence intervals for numbers that are computed from predictions, such as time in a range.

The limits are the least and greatest values over an ellipse of predictions, as with a profile
likelihood. They are Student's for a linear functional, follow any increasing function of one, and
so keep a probability within [0, 1].
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from operator import methodcaller
from typing import Any

import numpy as np

from lowfold.inference.bands.errors import Resampler, contributions, critical_values
from lowfold.inference.bands.estimates import LinearEstimates
from lowfold.numerics.linalg import leading_eigenpairs
from lowfold.spaces import EmbeddedSpace, Wasserstein

_NAMED: dict[str, Callable] = {
    "mean": methodcaller("mean"),
    "median": methodcaller("quantile", 0.5),
    "std": methodcaller("std"),
    "iqr": methodcaller("iqr"),
}
# Slopes are secants over this many standard errors each way, about the reach of the interval. A
# derivative would see only the nearest step of a distribution of rounded values.
_REACH = 2.0
_ANGLES = np.linspace(0, 2 * np.pi, 24, endpoint=False)
_DISC = np.concatenate([r * np.c_[np.cos(_ANGLES), np.sin(_ANGLES)] for r in (0.25, 0.5, 0.75, 1)])


@dataclass(frozen=True)
class Functionals:
    """Named functions, each from a stack of a flat space's points to a number for each."""

    space: EmbeddedSpace
    functions: dict[str, Callable]

    @classmethod
    def of(cls, space: Any, given: Any) -> "Functionals":
        """Read a function or a name, or a list or a dict of them."""
        if not isinstance(space, EmbeddedSpace):
            raise ValueError(
                f"An interval for a functional needs a flat space, but {type(space).__name__} is "
                "curved. Leave functional out for a ball, or use a flat relative of the space."
            )
        shown = given
        if not isinstance(given, Mapping):
            items = list(given) if isinstance(given, list | tuple) else [given]
            given = {_name_of(item): item for item in items}
            if len(given) < len(items) and any(map(callable, items)):
                raise ValueError("Two functionals share a name. Give a dict of names to functions.")
        named = _NAMED if isinstance(space, Wasserstein) else {}
        functions: dict[str, Any] = {
            str(name): named.get(item, item) if isinstance(item, str) else item
            for name, item in given.items()
        }
        if not (functions and all(map(callable, functions.values()))):
            raise ValueError(
                f"functional must be a function, a dict of them, or for distributions any of "
                f"{list(_NAMED)}, but got {shown!r:.80}. For time in a range, give "
                "lambda d: d.probability(70, 140)."
            )
        return cls(space, functions)

    def __call__(self, coordinates: np.ndarray, names: Iterable[str]) -> np.ndarray:
        """A row for each of the `names`, of its values at a stack of `coordinates`."""
        points: Any = self.space.restored(coordinates, "query").points
        if isinstance(self.space, Wasserstein):
            points = self.space.distributions(points)
        rows = []
        for name in names:
            values = np.asarray(self.functions[name](points), dtype=np.float64)
            if values.shape not in [(len(coordinates),), (len(coordinates), 1)]:
                raise ValueError(
                    f"The functional {name!r} gave shape {values.shape} for {len(coordinates)} "
                    "predictions. It must give one number for each; for several, use a dict."
                )
            if not np.isfinite(values).all():
                raise ValueError(
                    f"The functional {name!r} is not finite at a prediction, or within its error. "
                    "Use one that is defined there, and transform the limits afterwards."
                )
            rows.append(values.ravel())
        return np.array(rows)


def _name_of(item: Any) -> str:
    name = item if isinstance(item, str) else getattr(item, "__name__", "")
    return name if name.isidentifier() else "functional"


@dataclass(frozen=True)
class Estimand:
    """The sum of a functional at r predictions, times r `factors`: its value, or a difference.

    Attributes
    ----------
    fit : LinearEstimates
        Of the r predictions.
    factors : ndarray of shape (r,)
    dof : float
        The degrees of freedom of that sum's variance.
    """

    fit: LinearEstimates
    factors: np.ndarray
    dof: float


def values_at(fits: Iterable[LinearEstimates]) -> Iterator[Estimand]:
    """The value at each query."""
    for fit in fits:
        for index, dof in enumerate(fit.dof):
            yield Estimand(fit.single(index), np.ones(1), dof)


def differences(ends: LinearEstimates, steps: np.ndarray, dof: np.ndarray) -> Iterator[Estimand]:
    """The change per unit over m `steps`, where `ends` has their m starts and then their m ends."""
    for index, step in enumerate(steps):
        pair = ends.chosen([index, len(steps) + index])
        yield Estimand(pair, np.array([-1, 1]) / step, dof[index])


def functional_limits(
    functionals: Functionals,
    embedded: np.ndarray,
    estimands: Iterable[Estimand],
    resampler: Resampler,
    level: float,
    jointly: bool,
) -> np.ndarray:
    """Estimates, lower limits and upper limits, each of shape (n_estimands, n_functionals)."""
    table, names = (embedded - embedded[0]).reshape(len(embedded), -1), list(functionals.functions)

    def evaluate(factors: np.ndarray, rows: np.ndarray, names: list[str]) -> np.ndarray:
        values = functionals(rows.reshape(-1, *embedded.shape[1:]) + embedded[0], names)
        return values.reshape(len(names), len(rows), -1) @ factors

    ellipses, influences, dofs = [], [], []
    for estimand in estimands:
        fit, factors = estimand.fit, estimand.factors
        centre = (fit.mixing @ (fit.weights @ table)).ravel()
        parts = np.hstack(list(contributions(fit, fit.residuals(table))))
        axes, to_loadings = _principal_errors(parts)
        values = evaluate(factors, centre + _REACH * np.vstack([axes, -axes]), names)
        for name, slopes in zip(names, np.subtract(*np.hsplit(values, 2)), strict=True):
            # The plane holds the steepest direction, and the largest error across it, along which
            # a functional may be level at the estimate and yet bend.
            plane = np.linalg.qr(np.column_stack([slopes, np.eye(len(axes), 1)]))[0]
            ellipses.append((name, factors, centre, plane.T @ axes))
            influences.append(parts @ (to_loadings @ plane[:, 0]))
            dofs.append(estimand.dof)
    radii = critical_values(np.array(influences), np.array(dofs), resampler, level, jointly)
    limits = []
    for (name, factors, centre, axes), radius in zip(ellipses, radii, strict=True):
        moves = radius * _DISC[:, : len(axes)] @ axes
        values = evaluate(factors, np.vstack([centre, centre + moves]), [name])[0]
        limits.append([values[0], values.min(), values.max()])
    return np.transpose(limits).reshape(3, -1, len(names))


def _principal_errors(parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Independent errors of one standard deviation, the largest first, from the units' `parts`.

    Also the matrix that takes the parts to each unit's loadings on those errors.
    """
    lengths = np.sqrt(np.einsum("ij,ij->j", parts, parts))
    if not lengths.any():
        return parts[:1], parts[:1].T
    # The columns need not share a unit.
    factors = 1 / np.where(lengths > 0, lengths, np.inf)
    if len(parts) > parts.shape[1]:
        variances, axes = leading_eigenpairs(parts.T @ parts * factors * factors[:, None], 1e-12)
    else:
        scaled = parts * factors
        variances, loadings = leading_eigenpairs(scaled @ scaled.T, 1e-12)
        axes = scaled.T @ loadings / np.sqrt(variances)
    deviations = np.sqrt(variances)
    return (axes * deviations).T * lengths, axes / deviations * factors[:, None]
