"""How much of y a row's companions could give away, beside what its predictors explain."""

import numpy as np
from scipy.linalg.lapack import spotrf, spotri
from scipy.stats import rankdata

from lowfold.model_selection.effective_size import intraclass_correlations
from lowfold.model_selection.serial import autocorrelations, runs
from lowfold.model_selection.sketch import Sketch

# Dependence is plain if companions' residuals correlate by this much, and matters if it could
# raise the score by this share of what the predictors explain.
PLAIN_CORRELATION, _MATERIAL_GAIN = 0.3, 0.2
_MAX_ROWS, _FEWEST_GROUPS, _RUN_ROWS = 600, 30, 10
_HARMONICS = np.arange(1, 7)
_PENALTIES = (0.01, 0.1, 1.0)


def flatters(sketch: Sketch, groups: np.ndarray, least: float, *, is_series: bool = False) -> bool:
    """Whether holding out single rows could give away over `least` of y's variance, and matter.

    A row's companions are the rest of its group or, in a series, its neighbours.
    """
    rows = runs(len(groups), _MAX_ROWS, _RUN_ROWS) if is_series else _sample(groups)
    outputs = sketch.outputs[rows]
    residuals = _group_residuals(sketch.features(rows), outputs, groups[rows])
    if is_series:
        correlations = autocorrelations(residuals, np.arange(len(rows)))
    else:
        correlations = intraclass_correlations(residuals, groups[rows])
    total, unexplained = outputs.var(axis=0).sum(), residuals.var(axis=0)
    shared = correlations @ unexplained
    material = max(least * total, _MATERIAL_GAIN * (total - unexplained.sum()))
    # Granger and Newbold (1974) suspect any R² above the Durbin-Watson statistic, 2 (1 − ρ).
    if is_series and 1 - unexplained.sum() / total > 2 * (1 - shared / unexplained.sum()):
        return True
    is_plain = shared > PLAIN_CORRELATION * unexplained.sum()
    return bool(is_plain and shared * accompanied(groups) > material)


def accompanied(groups: np.ndarray) -> float:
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
    """Few enough rows for a kernel: the first few of each of some groups, drawn at random."""
    if len(groups) <= _MAX_ROWS:
        return np.arange(len(groups))
    count = groups.max() + 1
    rows = np.argsort(np.random.default_rng(0).permutation(count)[groups], kind="stable")
    starts = np.flatnonzero(np.diff(groups[rows], prepend=-1))
    places = np.arange(len(rows)) - np.repeat(starts, np.diff(starts, append=len(rows)))
    return np.sort(rows[places < _MAX_ROWS // min(count, _FEWEST_GROUPS)][:_MAX_ROWS])
