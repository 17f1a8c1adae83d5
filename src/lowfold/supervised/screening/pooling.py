"""Pool many weak columns of a sparse matrix into one linear score for each output.

The weights are a ridge regression's, with a penalty for each column that is learnt by empirical
Bayes, and with the columns' correlations taken from a few factors. Each row is scored by weights
that never saw it (pre-validation), so that a model fitted to the scores finds their true worth.
"""

from typing import Any

import numpy as np
from scipy.special import stdtr

from lowfold.model_selection.effective_size import design_effects
from lowfold.numerics.linalg import leading_eigenpairs, orthonormal_basis, project_out
from lowfold.numerics.sampling import generator
from lowfold.numerics.sparse import column_sums, major_parts, times

# The prior variances of a column's z score, whose shares are learnt, and the EM steps for that.
_VARIANCES, _EM_STEPS = np.append(0, 4.0 ** np.arange(-1, 7)), 30
_N_FACTORS, _FACTOR_ROWS, _POWER_STEPS = 20, 10_000, 3
# A column with this many non-zero cells has its z scores, which are far from normal, halved in
# variance.
_FEW_CELLS = 10
_LEVEL = 0.02


def fold_weights(
    X: Any, scatter: np.ndarray, Y: np.ndarray, folds: np.ndarray, order: np.ndarray
) -> np.ndarray:
    """The weights from all but each fold, of shape (n_folds, p, n_outputs).

    A column whose `scatter` is given as zero has none. `order` lists the rows at random.
    """
    (n, p), n_folds = X.shape, folds.max() + 1
    variances = scatter / n * (1 + _FEW_CELLS / np.maximum(column_sums(X)[0], 1))
    unit = 1 / np.sqrt(np.where(variances > 0, variances, np.inf))[:, None]
    outputs = np.column_stack([np.ones(n), Y])
    sums = np.zeros((n_folds, p, outputs.shape[1]))
    for rows in major_parts(X, max(2**22, 4 * p)):
        part = X[rows]
        for fold in range(n_folds):
            own = folds[rows] == fold
            sums[fold] += part[own].T @ outputs[rows][own]
    weights, total = np.zeros((n_folds, p, Y.shape[1])), sums.sum(axis=0)
    for fold in range(n_folds):
        # Factors of all the rows would cancel a held-out group's departure from its class.
        sample = order[folds[order] != fold][:_FACTOR_ROWS]
        factors = _factors(X[sample].astype(float), unit, outputs[sample])
        own, rest = Y[folds != fold], total - sums[fold]
        slopes = (rest[:, 1:] - rest[:, :1] * own.mean(axis=0)) * unit / len(own)
        for k in np.flatnonzero(np.ptp(own, axis=0) > 1e-9):
            kept = _shrinkage(slopes[:, k] * np.sqrt(len(own)) / own[:, k].std())
            # (diag(1 / kept) + F Fᵀ)⁻¹ slopes, by Woodbury's identity.
            shrunk, scaled = kept * slopes[:, k], factors * kept[:, None]
            inner = np.eye(factors.shape[1]) + factors.T @ scaled
            weights[fold, :, k] = shrunk - scaled @ np.linalg.solve(inner, factors.T @ shrunk)
    return weights * unit


def held_out_scores(X: Any, mean: np.ndarray, weights: np.ndarray, folds: np.ndarray) -> np.ndarray:
    """Each row's scores by the weights that its fold has."""
    scores = np.empty((X.shape[0], weights.shape[2]))
    for rows in major_parts(X, 2**22):
        part = X[rows]
        for fold, own_weights in enumerate(weights):
            own = folds[rows] == fold
            scores[rows][own] = times(part[own], own_weights)
    return scores - (mean @ weights)[folds]


def judged(scores: np.ndarray, Y: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, bool]:
    """Which held-out scores rise with their outputs, and whether any does so beyond chance."""
    scores, Y = scores - scores.mean(axis=0), Y - Y.mean(axis=0)
    lengths = np.linalg.norm(scores, axis=0) * np.linalg.norm(Y, axis=0)
    r, sizes = np.sum(scores * Y, axis=0) / (lengths + 1e-300), np.full(Y.shape[1], float(len(Y)))
    if groups is not None:
        sizes /= [design_effects(scores[:, [k]], Y[:, [k]], groups)[0] for k in range(len(r))]
    dof = np.maximum(sizes - 2, 1)
    # Two rows each help to score the other, which doubles the variance of a chance correlation.
    t = r * np.sqrt(dof / (2 * np.maximum(1 - r**2, 1e-12)))
    return r > 0, bool(stdtr(dof, -t).min() < _LEVEL / len(r))


def _shrinkage(z: np.ndarray) -> np.ndarray:
    """The posterior mean of each z score's signal, as a share of it, under a mixture of normals."""
    logs = -(z[:, None] ** 2 / (1 + _VARIANCES) + np.log1p(_VARIANCES)) / 2
    densities = np.exp(logs - logs.max(axis=1, keepdims=True))
    shares = 4.0 ** -np.arange(len(_VARIANCES))
    for _ in range(_EM_STEPS):
        shares = shares * ((1 / (densities @ shares)) @ densities) / len(z) + 1e-12
    return densities @ (shares * _VARIANCES / (1 + _VARIANCES)) / (densities @ shares)


def _factors(X: Any, unit: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """F such that I + F Fᵀ is about the covariance of the scaled columns, given the outputs.

    Sequencing depth and batches move many genes at once, and would otherwise swamp their sum.
    """
    known, n = orthonormal_basis(outputs), X.shape[0]
    image = generator(0).standard_normal((n, _N_FACTORS))
    for _ in range(_POWER_STEPS):
        axes = orthonormal_basis(unit * (X.T @ project_out(known, image)))
        if not axes.size:
            return axes
        image = project_out(known, X @ (unit * axes))
    variances, turn = leading_eigenpairs(image.T @ image / n)
    edge = (1 + np.sqrt(np.count_nonzero(unit) / n)) ** 2  # that of Marchenko and Pastur's law
    return (axes @ turn * np.sqrt(np.maximum(variances - edge, 0)))[:, variances > edge]
