"""Global Fréchet regression in a flat space: least squares, from sums over parts of the rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from lowfold.arrays import beside, is_lazy, take
from lowfold.frechet.least_squares import NormalEquations, whitened_design
from lowfold.frechet.parts import require_weight, sum_of_parts, weights_of_part
from lowfold.frechet.predictors import MAX_SURVEYED, Encoding, may_hold_labels, require_unique
from lowfold.numerics import Array
from lowfold.numerics.coordinates import PrincipalCoordinates, require_short_side
from lowfold.numerics.moments import Moments, moments
from lowfold.partitions import Partitions, is_partitioned, limits
from lowfold.spaces import EmbeddedSpace
from lowfold.validation import (
    paired_in_memory,
    require_rows,
    require_same_length,
)


def fit_flat(
    estimator: BaseEstimator, space: EmbeddedSpace, X: Any, y: Any, weights: Any
) -> tuple[Encoding, PrincipalCoordinates, NormalEquations]:
    """Whiten the predictors in one pass over X, and sum the equations in one over X and y."""
    encode: Callable[..., Array] = _as_it_is
    if is_partitioned(X) and (summary := _summary(estimator, X, weights)):
        encoding, coordinates = summary
        encode = partial(encoding.of_part, names=Partitions(X).names)
    else:
        if is_lazy(X):
            X, y, weights = paired_in_memory(X, y, weights)
        encoding, X, weights = Encoding.learn_weighted(estimator, X, weights)
        require_rows(int(np.count_nonzero(weights)), 2, type(estimator).__name__)
        rows = slice(None) if weights.all() else weights > 0
        weights = weights / weights[rows].mean()
        coordinates = PrincipalCoordinates.of(X[rows], standardise=True, weights=weights[rows])
    equations = sum_of_parts(partial(_equations, space, encode, coordinates), X, y, weights)
    return encoding, coordinates, equations


def _summary(
    estimator: BaseEstimator, X: Any, weights: Any
) -> tuple[Encoding, PrincipalCoordinates] | None:
    """The encoding and coordinates of `X`, or None if it has too few rows for its width.

    The fit then holds as much as X itself, which may as well be collected.
    """
    table = Partitions(X)
    require_unique(table.names or [])
    encoding = _encoding(X, table, weights)
    width = len(encoding.sources)
    if width > limits.MAX_SMALL_COLUMNS:  # counting a frame's rows would otherwise waste a pass
        require_short_side(len(table), width)
        if width > len(table):
            return None
    Partitions.recorded(estimator, X)
    encode = partial(encoding.of_part, names=table.names)
    n_counted, total = table.sum(partial(_moments, encode), weights, raw=True)
    require_weight(total.weight)
    require_rows(n_counted, 2, type(estimator).__name__)
    dtype = np.dtype(np.float64) if encoding.levels else table.dtype
    return encoding, PrincipalCoordinates.of_moments(total, dtype, standardise=True)


def _encoding(X: Any, table: Partitions, weights: Any) -> Encoding:
    """Only the columns that may hold labels are read, and only if there are any."""
    if table.names is None:
        return Encoding({}, np.zeros(table.n_columns, bool))
    dtypes = {name: dtype for name, dtype in X.dtypes.items() if may_hold_labels(dtype)}
    if not dtypes:
        return Encoding.of(table.names, {}, 0)
    n_rows, found = Partitions(X[list(dtypes)]).sum(_survey, weights, raw=True)
    require_weight(n_rows)
    columns = zip(dtypes.items(), found, strict=True)
    labels = {name: (dtype, distinct.values) for (name, dtype), distinct in columns}
    return Encoding.of(table.names, labels, n_rows)


@dataclass(frozen=True)
class _Distinct:
    """A column's first distinct values, which are the same however its rows are cut."""

    values: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "_Distinct":
        return cls(pd.unique(values)[:MAX_SURVEYED].copy())

    def __add__(self, other: "_Distinct") -> "_Distinct":
        return self.of(np.concatenate([self.values, other.values]))


def _survey(part: pd.DataFrame, weights: Any) -> tuple[int, tuple[_Distinct, ...]]:
    counted = part[weights_of_part(weights, len(part)) > 0]
    columns = (np.asarray(column.dropna().unique(), object) for _, column in counted.items())
    return len(counted), tuple(map(_Distinct.of, columns))


def _as_it_is(X: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return X


def _moments(encode: Callable[..., Array], part: Any, given: Any) -> tuple[int, Moments]:
    weights = weights_of_part(given, part.shape[0])
    X = _counted(encode(part, weights > 0), weights)
    if not weights.any():
        return 0, Moments.of(X).on_host()
    positive = None if given is None else beside(weights[weights > 0], X)
    return X.shape[0], moments(X, positive).on_host()


def _equations(
    space: EmbeddedSpace,
    encode: Callable[..., Array],
    coordinates: PrincipalCoordinates,
    part: Any,
    y: Any,
    weights: Any,
) -> NormalEquations | None:
    points, weights = space.validate(y), weights_of_part(weights, part.shape[0])
    require_same_length(part.shape[0], points.shape[0])
    if not weights.any():
        return None
    design = whitened_design(coordinates, _counted(encode(part, weights > 0), weights))
    return NormalEquations.of(space, design, _counted(points, weights), weights[weights > 0])


def _counted(stack: Array, weights: np.ndarray) -> Array:
    """The rows that have weight. The others may be large enough to cost digits."""
    return stack if weights.all() else take(stack, weights > 0)
