"""Thresholds in an adjuster, such as an age of eligibility, at which y jumps.

Smooth features blur a jump, and any column that jumps there too would take the credit for the rest.
"""

from dataclasses import replace

import numpy as np

from lowfold.numerics.linalg import orthonormal_basis, project_out
from lowfold.supervised.index_model.adjustment import Adjusters, adjuster_features
from lowfold.supervised.index_model.basis import LEVEL, POWER, STEP, Basis

_MOST_STEPS = 6


def with_steps(basis: Basis, values: np.ndarray, outputs: np.ndarray) -> Basis:
    """The adjusters' `basis`, with a step wherever these `outputs` of the rows need one."""
    columns = np.setdiff1d(basis.column[basis.form == POWER], basis.column[basis.form == LEVEL])
    if not len(columns):
        return basis
    features, residuals = adjuster_features(basis, values, np.float32), outputs.T.astype(float)
    Adjusters.partialled_out_of(residuals, basis, features, np.ones(len(values)))
    steps = []
    for j in columns.tolist():
        order = np.argsort(values[:, j])[: np.sum(~np.isnan(values[:, j]))]
        own = features[np.ix_(np.append(True, basis.column == j), order)].T.astype(float)
        cells = values[order, j]
        cuts = _change_points(cells, own, residuals.T[order])
        steps += [(j, cut, 2 * np.mean(cells > cut)) for cut in cuts]
    if not steps:
        return basis
    column, parameter, mean = np.transpose(steps)
    new = {"form": STEP, "column": column, "parameter": parameter, "variance": 1, "mean": mean}
    fields = {
        name: np.append(old := getattr(basis, name), np.full(len(steps), added, old.dtype))
        for name, added in new.items()
    }
    return replace(basis, **fields)


def _change_points(cells: np.ndarray, features: np.ndarray, residuals: np.ndarray) -> list[float]:
    """Cuts of the sorted `cells`, added while a score test passes the universal threshold."""
    n, cuts = len(cells), list[float]()
    known = np.linalg.qr(features)[0]
    for _ in range(_MOST_STEPS):
        residuals = project_out(known, residuals)
        # The squared length of each step, less what the features already have of it.
        lengths = np.arange(1, n) - np.sum(np.cumsum(known, axis=0)[:-1] ** 2, axis=1)
        scores = np.cumsum(residuals, axis=0)[:-1] ** 2 / (np.mean(residuals**2, axis=0) + 1e-30)
        statistics = scores.max(axis=1) / np.maximum(lengths, 0.5) * (np.diff(cells) > 0)
        if statistics[last := statistics.argmax()] < 2 * np.log(n):
            break
        cuts.append((cells[last] + cells[last + 1]) / 2)
        step = (np.arange(n) > last)[:, None].astype(float)
        known = np.hstack([known, orthonormal_basis(step, known)])
    return cuts
