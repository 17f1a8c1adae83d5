"""How much of y a row's companions could give away, beside what its predictors explain."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy.linalg.lapack import spotrf, spotri
from scipy.stats import rankdata

from lowfold.model_selection.drift import differ
from lowfold.model_selection.effective_size import intercept_gain, intraclass_correlations
from lowfold.model_selection.serial import N_PERIODS, autocorrelations, runs
from lowfold.model_selection.sketch import Sketch

# Dependence that no column declares must be plain: a "medium" correlation (Cohen, 1988).
PLAIN_CORRELATION = 0.3
# It must also matter: these are shares of y's variance, and of what the predictors explain.
_LEAST_LEAK, _MATERIAL_GAIN = 0.1, 0.2
_MAX_ROWS, _FEWEST_GROUPS, _RUN_ROWS = 600, 30, 10
_HARMONICS = np.arange(1, 7)
_PENALTIES = (0.01, 0.1, 1.0)


def likeliest_partition(
    sketch: Sketch, partitions: Iterable[np.ndarray], rows: np.ndarray | slice = slice(None)
) -> np.ndarray | None:
    """Of the partitions of these rows that could leak y, the best fit to a random intercept."""
    best, most, outputs = None, 0.0, sketch.outputs[rows]
    # Clusters that are about as few as the classes are those classes, or their subtypes.
    fewest = N_PERIODS * len(pd.unique(np.asarray(sketch.y))) if sketch.classes else 0
    for groups in partitions:
        # A cluster too large for a fold is a kind of row, such as those with no income.
        if groups.max() + 1 < fewest or np.bincount(groups).max() > len(groups) / N_PERIODS:
            continue
        share = intraclass_correlations(outputs, groups).max() * _accompanied(groups)
        gain = intercept_gain(outputs, groups) if share > _LEAST_LEAK else 0
        if gain > most and differ(outputs, groups).any():
            best, most = groups, gain
    return best


def flatters(
    sketch: Sketch,
    groups: np.ndarray,
    rows: np.ndarray | None = None,
    *,
    is_series: bool = False,
    is_blurred: bool = False,
) -> bool:
    """Whether holding out rows singly could give away enough of y's variance to matter.

    A row's companions are the rest of its group or, in a series, its neighbours. Blurred clusters
    could be mere neighbourhoods, so must give away more than the predictors explain.
    """
    some = runs(len(groups), _MAX_ROWS, _RUN_ROWS) if is_series else _sample(groups)
    rows = some if rows is None else rows[some]
    outputs = sketch.outputs[rows]
    residuals = _group_residuals(sketch.features(rows), outputs, groups[some])
    if is_series:
        correlations = autocorrelations(residuals, np.arange(len(rows)))
    else:
        correlations = intraclass_correlations(residuals, groups[some])
    total, unexplained = outputs.var(axis=0).sum(), residuals.var(axis=0)
    explained, shared = total - unexplained.sum(), correlations @ unexplained
    # Granger and Newbold (1974) suspect any R² above the Durbin-Watson statistic, 2 (1 − ρ).
    if is_series and explained / total > 2 * (1 - shared / unexplained.sum()):
        return True
    material = max(_LEAST_LEAK * total, explained * (1 if is_blurred else _MATERIAL_GAIN))
    is_plain = shared > PLAIN_CORRELATION * unexplained.sum()
    return bool(is_plain and shared * _accompanied(groups) > material)


def _accompanied(groups: np.ndarray) -> float:
    """The share of the rows that are not alone in their group."""
    return float(np.mean(np.bincount(groups)[groups] > 1))


def _group_residuals(features: np.ndarray, outputs: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each row's residuals under a kernel ridge regression that never saw its group.

    The kernel holds a smooth curve for each feature and their products in pairs. It is a quick
    stand-in for whichever model will be fitted, since its held-out residuals have a closed form.
    """
    angles = np.pi * (rankdata(features, axis=0) - 0.5) / len(features)
    basis = np.hstack([np.cos(k * angles) / k for k in _HARMONICS])
    basis = (basis - basis.mean(axis=0)).astype(np.float32)
    additive = basis @ basis.T
    additive /= additive.diagonal().mean() or 1
    kernel = 1 + additive + additive**2 / 4
    order = np.argsort(groups, kind="stable")
    sizes = np.bincount(groups)[groups[order]]
    stacks = [order[sizes == size].reshape(-1, size) for size in np.unique(sizes)]

    def residuals(penalty: float) -> np.ndarray:
        upper = spotri(spotrf(kernel + penalty * np.eye(len(kernel), dtype=np.float32))[0])[0]
        precision = upper + np.triu(upper, 1).T
        found = precision @ outputs
        for rows in stacks:
            found[rows] = np.linalg.solve(precision[rows[:, :, None], rows[:, None]], found[rows])
        return found

    return min(map(residuals, _PENALTIES), key=np.linalg.norm)


def _sample(groups: np.ndarray) -> np.ndarray:
    """Few enough rows for a kernel: a few of each of some groups, all drawn at random."""
    if len(groups) <= _MAX_ROWS:
        return np.arange(len(groups))
    count, rng = groups.max() + 1, np.random.default_rng(0)
    # In a sorted table a group's first rows are more alike than the rest.
    turns = rng.permutation(count)[groups]
    rows = np.lexsort((rng.random(len(groups)), turns))
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
    places = np.arange(len(rows)) - np.repeat(starts, np.diff(starts, append=len(rows)))
    return np.sort(rows[places < _MAX_ROWS // min(count, _FEWEST_GROUPS)][:_MAX_ROWS])
