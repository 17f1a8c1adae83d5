"""Gradient learning's default: the index engine on straight columns."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from lowfold.arrays import to_host
from lowfold.numerics.coordinates import PrincipalCoordinates, Scaling
from lowfold.partitions import Partitions
from lowfold.preprocessing.shuffle import Shuffle
from lowfold.preprocessing.target import Encoding, Response
from lowfold.supervised.gradient.differences import SAMPLE_ROWS, gradient_field
from lowfold.supervised.gradient.outer_product import GradientSummary
from lowfold.supervised.index_model.analysis import Analysis, analyse
from lowfold.supervised.index_model.basis import VERY_WIDE, Basis
from lowfold.supervised.index_model.targets import engine_y, for_response, y_of
from lowfold.supervised.index_model.training import MAX_SAMPLE_ROWS, AllRows, RowSum, Training
from lowfold.supervised.screening import leave_one_out_ridge, pays_for_screening, screen_columns


def analyse_columns(
    X: np.ndarray,
    coordinates: PrincipalCoordinates,
    response: Response,
    shuffle: Shuffle,
    groups: np.ndarray | None,
    dimension: int | None,
    whole: tuple[Partitions, Any] | None = None,
) -> tuple[Analysis, np.ndarray]:
    """`analyse_straight`, and its directions in the units of `X`: (n_columns, n_directions).

    A very wide table is fitted twice, at a tenth of the cost of all its columns: on its principal
    components, and on the columns that survive sure independence screening (Fan and Lv, 2008).
    """
    if X.shape[1] <= max(len(X), VERY_WIDE):
        analysis = analyse_straight(X, response, shuffle, groups, dimension, whole)
        return analysis, analysis.slopes
    spread = np.sqrt(coordinates.variances.mean())
    components = coordinates(X)
    dense = analyse_straight(components, response, shuffle, groups, dimension, scale=spread)
    rows, effect = shuffle.distinct, dense.fit.problem.design_effects.max()
    columns = screen_columns(X[rows], response.outputs[rows], dimension or 1, effect)
    if columns is not None:
        sparse = analyse_straight(X[:, columns], response, shuffle, groups, dimension)
        gain, rival = sparse.gain / effect, dense.gain / effect
        if sparse.structure_found and pays_for_screening(gain, rival, len(columns), X.shape[1]):
            directions = np.zeros((X.shape[1], sparse.slopes.shape[1]))
            directions[columns] = sparse.slopes
            return sparse, directions
    slopes = dense.slopes
    if response.classes is not None and dense.fit.link.is_straight:
        # The evidence of separable classes shrinks them to their mean difference. Regressing each
        # row's class centre on the components gives nearly Ahn and Marron's (2010) data piling.
        centres = pd.DataFrame(components @ slopes).groupby(response.values).transform("mean")
        slopes = leave_one_out_ridge(components[rows], centres.to_numpy()[rows])[1]
    return dense, coordinates.in_columns(slopes.T).T


def analyse_straight(
    X: np.ndarray,
    response: Response,
    shuffle: Shuffle,
    groups: np.ndarray | None,
    dimension: int | None,
    whole: tuple[Partitions, Any] | None = None,
    scale: float | None = None,
) -> Analysis:
    """Fit y ~ likelihood(link(Bᵀx)). The rows may be a sample of a `whole` table and its y.

    The prior takes the columns as standardised, unless they have a common `scale`.
    """
    y, rows, all_rows = y_of(response), shuffle.distinct[:MAX_SAMPLE_ROWS], None
    if whole is not None and 2 * shuffle.n_distinct > len(X):
        visit = partial(_of_raw_part, Encoding.of(response))
        all_rows = AllRows(lambda f: whole[0].sum(partial(visit, f), whole[1]), len(whole[0]))
    elif len(rows) < shuffle.n_distinct:
        weights = (shuffle.originals == np.arange(len(X))).astype(float)
        all_rows = AllRows(lambda f: Partitions(X).sum(f, y, weights, raw=True), weights.sum())
    groups = None if groups is None else groups[rows]
    training = Training(X[rows], y[rows], response.classes, np.ones(len(rows)), groups, all_rows)
    basis = Basis.straight(training.values, training.weights)
    if scale is not None:
        basis = replace(basis, scale=np.full(X.shape[1], scale))
    return analyse(basis, training, for_response(training.y, training.classes), dimension)


def link_gradients(
    analysis: Analysis,
    directions: np.ndarray,
    X: np.ndarray,
    order: np.ndarray,
    columns: Scaling,
    response: Response,
    may_grow: bool,
) -> tuple[GradientSummary, int]:
    """The gradients of the mean that was fitted to the rows in `order`, and their rank."""
    first = X[order[: min(analysis.fit.problem.n_rows, SAMPLE_ROWS)]]
    field, coordinates, count = gradient_field(analysis, directions, columns, first, may_grow)
    return GradientSummary.of(field, coordinates(X, order), coordinates, in_means(response)), count


def in_means(response: Response) -> Response:
    """The response with maps from what its likelihood predicts, in place of from its outputs."""
    if response.classes is not None:
        count = len(response.classes)
        to_user = np.eye(count)[:, -len(response.mean) :] if count > 1 else np.zeros((2, 1))
        return replace(response, to_standard=to_user, to_user=to_user)
    if len(response.mean) > 1:
        return response
    to_standard = 1 / np.where(response.to_user, np.abs(response.to_user), 1)
    return replace(response, to_standard=to_standard, to_user=np.ones((1, 1)))


def _of_raw_part(encoding: Encoding, function: RowSum, X: Any, y: Any) -> Any:
    is_one_column = encoding.classes is not None or len(encoding.mean) == 1
    y = engine_y(to_host(y), encoding.classes) if is_one_column else encoding(to_host(y))
    return function(X, y[:, 0] if y.shape[1:] == (1,) else y, np.ones(len(y)))
