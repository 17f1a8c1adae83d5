"""Screening the columns of a dense table.

Columns can be judged singly (sure independence screening), by forward selection, or in pairs.
A ridge regression is the dense alternative that a choice of columns has to beat.
"""

import numpy as np
from scipy.special import chdtrc
from scipy.stats import rankdata

from lowfold.model_selection.comparison import DECISIVE_NATS

# Fewer columns than this can always be fitted together.
MIN_COLUMNS = 20
_MAX_ENTRIES = 2**23
# Every pair of this many columns is tried, on this many rows: about 10⁹ products for each output.
MAX_PAIRED_COLUMNS, _MAX_PAIRED_ROWS = 120, 250
_MAX_INTERACTING = 5
_BANDWIDTHS = (0.3, 0.6, 1.2)
# The weight of the overall mean in each local one, which steadies the fit at an isolated row.
_PRIOR_WEIGHT = 0.01


def marginal_minus_log_p(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """About minus the log p-value of each column's relation to `Y`, by a quartic in its ranks.

    The columns of `Y` must be about uncorrelated.
    """
    if not Y.size:
        return np.zeros(X.shape[1])
    statistics = len(X) * _shares(_polynomials(rankdata(X, axis=0), 4), Y).sum(axis=1)
    dof = Y.shape[1] * np.arange(1, 5)[:, None]
    # The bound takes over where the exact tail underflows.
    exact = -np.log(chdtrc(dof, statistics) + 1e-300)
    return np.maximum(exact, _chernoff_bound(statistics, dof)).max(axis=0)


def screen_columns(
    X: np.ndarray, Y: np.ndarray, at_least: int, design_effect: float = 1
) -> np.ndarray | None:
    """Forward selection of columns, by the cubic that each adds to an additive fit of `Y`.

    Returns None if no column stands out, or if so many do that the signal is not sparse.
    """
    p = X.shape[1]
    X, Y = X[: max(200, _MAX_ENTRIES // p)], Y[: max(200, _MAX_ENTRIES // p)]
    n = len(X) / design_effect
    most = min(p // 3, n // 8, 50)
    if most < at_least:
        return None
    curves = _polynomials(X, 3)
    fitted = np.ones((len(X), 1))
    chosen: list[int] = []
    while len(chosen) <= most:
        frame = np.linalg.qr(fitted)[0]
        residuals = Y - frame @ (frame.T @ Y)
        # A column that acts only through an interaction shows in the size of the residuals.
        sizes = np.sqrt(np.linalg.norm(residuals, axis=1, keepdims=True))
        free = (len(X) - frame.shape[1]) / design_effect
        minus_log_p = np.maximum(
            _minus_log_p(curves, residuals, free), _minus_log_p(curves, sizes, n)
        )
        minus_log_p[chosen] = -np.inf
        if minus_log_p.max() < np.log(p) + 1 and len(chosen) >= at_least * bool(chosen):
            break
        chosen.append(int(minus_log_p.argmax()))
        fitted = np.hstack([fitted, curves[:, :, chosen[-1]].T])
    return np.sort(chosen) if 0 < len(chosen) <= most else None


def _polynomials(X: np.ndarray, count: int) -> np.ndarray:
    """The first orthonormal, centred polynomials of each column, of shape (count, n, p)."""
    scores = X - X.mean(axis=0, dtype=np.float64)
    scores /= np.maximum(scores.std(axis=0), 1e-300)
    np.clip(scores, -2.5, 2.5, out=scores)
    curves = np.empty((count, *X.shape), np.float32)
    for degree, curve in enumerate(curves):
        curve[:] = scores if degree == 0 else curves[degree - 1] * curves[0] * len(X)
        curve -= curve.mean(axis=0)
        for lower in curves[:degree]:
            curve -= lower * np.einsum("ij,ij->j", lower, curve)
        lengths = np.sqrt(np.einsum("ij,ij->j", curve, curve))
        # A column with few distinct values has fewer such polynomials.
        curve /= np.where(lengths > 1e-3 * np.sqrt(len(X)), lengths, np.inf)
    return curves


def _minus_log_p(curves: np.ndarray, targets: np.ndarray, dof: float) -> np.ndarray:
    """About minus the log p-value of each column's line or cubic, whichever fits better."""
    shares = _shares(curves, targets)[[0, 2]]
    statistics = -dof * np.log1p(-np.minimum(shares, 0.999)).sum(axis=1)
    return _chernoff_bound(statistics, targets.shape[1] * np.array([[1], [3]])).max(axis=0)


def _shares(curves: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The R² for each degree of polynomial, each target and each column."""
    targets = targets - targets.mean(axis=0)
    targets = (targets / (np.linalg.norm(targets, axis=0) + 1e-100)).astype(np.float32)
    return np.cumsum((targets.T @ curves) ** 2, axis=0).astype(np.float64)


def _chernoff_bound(statistics: np.ndarray, dof: np.ndarray) -> np.ndarray:
    """A lower bound on minus the log of a chi-squared variable's tail."""
    ratios = np.maximum(statistics / dof, 1)
    return dof / 2 * (ratios - 1 - np.log(ratios))


def interacting_columns(table: np.ndarray, outputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The columns of a Nadaraya–Watson smoother, and its first leave-one-out residuals.

    It starts from the best pair of the standardised columns in `table`, and adds others while they
    gain more than the best of so many would by chance.
    """
    table, outputs = table[:_MAX_PAIRED_ROWS], outputs[:_MAX_PAIRED_ROWS]
    n, p = table.shape
    squares = np.minimum((table[:, :, None] - table.T) ** 2, 7).astype(np.float32)
    squares[np.arange(n), :, np.arange(n)] = np.inf
    kernels = [np.exp(squares / np.float32(-2 * width**2)) for width in _BANDWIDTHS]

    pair_errors = np.array([_pair_errors(kernel, outputs) for kernel in kernels[:2]])
    width, *chosen = np.unravel_index(pair_errors.argmin(), pair_errors.shape)
    weights = kernels[width][:, chosen].prod(axis=1, dtype=np.float64)
    residuals = _residuals(weights, outputs)
    while len(chosen) < min(_MAX_INTERACTING, p):
        errors = np.array([_errors(kernel * weights[:, None], outputs) for kernel in kernels])
        errors[:, chosen] = np.inf
        width, column = np.unravel_index(errors.argmin(), errors.shape)
        if errors.min() >= np.sum(residuals**2) * np.exp(-2 * np.log(p) / n):
            break
        chosen.append(column)
        weights = weights * kernels[width][:, column]
        residuals = _residuals(weights, outputs)
    return np.unique(chosen), residuals


def _residuals(weights: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    return outputs - weights @ outputs / (weights.sum(axis=-1, keepdims=True) + _PRIOR_WEIGHT)


def _errors(weights: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The squared error of each column's smoother, for weights of shape (n, p, n)."""
    return np.sum(_residuals(weights.swapaxes(0, 1), outputs) ** 2, axis=(1, 2))


def _pair_errors(kernel: np.ndarray, outputs: np.ndarray) -> np.ndarray:
    """The same for the product of every two columns' kernels."""
    errors = np.zeros((kernel.shape[1], kernel.shape[1]))
    for weights, truth in zip(kernel, outputs, strict=True):
        weights = weights.astype(np.float64)
        totals = weights @ weights.T + _PRIOR_WEIGHT
        fitted = (weights * outputs.T[:, None]) @ weights.T / totals
        errors += np.sum((truth[:, None, None] - fitted) ** 2, axis=0)
    return errors


def leave_one_out_ridge(scores: np.ndarray, outputs: np.ndarray) -> tuple[float, np.ndarray]:
    """The leave-one-out error and the slopes of the best ridge regression on principal scores."""
    sizes, products = np.vecdot(scores.T, scores.T), scores.T @ outputs
    fits = []
    for ridge in sizes.mean() * np.logspace(-2, 3, 11):
        leverages = 1 / len(scores) + scores**2 @ (1 / (sizes + ridge))
        slopes = products / (sizes + ridge)[:, None]
        errors = ((outputs - scores @ slopes) / np.maximum(1 - leverages, 1e-12)[:, None]) ** 2
        fits.append((errors.sum() / max(errors.size, 1), slopes))
    return min(fits, key=lambda fit: fit[0])


def pays_for_screening(gain: float, rival_gain: float, n_kept: int, n_columns: int) -> bool:
    """Whether a fit to screened columns wins by its log Bayes factor, once their choice is paid."""
    log_choices = n_kept * (1 + np.log(n_columns / n_kept))
    return bool(gain - log_choices > max(rival_gain, 0) + DECISIVE_NATS)
