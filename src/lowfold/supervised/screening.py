"""Variable screening by forward selection, for when the columns are too many to fit together."""

import numpy as np

# Fewer columns than this can always be fitted together.
MIN_COLUMNS = 20
_MAX_ENTRIES = 2**23


def screen_columns(
    X: np.ndarray, Y: np.ndarray, at_least: int, design_effect: float = 1
) -> np.ndarray | None:
    """Columns chosen one by one for the cubic that each adds to an additive fit of `Y`.

    Returns None if no column stands out, or if so many do that the signal is not sparse.
    """
    p = X.shape[1]
    X, Y = X[: max(200, _MAX_ENTRIES // p)], Y[: max(200, _MAX_ENTRIES // p)]
    n = len(X) / design_effect
    most = min(p // 3, n // 8, 50)
    if most < at_least:
        return None
    curves = _cubic_bases(X)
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


def _cubic_bases(X: np.ndarray) -> np.ndarray:
    """Three orthonormal, centred polynomials of each column, of shape (3, n, p)."""
    scores = X - X.mean(axis=0, dtype=np.float64)
    scores /= np.maximum(scores.std(axis=0), 1e-300)
    np.clip(scores, -2.5, 2.5, out=scores)
    curves = np.empty((3, *X.shape), np.float32)
    for degree, curve in enumerate(curves):
        curve[:] = scores if degree == 0 else curves[degree - 1] * curves[0] * len(X)
        curve -= curve.mean(axis=0)
        for lower in curves[:degree]:
            curve -= lower * np.einsum("ij,ij->j", lower, curve)
        lengths = np.sqrt(np.einsum("ij,ij->j", curve, curve))
        # A column with few distinct values has fewer than three such polynomials.
        curve /= np.where(lengths > 1e-3 * np.sqrt(len(X)), lengths, np.inf)
    return curves


def _minus_log_p(curves: np.ndarray, targets: np.ndarray, dof: float) -> np.ndarray:
    """About minus the log p-value of each column's line or cubic, whichever fits better."""
    targets = targets - targets.mean(axis=0)
    targets = (targets / (np.linalg.norm(targets, axis=0) + 1e-100)).astype(np.float32)
    shares = np.cumsum((targets.T @ curves) ** 2, axis=0)[[0, 2]].astype(np.float64)
    statistics = -dof * np.log1p(-np.minimum(shares, 0.999)).sum(axis=1)
    expected = targets.shape[1] * np.array([[1], [3]])
    # Chernoff's bound on the tail of a chi-squared variable.
    ratios = np.maximum(statistics / expected, 1)
    return np.max(expected / 2 * (ratios - 1 - np.log(ratios)), axis=0)
